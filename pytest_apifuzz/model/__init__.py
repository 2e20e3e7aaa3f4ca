"""A request in the document's terms, and the references by which it carries its own prerequisites."""
