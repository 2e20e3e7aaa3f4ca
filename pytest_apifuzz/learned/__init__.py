"""What a run has learned about its document, and the OpenAPI Overlay that says so."""
