"""How to ask a list for its next page."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import parse_qsl

from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.lists import CURSORS, OFFSETS, PAGE_NUMBERS
from pytest_apifuzz.model.case import ABSENT, leaves
from pytest_apifuzz.model.refs import Played


def next_query(page: Played, seen: int) -> dict[str, Any]:
    """`seen` counts the items on this page and those before it."""
    parameters = {p.name: p for p in page.case.operation.inputs.parameters if p.location == "query"}
    pointers = [
        *re.findall(r'<([^>]*)>\s*;\s*rel="?next', page.response.header("Link") or ""),
        *(
            leaf
            for at, leaf in leaves(page.response.json)
            if leaf and not isinstance(leaf, bool) and all(isinstance(key, str) for key in at)
            if {"next", "cursor"} & set(said := words(" ".join(map(str, at)))) and not {"prev", "previous"} & set(said)
        ),
    ]
    for text in map(str, pointers):
        if query := {name: value for name, value in parse_qsl(text.partition("?")[2]) if name in parameters}:
            return query
    for name, parameter in parameters.items():
        said, flat, now = words(name), parameter.schema.main.flat, page.case.get(("query", name))
        if said in OFFSETS:
            return {name: seen}
        if said in PAGE_NUMBERS:
            now = flat.get("default", flat.get("minimum", 0)) if now is ABSENT else now
            return {name: int(str(now)) + 1} if str(now).isdecimal() else {}
        if pointers and CURSORS.intersection(said):
            return {name: pointers[0]}
    return {}
