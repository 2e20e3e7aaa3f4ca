"""Sending stored scenarios again, and judging the answers."""
