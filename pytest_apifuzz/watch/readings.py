"""Noting the values that a test meets. None of the app's objects is kept, and none of its code is called."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, EnumType
from itertools import islice
from types import MappingProxyType, NoneType
from typing import Any, TypeVar
from uuid import UUID

from pytest_apifuzz.watch.model import Holder, Reading, Test

_T = TypeVar("_T")
_MOST_READINGS, _MOST_MEMBERS, _MOST_SORTED, _LONGEST_TUPLE = 32, 40, 2000, 4
_PLAIN = frozenset({str, int, float, bool, NoneType, re.Pattern})
_ORDERED: tuple[type, ...] = (list, tuple, type({}.keys()), type({}.values()))


class Log:
    """The readings of the request that is being answered."""

    def __init__(self) -> None:
        self.readings: list[Reading] | None = None
        self.latest: dict[Test, Reading] = {}
        self.counts: Counter[Note] = Counter()

    def open(self, readings: list[Reading] | None) -> None:
        self.readings, self.latest, self.counts = readings, {}, Counter()


class Note:
    """Stands around one expression of the app. The app's own frame still does the comparing, and raises its errors."""

    def __init__(
        self,
        log: Log,
        *,
        starts: Sequence[Test] = (),
        continues: Test | None = None,
        passed: Test | None = None,
        ends: Sequence[Test] = (),
        known: Sequence[Any] = (),
    ) -> None:
        """The value is the first operand of `starts`, the second of `continues`, and the result of `ends`.

        In `a < b < c`, reaching `c` means that `a < b` has `passed`. `known` are further operands of `starts`.
        """
        self._log, self._known = log, known
        self._starts, self._continues, self._passed, self._ends = starts, continues, passed, ends

    def of(self, value: _T) -> _T:
        log = self._log
        if (readings := log.readings) is None or log.counts[self] >= _MOST_READINGS:
            return value
        log.counts[self] += 1
        kept, latest = plain(value), log.latest
        if self._passed in latest:
            latest.pop(self._passed).outcome = True
        if self._continues in latest and len(latest[self._continues].values) == 1:
            latest[self._continues].values.append(kept)
        for test in self._starts:
            latest[test] = reading = Reading(test, [kept, *self._known])
            readings.append(reading)
        for test in self._ends:
            if (ended := latest.pop(test, None)) and len(ended.values) >= len(test.operands):
                ended.outcome, ended.result = _truth(value, kept), kept
        return value


def plain(value: Any) -> Any:
    """A text, a number, a pattern, a built-in type or a `Holder`."""
    kind = type(value)  # `isinstance` would wake a lazy object.
    if kind in _PLAIN or (kind is type and value.__module__ == "builtins"):
        return value
    if issubclass(kind, Enum):
        return plain(value.value)
    if issubclass(kind, str):
        return str.__str__(value)
    if kind is bytes:
        return value.decode("latin-1")
    if kind is Decimal and value.is_finite():
        return float(value)
    if kind in (UUID, date, datetime):
        return str(value) if kind is UUID else value.isoformat()
    return _holder(value, kind)


def _holder(value: Any, kind: type) -> Holder:
    is_mapping = issubclass(kind, dict) or kind is MappingProxyType
    if issubclass(kind, dict):
        value = dict.keys(value)
    elif kind in (EnumType, MappingProxyType):
        value = list(value)
    elif kind is range:
        value = [*value[:1], *value[-1:]]
    if type(value) in (set, frozenset):  # Its own order changes from one process to the next.
        last = sorted(map(_member, list(islice(value, _MOST_SORTED))), key=repr)[-_MOST_MEMBERS:]
    elif type(value) in _ORDERED:
        last = list(map(_member, list(islice(reversed(value), _MOST_MEMBERS))))[::-1]
    else:
        return Holder(kind.__name__)
    return Holder(kind.__name__, tuple(member for member in last if member is not None), len(value), is_mapping)


def _member(value: Any) -> Any:
    if type(value) is tuple and len(value) <= _LONGEST_TUPLE:
        return tuple(map(_member, value))
    is_table = issubclass(type(value), dict | list | set | tuple)
    return None if is_table or isinstance(kept := plain(value), Holder) else kept


def _truth(value: Any, kept: Any) -> bool | None:
    if not isinstance(kept, Holder):
        return bool(kept)
    if kept.size is not None:
        return kept.size > 0
    return None if hasattr(type(value), "__len__") else type(value) is re.Match or _is_always_true(type(value))


def _is_always_true(kind: type) -> bool | None:
    return None if hasattr(kind, "__bool__") else True
