"""The versions of a candidate's request that are tried, to find the smallest that still fails."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.shrinking import differences, fewest, simplest
from pytest_apifuzz.engine.findings.triggers import PLAIN, kind_of, plain_versions
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.engine.server.sender import Blocked
from pytest_apifuzz.errors import Forbidden, Unsendable
from pytest_apifuzz.generate.fields import Field, apply, fields_of
from pytest_apifuzz.generate.variants import validity
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, spell
from pytest_apifuzz.model.refs import Ref, fingerprint
from pytest_apifuzz.model.trigger import Kind, Trigger
from pytest_apifuzz.settings import CRASHES
from pytest_apifuzz.spec.positions import declares

STATE = frozenset({"(state)"})
"""In place of the fields of a crash that comes from what the server holds."""
_ABSENT_ID = 2_000_000_000
_MOST_BLAMED = 3


class Minimiser:
    """Versions of a candidate, as edits to its base. Each is sent once at most, and past the budget none fails."""

    def __init__(self, resources: Resources, candidate: Candidate, budget: Budget, *, passed_before: bool) -> None:
        self._passed_before = passed_before
        self._resources, self._candidate, self._budget = resources, candidate, budget
        self._results: dict[object, bool] = {}
        self.edits: Sequence[Change] = []
        self._declared: dict[Pointer, Field] = {}
        self.sticky = False
        """The fault came from stored data that cannot be deleted, so every version fails now."""
        varied, base = candidate.varied, candidate.base
        if varied and base:
            # Which of the run's own resources it was sent to is no part of a fault, so that is not an edit.
            swaps = [edit for edit in differences(base.values, varied.values) if isinstance(edit.value, Ref)]
            swaps = [edit for edit in swaps if _is_another_resource(edit.value, base.get(edit.pointer))]
            self._start = reduce(apply, swaps, replace(varied, values=base.values))
            self.edits = list(differences(self._start.values, varied.values))
            self._results[fingerprint(varied)] = True
            self._declared = {field.pointer: field for field in fields_of(varied)}
            if fingerprint(self._version(self.edits)) != fingerprint(varied):  # filled-in ancestors got in the way
                roots = dict.fromkeys(edit.pointer[:2] for edit in self.edits)
                self.edits = [Change(root, varied.get(root), "", "", breaks_schema=False) for root in roots]

    def case(self, edits: Sequence[Change]) -> Case:
        candidate = self._candidate
        return candidate.then(self._version(edits)) if candidate.varied and candidate.base else candidate.played.case

    def _version(self, edits: Sequence[Change]) -> Case:
        return reduce(apply, edits, self._start.copy())

    def fields(self, edits: Sequence[Change]) -> frozenset[str]:
        """What tells two crashes with one message apart. Other faults, and crashes with a site, need no more."""
        played = self._candidate.played
        if self._candidate.fault.oracle not in CRASHES or played.response.crash:
            return frozenset()
        if edits:
            return frozenset(self._field(edit) for edit in edits)
        if played.case.identity not in ("user", "throwaway"):
            return frozenset({"(caller)"})
        return STATE if self._passed_before else frozenset()

    def trigger(self, edits: Sequence[Change]) -> Trigger | None:
        """`edits` are the narrowed ones, before or after shrinking."""
        candidate = self._candidate
        if candidate.fault.oracle not in CRASHES:
            return None
        kinds = {
            kind_of(edit, self._declared.get(edit.pointer), candidate.operation, self._before(edit)) for edit in edits
        }
        if candidate.played.case.identity not in ("user", "throwaway"):
            kinds = kinds or {Kind("caller")}
        kinds = {kind for kind in kinds if kind.is_odd} or kinds or {Kind("state" if self._passed_before else "always")}
        return Trigger(tuple(sorted(kinds)), tuple(sorted({*map(self._field, edits)})), candidate.change is not None)

    def trigger_after_shrinking(self, edits: Sequence[Change], small: Sequence[Change]) -> Trigger | None:
        """A value that was only too large looks ordinary once it has been shrunk to the limit."""
        before, after = self.trigger(edits), self.trigger(small)
        if before and after and after.fields and not any(kind.is_odd for kind in after.kinds):
            sizes = tuple(kind for kind in before.kinds if kind.value in ("large", "long"))
            return replace(after, kinds=sizes or after.kinds)
        return after

    def _before(self, edit: Change) -> Any:
        return self._start.get(edit.pointer)

    def with_plain_values(self, edits: Sequence[Change]) -> Sequence[Change]:
        """A value is blamed only if a plain one does not crash as well. That is tried even when the time is up."""
        if self.sticky or self._candidate.fault.oracle not in CRASHES or len(edits) > _MOST_BLAMED:
            return edits
        for index, edit in enumerate(edits):
            for plain in plain_versions(edit, self._declared.get(edit.pointer), self._before(edit)):
                if self._shows(self._version(others := [*edits[:index], plain, *edits[index + 1 :]])):
                    edits = others
                    break
        return edits

    def _field(self, edit: Change) -> str:
        pointer = edit.pointer
        while len(pointer) > 1 and pointer not in self._declared:
            pointer = pointer[:-1]
        # The keys of a map are made up, so all its entries are one field.
        for end in range(1, len(pointer)):
            holder = self._declared.get(pointer[:end])
            if holder and isinstance(pointer[end], str) and not declares(holder.schema, pointer[end]):
                return f"{spell(pointer[:end])}.*"
        return spell(pointer)

    def is_explained_by(self, fields: frozenset[str]) -> bool:
        """Whether it is a known crash: it has those fields changed, and passes without these changes."""
        others = [edit for edit in self.edits if self._field(edit) not in fields]
        return fields <= self.fields(self.edits) and (not others or not self.fails(others))

    def is_other_end_of(self, fields: frozenset[str], edits: Sequence[Change]) -> bool:
        """Whether it is a known crash from the other side, as a `min` above `max` is: moving both alike succeeds."""
        others = [field.pointer for field in self._declared.values() if {spell(field.pointer)} == fields]
        if len(edits) != 1 or not others or not isinstance(value := edits[0].value, str | int | float):
            return False
        both = self._version([*edits, replace(edits[0], pointer=others[0])])
        if (
            self._budget.spent
            or self._start.get(others[0]) is ABSENT
            or not self._declared[others[0]].schema.accepts(value)
        ):
            return False
        self._budget.spend()
        with suppress(Blocked, Forbidden, Unsendable):
            return self._resources.play(self._candidate.then(both), "shrink").succeeded
        return False

    def narrow(self) -> Sequence[Change]:
        candidate = self._candidate
        if candidate.varied is not candidate.played.case and self.edits and self.fails([]):
            self.sticky = candidate.fault.oracle in CRASHES
            return self.edits if self.sticky else []
        lone_change = candidate.change is not None and candidate.fault.oracle not in CRASHES and len(self.edits) == 1
        return (
            self.edits
            if lone_change and candidate.fault.oracle == "invalid-accepted"
            else fewest(self.edits, self.fails)
        )

    def simplify(self, edits: Sequence[Change]) -> Sequence[Change]:
        if self.sticky or all(edit.operator == PLAIN for edit in edits):
            return edits
        if len(edits) == 1 and self._candidate.fault.oracle == "undocumented-status":
            # Mostly a 404. The smallest id that gets one now may exist when it is replayed.
            absent = [replace(edits[0], value=_ABSENT_ID)]
            if type(edits[0].value) is int:
                return absent if abs(edits[0].value) > _ABSENT_ID and self.fails(absent) else edits
        # The sweep's invalid values already lie just outside the schema.
        if self._candidate.change and self._candidate.fault.oracle not in CRASHES:
            return edits
        edits = list(edits)
        if len(edits) > 1 and self._version(edits).get(("body",)) == {}:
            outside = [edit for edit in edits if edit.pointer[0] != "body"]
            edits = [*outside, Change(("body",), {}, "", "", breaks_schema=False)]
        edits = self._with_simplest_values(edits)
        if any(isinstance(edit.value, list) for edit in edits):
            return fewest(list(differences(self._start.values, self._version(edits).values)), self.fails)
        return edits

    def _with_simplest_values(self, edits: Sequence[Change]) -> Sequence[Change]:
        fields, first = [self._declared.get(edit.pointer) for edit in edits], [edit.value for edit in edits]

        def validities(values: Sequence[Any]) -> list[bool | None]:
            return [validity(field, value) for field, value in zip(fields, values, strict=True) if field]

        def edited(values: Sequence[Any]) -> list[Change]:
            return [replace(edit, value=value) for edit, value in zip(edits, values, strict=True)]

        # A valid value stays valid and an invalid one invalid, or the search slides into another bug.
        valid = validities(first)
        return edited(
            simplest(first, fields, lambda new: validities(new) == valid and self.fails(edited(new)), self._budget)
        )

    def fails(self, edits: Sequence[Change]) -> bool:
        version = self._version(edits)
        key = fingerprint(version)
        if key not in self._results:
            self._results[key] = not self._budget.spent and self._shows(version)
        return self._results[key]

    def _shows(self, version: Case) -> bool:
        self._budget.spend()
        case = self._candidate.then(version)
        if case is not version:
            self._resources.tidy()
        elif not only_asks(case.operation) and self._candidate.fault.oracle not in CRASHES:
            self._resources.renew(case)
        with suppress(Blocked, Forbidden, Unsendable):
            played = self._resources.play(case, "shrink")
            return self._candidate.shows(played) and not self._resources.clashes(played)
        return False


def _is_another_resource(key: Ref, before: Any) -> bool:
    """Another value of the same answer is rather a wrong key."""
    return isinstance(before, Ref) and (
        key.case.operation is not before.case.operation or key.selector == before.selector
    )
