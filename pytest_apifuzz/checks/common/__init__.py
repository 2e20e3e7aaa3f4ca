"""What several checks need. Like them, it uses only what users can."""
