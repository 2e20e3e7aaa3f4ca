"""Noting the values that a test meets. None of the app's objects is kept, and none of its code is called."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, EnumType
from functools import lru_cache, partial
from itertools import islice
from types import FunctionType, MappingProxyType, ModuleType, NoneType
from typing import Any
from uuid import UUID

from pytest_apifuzz.watch.model import Holder, Reading, Test

_MOST_READINGS, _MOST_MEMBERS, _MOST_SORTED, _LONGEST_TUPLE = 32, 40, 2000, 4
_COST_OF_A_TABLE = 4
_PLAIN: frozenset[type] = frozenset({str, int, float, bool, NoneType, re.Pattern})
_MEMBERS = _PLAIN - {NoneType}
_CONVERSIONS: dict[type, Callable[[Any], Any]] = {
    **dict.fromkeys(_PLAIN, lambda value: value),
    type: lambda value: value if value.__module__ == "builtins" else Holder("type"),
    bytes: lambda value: value.decode("latin-1"),
    Decimal: lambda value: float(value) if value.is_finite() else Holder("Decimal"),
    UUID: str,
    date: date.isoformat,
    datetime: datetime.isoformat,
    range: lambda value: _table(range, [*value[:1], *value[-1:]]),
}
_CALLED = (FunctionType, staticmethod, classmethod)
_ORDERED: tuple[type, ...] = (list, tuple, type({}.keys()), type({}.values()))


class Log:
    """The readings of the request that is being answered."""

    def __init__(self) -> None:
        self.readings: list[Reading] | None = None
        self.latest: dict[Test, Reading] = {}
        self.counts: dict[Note, int] = {}
        self.is_of_set_up = False
        """Then only the values that the app makes are wanted."""

    def open(self, readings: list[Reading] | None, *, is_of_set_up: bool = False) -> None:
        self.readings, self.latest, self.counts, self.is_of_set_up = readings, {}, {}, is_of_set_up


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
        keep: Callable[[Any], Any] | None = None,
    ) -> None:
        """The value is the first operand of `starts`, the second of `continues`, and the result of `ends`.

        In `a < b < c`, reaching `c` means that `a < b` has `passed`. `known` are further operands of `starts`.
        `keep` says what to keep of an object, if not its `plain` form.
        """
        self._keep = keep or plain
        self._log, self._known, self._compares = log, known, not (starts and starts[0].kind == "made")
        self._starts, self._continues, self._passed, self._ends = starts, continues, passed, ends

    def of(self, value: Any) -> Any:
        log = self._log
        if (readings := log.readings) is None or (log.is_of_set_up and self._compares):
            return value
        if (count := log.counts.get(self, 0)) >= _MOST_READINGS:
            return value
        kept, latest = value if type(value) in _PLAIN else self._keep(value), log.latest
        log.counts[self] = count + (_COST_OF_A_TABLE if type(kept) is Holder and kept.members else 1)
        if self._passed and self._passed in latest:
            latest.pop(self._passed).outcome = True
        if self._continues and (begun := latest.get(self._continues)) and len(begun.values) == 1:
            begun.values.append(kept)
        for test in self._starts:
            latest[test] = reading = Reading(test, [kept, *self._known])
            readings.append(reading)
        for test in self._ends:
            if (ended := latest.pop(test, None)) and len(ended.values) >= len(test.operands):
                ended.outcome, ended.result = kept if type(kept) is bool else _truth(value, kept), kept
        return value


def plain(value: Any) -> Any:
    """A text, a number, a pattern, a built-in type or a `Holder`."""
    kind: Any = type(value)  # `isinstance` would wake a lazy object.
    return _keeper(kind)(value)


def methods_of(value: Any) -> Holder:
    """What `getattr` may be asked for: the functions of a module or class, without those that it has from a library."""
    kind = type(value)
    owners = [value] if kind is ModuleType else value.__mro__ if issubclass(kind, type) else kind.__mro__
    package = str(vars(owners[0]).get("__name__" if kind is ModuleType else "__module__")).partition(".")[0]
    members = {name: one for owner in reversed(owners) for name, one in vars(owner).items() if type(one) in _CALLED}
    own = (name for name, one in members.items() if str(one.__module__).partition(".")[0] == package)
    return _table(kind, [name for name in own if not name.startswith("__")])


@lru_cache(maxsize=2048)
def _keeper(kind: Any) -> Callable[[Any], Any]:
    if kind in _CONVERSIONS:
        return _CONVERSIONS[kind]
    if issubclass(kind, Enum):
        return lambda value: plain(vars(value).get("_value_"))  # `value` may be a property of the app's.
    if issubclass(kind, str):
        return str.__str__
    if issubclass(kind, dict):
        return lambda value: _table(kind, dict.keys(value), is_mapping=True)
    if kind is MappingProxyType:
        return lambda value: _table(kind, list(value), is_mapping=True)
    if issubclass(kind, EnumType):  # It is looked into by name or by value.
        return lambda value: _table(kind, [*value.__members__, *value.__members__.values()])
    if _usual_truth(kind) and is_dataclass(kind) and 0 < len(fields(kind)) <= _LONGEST_TUPLE:
        return lambda value: _table(tuple, list(getattr(value, "__dict__", {}).values()) or [None])
    if kind in (set, frozenset):  # Its own order changes from one process to the next.
        return lambda value: _table(kind, sorted(map(_member, list(islice(value, _MOST_SORTED))), key=repr))
    if kind in _ORDERED:
        return partial(_table, kind)
    opaque = Holder(kind.__name__)
    return lambda value: opaque


def _table(kind: type, members: Any, *, is_mapping: bool = False) -> Holder:
    last = tuple(islice(reversed(members), _MOST_MEMBERS))[::-1]
    if not _MEMBERS.issuperset(map(type, last)):
        last = tuple(member for member in map(_member, last) if member is not None)
    return Holder(kind.__name__, last, len(members), is_mapping)


def _member(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if type(value) is tuple and len(value) <= _LONGEST_TUPLE:
        return tuple(map(_member, value))
    is_table = issubclass(type(value), (dict, list, set, tuple))
    return None if is_table or isinstance(kept := plain(value), Holder) else kept


def _truth(value: Any, kept: Any) -> bool | None:
    if not isinstance(kept, Holder):
        return bool(kept)
    if kept.size is not None:
        return kept.size > 0
    kind: Any = type(value)
    return _usual_truth(kind)


@lru_cache(maxsize=2048)
def _usual_truth(kind: Any) -> bool | None:
    """None if the object would have to be asked."""
    return None if hasattr(kind, "__len__") or hasattr(kind, "__bool__") else True
