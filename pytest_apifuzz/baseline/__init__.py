"""Recording how an API behaves today, and comparing a later version with that."""

SMALLEST = "the smallest request"
"""The name of each operation's plainest scenario."""
