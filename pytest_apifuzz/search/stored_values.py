"""The strategy that varies the resource which a request meets: what was valid to store may still break it."""

from __future__ import annotations

from dataclasses import replace

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.fields import apply
from pytest_apifuzz.generate.sweep import sweep
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Ref, substitute
from pytest_apifuzz.search.sequences import resources_of
from pytest_apifuzz.settings import CRASHES, Phase


class StoredValues:
    name = "stored-values"
    phase: Phase = "sequences"
    share, divides = 1, True

    def __call__(self, probe: Probe) -> None:
        base = probe.base
        made = next(iter(resources_of(probe)), None)
        if (
            not made
            or probe.is_slow(made.operation)
            or probe.memory.facts.get(("read back", made.operation, probe.operation))
        ):
            return
        if (listing := probe.reads.reader(made, listing=True)) and listing.operation is probe.operation:
            base = probe.reads.showing(made, exactly=True)(made)[-1]

        def meeting(create: Case) -> Case:
            return substitute(base, {made: create}).copy()

        fixed = probe.fixed_places(made)
        for change in probe.shared("changes", lambda: iter(sweep(made, probe.test.operators))):
            if probe.exhausted:
                return
            if change.breaks_schema or change.pointer[0] != "body" or isinstance(made.get(change.pointer), Ref):
                continue
            create = apply(made, change)
            if any(create.get(pointer) != made.get(pointer) for pointer in fixed):
                continue
            probe.tidy()
            # If the create fails, that is for its own item to judge.
            played = probe.play(meeting(create), watching=False)
            if not played or not played.needs[create].succeeded:
                continue
            for candidate in probe.inquiry.candidates(played, accepted_before=False):
                if candidate.fault.oracle in (*CRASHES, "response-schema"):
                    stored = replace(candidate, varied=create, base=made, change=change, then=meeting)
                    probe.inquiry.pursue(replace(stored, circumstance="it has been stored"))
                if candidate.fault.oracle in CRASHES and probe.inquiry.knows(probe.operation, candidate.fault):
                    return  # it crashes from now on, whatever is stored
