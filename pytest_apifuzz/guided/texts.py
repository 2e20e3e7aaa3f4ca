"""Proposals for a test of a text's form: its start, its end, its parts, or a pattern that it must match."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from random import Random
from string import ascii_letters, digits
from typing import Any

from pytest_apifuzz.generate.patterns import matching
from pytest_apifuzz.guided.looks import Origin
from pytest_apifuzz.guided.markers import word_for
from pytest_apifuzz.guided.proposals import Proposal, Proposer
from pytest_apifuzz.watch.model import Holder

_MOST_PARTS, _MATCHES, _LONGEST_MATCH = 6, 4, 200
_READABLE: dict[str, Callable[[str, int], str]] = {
    **dict.fromkeys(("int", "float", "Decimal", "isdigit", "isdecimal", "isnumeric"), lambda text, n: str(n)),
    "isupper": lambda text, n: text.upper(),
    "istitle": lambda text, n: text.title(),
    "UUID": lambda text, n: f"00000000-0000-4000-8000-{n:012}",
    "fromisoformat": lambda text, n: "2024-05-17",
    "loads": lambda text, n: f'{{"{text}": {n}}}',
}
"""For each function that reads a text: one that it accepts, given the present text and an unused number."""


class TextProposer(Proposer):
    def proposals(self) -> Iterator[Proposal]:
        kind, outcome = self.test.kind, self.reading.outcome
        match self.reading.values:
            case [str(text)] if kind in _READABLE and (outcome is False or self.reading.result is None):
                yield from self._readable(text)
            case [str() | re.Pattern() as pattern, str(text)] if kind == "regex" and outcome is False:
                yield from self._matching(pattern, text)
            case [str(text), str(separator)] if kind == "split" and separator:
                yield from self._one_more_part(text, separator)
            case [str(text), other] if kind in ("startswith", "endswith") and not outcome:
                for affix in other.members if isinstance(other, Holder) else [other]:
                    yield from self._with_affix(text, affix) if type(affix) is str else ()
            case [str(part), str(text)] if kind == "in" and part not in text:
                for origin in self.origins(1, text):
                    yield from self.learned(_framed(origin, text, ""), 0, part)
            case [str(text), str(key)] if kind == "key":  # The app expects an object there.
                for place, _ in self.origins(0, text) if self.learner.is_constant(key) else ():
                    self.learner.remember(place, key)
                    yield from self.made_up([Origin(place)], {key: word_for(key)}, key)

    def _one_more_part(self, text: str, separator: str) -> Iterator[Proposal]:
        count = text.count(separator)
        for origin in self.origins(0, text) if count + 1 < _MOST_PARTS else ():
            word = word_for((origin.input.pointer, count))
            yield from self.learned(_framed(origin, text, word), 1, separator, count)

    def _with_affix(self, text: str, affix: str) -> Iterator[Proposal]:
        is_prefix = self.test.kind == "startswith"
        for origin in self.origins(0, text):
            field, rest = origin.input.field, text.partition("@")[0] if affix.startswith("@") else text
            longest = field.schema.main.flat.get("maxLength") if field else None
            if longest is not None and len(str(origin.input.value)) + len(affix) > longest:
                rest = rest[len(affix) :] if is_prefix else rest[: -len(affix)]
            yield from self.learned(_framed(origin, "", rest) if is_prefix else _framed(origin, rest, ""), 1, affix)

    def _matching(self, pattern: str | re.Pattern[Any], text: str) -> Iterator[Proposal]:
        source = pattern if isinstance(pattern, str) else pattern.pattern
        if isinstance(source, str) and (origins := self.origins(1, text)) and self.learner.may_match(source):
            for number, match in enumerate(_matches(pattern)):
                yield from self.made_up(origins, match, (pattern, number))

    def _readable(self, text: str) -> Iterator[Proposal]:
        for origin in self.origins(0, text):
            unused = next((number for number in range(37, 1000, 11) if str(number) not in origin.input.text), 37)
            yield from self.made_up([origin], _READABLE[self.test.kind](text, unused), "")


def _framed(origin: Origin, before: str, after: str) -> Origin:
    """For a wanted text that is to stand between these two."""
    return Origin(origin.input, partial(_put_between, origin, before, after))


def _put_between(origin: Origin, before: str, after: str, wanted: str) -> Any:
    return origin.put(f"{before}{wanted}{after}")


def _matches(pattern: str | re.Pattern[str]) -> list[str]:
    """A few, since each alternative may lead elsewhere."""
    with suppress(ValueError, re.error):  # Our generator reads the dialect of JSON Schema.
        compiled = re.compile(pattern)
        text = re.sub(r"(?<!\\)(\s+|#.*)", "", compiled.pattern) if compiled.flags & re.VERBOSE else compiled.pattern
        made = (matching(text, 1, _LONGEST_MATCH, ascii_letters + digits, Random(seed)) for seed in range(6 * _MATCHES))
        return [*dict.fromkeys(filter(compiled.search, made))][:_MATCHES]
    return []
