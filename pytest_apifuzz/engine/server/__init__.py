"""The server as the run knows it: what is safe to send, what exists there, and what must be deleted."""
