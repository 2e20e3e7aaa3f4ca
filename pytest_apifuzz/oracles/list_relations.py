"""Relations about the items of a list, which may be spread over several pages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.oracles.relations import Answers, Computed, Place, StepName, path_of, value_at


@dataclass(frozen=True)
class Rows:
    """Where a list's answer has its items, and how they are told apart."""

    at: Place = ()
    key: Place = ()
    """Within an item."""
    made: Place = ()
    """Where the create's answer has the same key."""
    sent: bool = False
    """Whether `made` is in the create's body instead."""

    def stored(self) -> dict[str, Any]:
        return {"at": path_of(self.at), "key": path_of(self.key), "made": path_of(self.made), "sent": self.sent}

    def items(self, answers: Answers, pages: Iterable[StepName]) -> list[Any]:
        lists = (answers.shown(page, path_of(self.at)) for page in pages)
        return [item for found in lists if isinstance(found, list) for item in found]

    def keys(self, answers: Answers, pages: Iterable[StepName]) -> list[str]:
        keys = (value_at(item, path_of(self.key)) for item in self.items(answers, pages))
        return [str(key) for key in keys if key is not ABSENT]

    def key_of(self, answers: Answers, create: StepName) -> str:
        return str((answers.sent if self.sent else answers.shown)(create, path_of(self.made)))


@dataclass(frozen=True)
class _AboutPages(Computed):
    """It holds only if all its steps got a 2xx."""

    rows: Rows
    pages: Sequence[StepName]

    def __post_init__(self) -> None:
        if isinstance(self.rows, Mapping):  # from a replay file
            object.__setattr__(self, "rows", Rows(**self.rows))

    def holds(self, answers: Answers) -> bool:
        return all(answers.status(step, 200, 299) for step in self.steps()) and self.compare(answers)

    def compare(self, answers: Answers) -> bool:
        raise NotImplementedError


@dataclass(frozen=True)
class Lists(_AboutPages):
    """The pages show what this create made."""

    step: StepName

    def compare(self, answers: Answers) -> bool:
        return self.rows.key_of(answers, self.step) in self.rows.keys(answers, self.pages)


@dataclass(frozen=True)
class Repeats(_AboutPages):
    """The pages show an item twice."""

    def compare(self, answers: Answers) -> bool:
        # A name that the create sent tells our own items apart, but other items may share theirs.
        keys = (
            [*map(repr, self.rows.items(answers, self.pages))]
            if self.rows.sent
            else self.rows.keys(answers, self.pages)
        )
        return len(set(keys)) < len(keys)


@dataclass(frozen=True)
class Lacks(_AboutPages):
    """The pages lack an item that the others show."""

    others: Sequence[StepName]

    def compare(self, answers: Answers) -> bool:
        return not {*self.rows.keys(answers, self.others)} <= {*self.rows.keys(answers, self.pages)}


@dataclass(frozen=True)
class SameItems(_AboutPages):
    """The pages show the same items as the others, in the same order."""

    others: Sequence[StepName]

    def compare(self, answers: Answers) -> bool:
        return self.rows.keys(answers, self.others) == self.rows.keys(answers, self.pages)


@dataclass(frozen=True)
class Exceeds(_AboutPages):
    """The pages have more items than this."""

    size: int

    def compare(self, answers: Answers) -> bool:
        return len(self.rows.items(answers, self.pages)) > self.size


@dataclass(frozen=True)
class Miscounts(_AboutPages):
    """The first page has a number there, or in that header, which is not the number of items on all pages."""

    at: Place = ()
    header: str = ""

    def compare(self, answers: Answers) -> bool:
        first = self.pages[0]
        total = answers.response(first).header(self.header) if self.header else answers.shown(first, path_of(self.at))
        return str(total).isdecimal() and int(str(total)) != len({*self.rows.keys(answers, self.pages)})


@dataclass(frozen=True)
class Unsorted(_AboutPages):
    """The items of these creates are not in the order of their values there. Other items may be anywhere."""

    others: Sequence[StepName]
    at: Place
    descending: bool = False

    def compare(self, answers: Answers) -> bool:
        ours = {self.rows.key_of(answers, create) for create in self.others}
        by_key = {str(value_at(item, path_of(self.rows.key))): item for item in self.rows.items(answers, self.pages)}
        values = [_comparable(value_at(item, path_of(self.at))) for key, item in by_key.items() if key in ours]
        known: list[Any] = [value for value in values if value is not ABSENT]
        with suppress(TypeError):  # Values of two types have no order.
            return any(one < next_one if self.descending else one > next_one for one, next_one in pairwise(known))
        return False


def _comparable(value: Any) -> Any:
    """Decimals and times come as text, which does not sort as they do."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError):
        moment = datetime.fromisoformat(value)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return value.casefold()
