"""What a check has compared in each answer, in a few words, since a whole answer would hide it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.oracles.list_relations import Miscounts, Unsorted
from pytest_apifuzz.oracles.relations import Answers, Differs, Relation, Same, Shows, path_of, relation_of, value_at
from pytest_apifuzz.report.text import shorten
from pytest_apifuzz.scenario.model import Claim, Exchange

_LONGEST = 160


def evidence(claim: Claim, exchanges: Sequence[Exchange]) -> dict[int, list[str]]:
    """By the number of the step. A write that the check names has its body."""
    if "bug_if" not in claim.check:
        return {}
    relation, answers = relation_of(claim, len(exchanges)), Answers(dict(enumerate(exchanges, 1)))
    found: dict[int, dict[str, None]] = {}
    for step, text in [*_sent(relation, exchanges), *_read(relation, answers)]:
        found.setdefault(step, {})[shorten(text, _LONGEST)] = None
    return {step: list(texts) for step, texts in found.items()}


def _sent(relation: Relation, exchanges: Sequence[Exchange]) -> Iterator[tuple[int, str]]:
    for step, seen in enumerate(exchanges[:-1], 1):
        if seen.request.body and step in relation.steps():
            yield step, "sends " + " ".join(seen.request.text[: 4 * _LONGEST].split())


def _read(relation: Any, answers: Answers) -> Iterator[tuple[Any, str]]:
    for part in getattr(relation, "parts", ()):
        yield from _read(part, answers)
    if isinstance(relation, Same | Differs | Shows) and path_of(relation.at) != "$":
        for step in relation.steps():
            yield step, f"shows {_name(relation.at)}: {_text(answers.shown(step, path_of(relation.at)))}"
    if isinstance(relation, Miscounts):
        first, header = relation.pages[0], relation.header
        total = answers.response(first).header(header) if header else answers.shown(first, path_of(relation.at))
        yield first, f"shows {header or _name(relation.at)}: {total}"
    if rows := getattr(relation, "rows", None):
        is_order = isinstance(relation, Unsorted)
        place = relation.at if is_order else rows.key
        for page in [*relation.pages, *(() if is_order else getattr(relation, "others", ()))]:
            values = [_text(value_at(item, path_of(place))) for item in rows.items(answers, [page])]
            yield page, f"lists {_name(place)} {', '.join(values)}" if values else "lists nothing"
        for create in relation.others if is_order else [relation.step] if hasattr(relation, "step") else ():
            yield create, f"makes {_name(rows.key)} {rows.key_of(answers, create)}"


def _name(at: Any) -> str:
    return path_of(at).lstrip("$.") or "items"


def _text(value: Any) -> str:
    return "nothing" if value is ABSENT else json.dumps(value, ensure_ascii=False)
