"""What the search for successes has tried in the whole run, and what came of it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire.redaction import Redactor

_SILENT_OPERATIONS = 3
_MOST_ADVANCES = 10


@dataclass
class ReachLog:
    candidates: dict[Operation, list[Candidate]] = field(default_factory=dict)
    """Kept for the operation's own test: reaching comes first."""
    furthest: dict[Operation, Played] = field(default_factory=dict)
    """The most telling refusal."""
    obstacles: dict[Operation, str] = field(default_factory=dict)
    """Why a request could not even be sent."""
    attempts: Counter[Operation] = field(default_factory=Counter)
    refused: defaultdict[Operation, dict[object, Played]] = field(default_factory=lambda: defaultdict(dict))
    tried: set[tuple[Operation, int]] = field(default_factory=set)
    rebuilds: Counter[Operation] = field(default_factory=Counter)
    furnished: set[object] = field(default_factory=set)
    """The bodies whose optional fields have been tried. One well-furnished kind of parent is enough."""
    insisted: set[Operation] = field(default_factory=set)
    heard: defaultdict[Operation, set[str]] = field(default_factory=lambda: defaultdict(set))
    _depths: dict[Operation, tuple[int, float]] = field(default_factory=dict)

    def note_refusal(self, refused: Played, depth: tuple[int, float]) -> None:
        """`depth` is greater for one that got further."""
        operation = refused.case.operation
        if depth > self._depths.get(operation, (0, 0)):
            self._depths[operation], self.furthest[operation] = depth, refused

    def is_news(self, operation: Operation, gist: str) -> bool:
        """Whether it is another refusal than the operation's earlier ones. Some servers word each one anew."""
        heard = self.heard[operation]
        is_news = 0 < len(heard) <= _MOST_ADVANCES and gist not in heard
        heard.add(gist)
        return is_news

    def keep(self, candidate: Candidate) -> None:
        kept = self.candidates.setdefault(candidate.operation, [])
        if all(candidate.fault.signature != other.fault.signature for other in kept):
            kept.append(candidate)

    def take(self, operation: Operation, wanted: Callable[[Candidate], bool]) -> Iterator[Candidate]:
        """One at a time, so that a run that stops still has the rest."""
        kept = self.candidates.get(operation, [])
        for candidate in list(filter(wanted, kept)):
            kept.remove(candidate)
            yield candidate
        if not kept:
            self.candidates.pop(operation, None)

    def common_hang_up(self) -> str | None:
        """A port that hangs up on everything is a wrong address, not a fault of each operation."""
        answers = [played.response for played in self.furthest.values()]
        hung_up = len(answers) >= _SILENT_OPERATIONS and all(one.failure in ("closed", "broken") for one in answers)
        return answers[0].note if hung_up else None

    def blocker(self, operation: Operation, redactor: Redactor) -> str | None:
        """Why it has not succeeded. None if it was never tried."""
        furthest, obstacle = self.furthest.get(operation), self.obstacles.get(operation)
        if furthest is None:
            return obstacle
        response = furthest.response
        text = redactor.text(response.text[:10_000])  # before a secret is cut in two
        answer = f"answered {response.status}: {' '.join(text.split())[:200]}".removesuffix(": ")
        answer = answer if response.status else f"gave no answer: {response.note}"
        return f"{answer} (with other values, {obstacle})" if obstacle and response.status in (403, 404) else answer
