"""What stands in an expected answer for a value that may differ, and whether a live value fits it."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pytest_apifuzz.scenario.model import Expr, Text
from pytest_apifuzz.scenario.templates import parse_text, parts_of, write_text

OTHERS = "{{ others }}"
"""As a key: there may be more keys. As the key of a list's last item: there may be items that we did not make."""
ANY_ITEMS = "{{ any items }}"
"""Like `OTHERS` in a list, but even our own items may or may not be there."""
ITEM_COUNT = "{{ number of items }}"
AS_IN_WHOLE_LIST = "{{ as in the whole list }}"
ITEM_OF_WHOLE_LIST = re.compile(r"\{\{ item (\d+) of the whole list \}\}")
SOME_TEXT = Expr("any text")

_DATE, _CLOCK = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
FORMATS = {
    "date": re.compile(_DATE),
    "time": re.compile(rf"{_DATE}{_CLOCK}(?:Z|[+-]\d\d:?\d\d)"),
    "local time": re.compile(_DATE + _CLOCK),
    "uuid": re.compile(r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"),
}
_TYPES: dict[str, tuple[type, ...]] = {"integer": (int,), "number": (int, float), "text": (str,), "boolean": (bool,)}
_ANY = re.compile(rf"any ({'|'.join([*_TYPES, *FORMATS, 'value'])})( or null)?(?: as (\w+))?")


def any_of(kind: str, *, or_null: bool = False, label: str = "") -> str:
    """All values with one `label` must be equal."""
    return f"{{{{ any {kind}{' or null' * (or_null and kind != 'value')}{f' as {label}' * bool(label)} }}}}"


def item_of_whole_list(index: int) -> str:
    return f"{{{{ item {index + 1} of the whole list }}}}"


def type_name(value: Any) -> str:
    names = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "object"}
    return names.get(type(value), "null")


def marker_in(item: Any) -> str | None:
    """`OTHERS` or `ANY_ITEMS`, if this item of an expected list is one. Its value is the shape of those items."""
    return (
        next((key for key in (OTHERS, ANY_ITEMS) if key in item), None)
        if type(item) is dict and len(item) == 1
        else None
    )


@lru_cache(maxsize=4096)
def _parsed(pattern: str) -> Text:
    return parse_text(pattern)


def expected_type(pattern: Any, variables: Mapping[str, Any]) -> str:
    if not (isinstance(pattern, str) and isinstance(expr := _parsed(pattern), Expr)):
        return type_name(pattern)
    if found := _ANY.fullmatch(expr.source):
        return "text" if found[1] in FORMATS else found[1].replace("integer", "number")
    return type_name(variables[expr.source]) if expr.source in variables else "number"


def filled(pattern: Any, variables: Mapping[str, Any]) -> Any:
    """For people: with the variables' values, and with each other placeholder in angle brackets."""
    if isinstance(pattern, dict):
        return {
            str(filled(key, variables)): filled(value, variables) for key, value in pattern.items() if key != OTHERS
        }
    if isinstance(pattern, list):
        return [filled(item, variables) for item in pattern if not marker_in(item)]
    if not isinstance(pattern, str):
        return pattern
    parts = [
        part
        if isinstance(part, str)
        else variables.get(part.source, f"<{re.sub(r' as [a-z0-9_]+$', '', part.source)}>")
        for part in parts_of(_parsed(pattern))
    ]
    return parts[0] if isinstance(_parsed(pattern), Expr) else "".join(map(as_text, parts))


def with_label_filled(pattern: Any, labels: Mapping[str, Any]) -> Any:
    """The value that an earlier place has given to its label, if there is one."""
    expr = _parsed(pattern) if isinstance(pattern, str) else None
    found = _ANY.fullmatch(expr.source) if isinstance(expr, Expr) else None
    value = labels.get(found[3], pattern) if found else pattern
    return write_text(value) if isinstance(value, str) and value is not pattern else value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def fits(pattern: Any, live: Any, variables: Mapping[str, Any], labels: dict[str, Any]) -> bool:
    """For a pattern that is no list or object. The first value with a label is put into `labels`."""
    if not isinstance(pattern, str):
        if type_name(pattern) != type_name(live):
            return False
        is_close = float in (type(pattern), type(live)) and abs(live) < 1e300 and math.isclose(pattern, live)
        return bool(pattern == live or is_close)
    text = _parsed(pattern)
    if isinstance(text, Expr) and (found := _ANY.fullmatch(text.source)):
        kind, or_null, label = found.groups()
        if kind == "value" or (live is None and or_null):
            return True
        is_kind = type(live) in _TYPES[kind] if kind in _TYPES else type(live) is str and FORMATS[kind].fullmatch(live)
        return bool(is_kind) and (not label or labels.setdefault(label, live) == live)
    if isinstance(text, Expr):
        # A variable that is missing is reported where it should have been saved.
        return text.source not in variables or (variables[text.source] == live and not isinstance(live, bool))
    return isinstance(live, str) and _fits_text(text, live, variables)


def _fits_text(text: Text, live: str, variables: Mapping[str, Any]) -> bool:
    runs = [""]
    for part in parts_of(text):
        if isinstance(part, str) or part.source in variables:
            runs[-1] += part if isinstance(part, str) else as_text(variables[part.source])
        else:
            runs.append("")
    if len(runs) == 1:
        # What is listed from a set comes in another order in each process.
        return runs[0] == live or ("," in live and _sorted_words(runs[0]) == _sorted_words(live))
    first, *middle, last = runs
    position = len(first)
    for run in middle:
        if (found := live.find(run, position)) < 0:
            return False
        position = found + len(run)
    return live.startswith(first) and live.endswith(last) and position <= len(live) - len(last)


def _sorted_words(text: str) -> list[str]:
    return sorted(re.findall(r"\w+|\S", text))
