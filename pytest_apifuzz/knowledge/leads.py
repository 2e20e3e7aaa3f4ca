"""What watching an app in this process has shown: the requests that are worth going on from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_apifuzz.model.case import Case, leaves
from pytest_apifuzz.model.refs import Played, Ref
from pytest_apifuzz.spec.model import Operation

_MOST_KEPT, _LARGEST_KEPT = 60, 20_000
_HEAVIEST, _CHANGED_WEIGHT = 6, 4


class Undocumented(NamedTuple):
    """A parameter that the app reads and the document lacks."""

    operation: str
    location: str
    name: str
    file: str
    line: int


@dataclass
class Earlier:
    """What the last run knew of one operation."""

    cases: list[Case] = field(default_factory=list)
    functions: set[str] = field(default_factory=set)
    """The digests of those that its requests ran."""


class Leads:
    def __init__(self, earlier: dict[Operation, Earlier] | None = None) -> None:
        self.earlier = earlier or {}
        self.branches: defaultdict[Operation, list[Case]] = defaultdict(list)
        """The cases that were the first to reach some line or branch."""
        self.steps: defaultdict[Operation, list[Case]] = defaultdict(list)
        """The recipes, and the cases that passed a part of a condition."""
        self.limits: defaultdict[Operation, list[Case]] = defaultdict(list)
        """Both sides of each limit that a comparison showed."""
        self.functions: defaultdict[Operation, set[str]] = defaultdict(set)
        self.undocumented: list[Undocumented] = []
        self.learned: set[str] = set()
        """The names and values that came from the app's code or data."""
        self._sent: set[int] = set()

    def notice(self, played: Played) -> None:
        if inside := played.exchange.inside:
            case, request = played.case, played.exchange.request
            given = (value for at, value in leaves(played.sent.values) if not isinstance(case.get(at), Ref))
            self._sent.update(hash(value.strip().casefold()) for value in given if type(value) is str)
            self.functions[case.operation].update(point.function for point in inside.new)
            is_fit = case.copies == 1 and len(request.body) + len(request.target) < _LARGEST_KEPT
            if inside.new and is_fit and len(self.branches[case.operation]) < _MOST_KEPT:
                self.branches[case.operation].append(case)

    def is_our_own(self, text: str) -> bool:
        """Whether the run made it up. If the app holds it, it has only stored it."""
        return hash(text.strip().casefold()) in self._sent and text not in self.learned

    def weights(self, operations: Collection[Operation], open_branches: Mapping[str, int]) -> dict[Operation, float]:
        """An operation gets more time if its code has branches left, or if it has changed since the last run."""
        left = {op: sum(open_branches.get(one, 0) for one in self.functions.get(op, ())) for op in operations}
        mean = sum(left.values()) / len(left) or 1
        same = {operation for operation, known in self.earlier.items() if known.functions <= open_branches.keys()}
        return {
            operation: min(1 + count / mean, _HEAVIEST) * (_CHANGED_WEIGHT if same and operation not in same else 1)
            for operation, count in left.items()
        }

    def is_new_code(self, operation: Operation, function: str) -> bool:
        return operation in self.earlier and function not in self.earlier[operation].functions
