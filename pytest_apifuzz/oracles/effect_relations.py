"""Relations about what an app in this process did while it answered: its SQL, its commands and its files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_apifuzz.oracles.relations import Answers, Computed, StepName
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.watch.effects import is_marked
from pytest_apifuzz.watch.model import Effect

_SHORTEST_PAGE = 10
_TEXT = "'(?:[^']|'')*'"
_TOKENS = {
    "statement": re.compile(rf"""{_TEXT}|"(?:[^"]|"")*"|`[^`]*`|(\$\w*\$).*?\1|--[^\n]*|/\*.*?\*/|\w+|\S""", re.DOTALL),
    "command": re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|(?:\\.|[^\s'"\\])+|\S""", re.DOTALL),
}


@dataclass(frozen=True)
class Injects(Computed):
    """The marker that a step sent became more than one value of a statement or a command, or led to another folder."""

    step: StepName
    into: str
    """`statement`, `command` or `file`."""
    marker: str

    def holds(self, answers: Answers) -> bool:
        return self.effect_in(answers.by_step[self.step]) is not None

    def effect_in(self, exchange: Exchange) -> Effect | None:
        return next(filter(self._shows, _effects(exchange, self.into)), None)

    def _shows(self, effect: Effect) -> bool:
        if self.into == "file":
            return is_marked(effect.text)
        # An escaped marker is not found at all. A quoted one lies within one token.
        tokens = [token.span() for token in _TOKENS[self.into].finditer(effect.text)]
        places = (found.span() for found in re.finditer(re.escape(self.marker), effect.text, re.IGNORECASE))
        return any(not any(left <= start and end <= right for left, right in tokens) for start, end in places)


@dataclass(frozen=True)
class QueriesGrow(Computed):
    """The step ran one query at least so many times more than the other step did.

    A page that was full already cannot grow. Then the query must have run once for each of its items.
    """

    step: StepName
    other: StepName
    by: int

    def holds(self, answers: Answers) -> bool:
        return self.repeated(answers.by_step[self.step], answers.by_step[self.other]) is not None

    def repeated(self, longer: Exchange, shorter: Exchange) -> Effect | None:
        counts, items = Counter(_queries(longer)), _item_count(longer)
        grown = [query for query, more in (counts - Counter(_queries(shorter))).most_common(1) if more >= self.by]
        is_full = items == _item_count(shorter) >= _SHORTEST_PAGE
        return next(iter(grown or [query for query, count in counts.items() if is_full and count == items]), None)


def _item_count(page: Exchange) -> int:
    answer = page.response.json
    parts = answer.values() if isinstance(answer, dict) else [answer]
    return max((len(part) for part in parts if isinstance(part, list)), default=0)


def _effects(exchange: Exchange, kind: str) -> Iterator[Effect]:
    return (effect for effect in (exchange.inside.effects if exchange.inside else ()) if effect.kind == kind)


def _queries(exchange: Exchange) -> Iterator[Effect]:
    """Without their values, which differ for each item and may be secrets."""
    for effect in _effects(exchange, "statement"):
        if re.match(r"\s*(select|with)\b", effect.text, re.IGNORECASE):
            yield effect._replace(text=" ".join(re.sub(rf"{_TEXT}|(?<![\w$])\d+(\.\d+)?", "?", effect.text).split()))
