"""An answer written as its differences from the usual one. A change to all answers is then one line of a file."""

from __future__ import annotations

from typing import Any

from pytest_apifuzz.baseline.placeholders import marker_in

_ABSENT = "{{ absent }}"
_WHOLE = "{{ unlike the usual }}"


def patch(usual: Any, actual: Any) -> Any:
    """Each item of a list is compared with the first item of the usual list."""
    if isinstance(actual, list) and _has_model(usual):
        return [item if marker_in(item) else patch(usual[0], item) for item in actual]
    if not (isinstance(usual, dict) and isinstance(actual, dict)):
        return actual
    if len(usual.keys() - actual.keys()) > len(usual.keys() & actual.keys()):
        return {_WHOLE: True, **actual}
    changed = {key: patch(usual.get(key), part) for key, part in actual.items() if not _same(usual, key, part)}
    return changed | {key: _ABSENT for key in usual if key not in actual}


def patched(usual: Any, written: Any) -> Any:
    """The inverse of `patch`."""
    if isinstance(written, list) and _has_model(usual):
        return [item if marker_in(item) else patched(usual[0], item) for item in written]
    if not (isinstance(usual, dict) and isinstance(written, dict)):
        return written
    if _WHOLE in written:
        return {key: part for key, part in written.items() if key != _WHOLE}
    merged = usual | {key: patched(usual.get(key), part) for key, part in written.items()}
    return {key: part for key, part in merged.items() if part != _ABSENT}


def _has_model(usual: Any) -> bool:
    return isinstance(usual, list) and bool(usual) and not marker_in(usual[0])


def _same(usual: dict[str, Any], key: str, part: Any) -> bool:
    """For Python, 1 is True."""
    return key in usual and repr(usual[key]) == repr(part)
