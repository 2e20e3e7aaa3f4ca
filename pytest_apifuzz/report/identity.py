"""What a replay file stores so that its bug is known again: the trigger and the symptom, in each operation."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cache

from pydantic import TypeAdapter

from pytest_apifuzz.model.trigger import Kind
from pytest_apifuzz.replay.causes import IDENTITY
from pytest_apifuzz.scenario.model import Claim


@dataclass(frozen=True)
class Sighting:
    """One way in which one operation shows a bug. Only a crash has more than an operation and a group."""

    operation: str
    group: str
    trigger: str = ""
    """The kinds of value."""
    fields: str = ""
    error: str = ""
    """The exception's type, where a stack trace was to be had."""
    message: str = ""
    """Its words, without names and numbers."""
    line: str = ""
    """Evidence only: a bug stays the same when its code is moved."""
    is_random: bool = False
    """Random values met it, so another seed may meet it with another trigger."""

    def is_same_bug(self, seen: Sighting) -> bool:
        """Whether this stored one stands for what a run has seen."""
        mine, theirs = ({*map(Kind.read, each.trigger.split(", "))} for each in (self, seen))
        # A trigger may hold a change that is not needed, and where any value crashes, an odd one does too.
        same_trigger = mine <= theirs or theirs <= mine or all(kind.value in ("plain", "unknown") for kind in mine)
        is_random, same_fields = self.is_random or seen.is_random, self.fields == seen.fields
        if self.error and seen.error:
            same_symptom = self.error == seen.error and are_alike(self.message, seen.message)
            same_line = bool(self.line) and self.line == seen.line
            if self.operation != seen.operation:
                return same_symptom and same_line and mine <= theirs
            return same_symptom and (same_trigger or is_random) and (same_line or same_fields)
        if self.operation != seen.operation:
            return False
        if not self.error and not seen.error:
            return self.group == seen.group and (same_trigger or is_random)
        # Only one side has a stack trace, so the trigger is all that can be compared.
        return (same_fields and (same_trigger or self.is_random)) or (is_random and mine == theirs and bool(self.error))


def are_alike(words: str, others: str) -> bool:
    """A message may hold a name or two that nothing marks as one."""
    first, second = set(words.split()), set(others.split())
    return max(len(first - second), len(second - first)) <= min(2, max(len(first), len(second)) // 3)


@dataclass(frozen=True)
class BugIdentity:
    cause: str
    seen: tuple[Sighting, ...]
    unconfirmed: bool = False
    """It did not recur when it was found, so a replay that does not show it proves nothing."""

    @staticmethod
    def of(claim: Claim) -> BugIdentity | None:
        """None for a file of release 0.1, or one written by hand. Raises `ValueError`."""
        stored = claim.check.get(IDENTITY)
        return None if stored is None else _adapter().validate_python(stored)

    def widened(self, *others: Sighting) -> BugIdentity:
        return replace(self, seen=tuple(dict.fromkeys([*self.seen, *others])))

    def put_in(self, claim: Claim) -> Claim:
        seen = [{key: value for key, value in asdict(each).items() if value} for each in self.seen]
        stored = {"cause": self.cause, "seen": seen} | ({"unconfirmed": True} if self.unconfirmed else {})
        return replace(claim, check={**claim.check, IDENTITY: stored})


@cache
def _adapter() -> TypeAdapter[BugIdentity]:
    return TypeAdapter(BugIdentity)
