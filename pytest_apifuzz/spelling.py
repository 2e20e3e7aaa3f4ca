"""Suggestions for a mistyped name."""

import difflib
from collections.abc import Iterable


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence to append to "unknown name" errors."""
    names = {name.lower(): name for name in sorted(known)}
    close = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.6 if len(names) <= 50 else 0)
    return f"did you mean {names[close[0]]!r}?" if close else f"choose from {', '.join(names.values())}"
