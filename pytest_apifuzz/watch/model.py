"""The places in an app's code that are watched, and what one request did there."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pytest_apifuzz.watch.source import Snippet
from pytest_apifuzz.wire.messages import Site


@dataclass(frozen=True, eq=False)
class Point:
    """A statement in a function, or the `else` that a statement does not spell out."""

    file: str
    line: int
    function: str
    """A digest of the function's text."""
    is_statement: bool = True


class Branch(NamedTuple):
    """One way on from an `if`, a loop or a `match`."""

    start: Point
    end: Point
    when: str
    """`true`, `false` or `matched`. For a loop, `entered` or `finished`."""
    condition: Snippet


@dataclass(frozen=True, eq=False)
class Test:
    """An expression whose values are noted."""

    kind: str
    """An operator such as `<` or `in`, a function such as `startswith`, `key`, `each`, `truth`, or `made`."""
    at: Point
    whole: Snippet
    operands: tuple[Snippet, ...]
    parameter: str = ""
    """The function's parameter that it tests, if a framework fills that in."""

    def name_of(self, operand: int) -> str:
        """How a replay file finds the operand again. It has no line or function, so that the code may be moved."""
        own, whole = self.operands[operand].text, self.whole.text
        return own if own == whole else f"{own} in: {whole}"


class Holder(NamedTuple):
    """What is kept of a value that is no text or number."""

    type: str
    members: tuple[Any, ...] = ()
    """Its last keys or items, as far as they are texts, numbers or tuples of those."""
    size: int | None = None
    is_mapping: bool = False


@dataclass(eq=False, slots=True)
class Reading:
    """One evaluation of a test."""

    test: Test
    values: list[Any]
    outcome: bool | None = None
    """None if it raised, or if its truth is not known."""
    result: Any = None


class Effect(NamedTuple):
    """A statement that was run, a file that was opened or a command that was given to a shell."""

    kind: Literal["statement", "file", "command"]
    text: str
    site: Site | None


@dataclass(eq=False)
class Inside:
    """What the app did with one request. It may hold the app's secrets, so it is never shown or stored."""

    new: list[Point] = field(default_factory=list)
    """Those that no request had reached before."""
    is_close: bool = False
    """Whether the readings and the effects were noted too."""
    readings: list[Reading] = field(default_factory=list, repr=False)
    effects: list[Effect] = field(default_factory=list, repr=False)

    def values(self, name: str) -> list[Any]:
        """All that the operand of this name was, with the members of a table in its place."""
        found: list[Any] = []
        for test, readings in self.by_test.items():
            for number in (number for number in range(len(test.operands)) if test.name_of(number) == name):
                found += values_of(readings, number)
        return found

    @cached_property
    def outcomes(self) -> set[tuple[Test, bool | None]]:
        return {(reading.test, reading.outcome) for reading in self.readings}

    @cached_property
    def by_test(self) -> dict[Test, list[Reading]]:
        grouped: dict[Test, list[Reading]] = {}
        for reading in self.readings:
            grouped.setdefault(reading.test, []).append(reading)
        return grouped


def values_of(readings: list[Reading], operand: int) -> list[Any]:
    values = (value for reading in readings for value in reading.values[operand : operand + 1])
    return [member for value in values for member in (value.members if isinstance(value, Holder) else [value])]
