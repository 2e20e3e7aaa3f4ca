"""Changes that have crashed the server. Its operations share code, so they are likely to crash others too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from pytest_apifuzz.generate.fields import label_of
from pytest_apifuzz.model.case import Change

_LOOKED_AT = 300
_MOST_PROMOTED = 4


class CrashHints:
    def __init__(self) -> None:
        self._places: dict[tuple[str, str], set[str]] = {}
        """For each kind of change, the fields where it crashed."""

    def note(self, change: Change) -> None:
        self._places.setdefault(_kind(change), set()).add(label_of(change.pointer))

    def knows(self, change: Change) -> bool:
        return _kind(change) in self._places

    def first(self, changes: Iterable[Change]) -> Iterator[Change]:
        """The changes, with a few moved to the front: of a kind that crashed, best in a field of the same name."""
        rest = iter(changes)
        seen = list(islice(rest, _LOOKED_AT if self._places else 0))
        likely = [change for change in seen if _kind(change) in self._places]
        likely.sort(key=lambda change: label_of(change.pointer) not in self._places[_kind(change)])
        promoted = likely[:_MOST_PROMOTED]
        yield from promoted
        yield from (change for change in seen if not any(change is other for other in promoted))
        yield from rest


def _kind(change: Change) -> tuple[str, str]:
    return change.operator, change.kind or repr(change.value)
