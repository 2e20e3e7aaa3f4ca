"""The strategy that makes one change at a time: each valid boundary, and each mutation operator on each field."""

from __future__ import annotations

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.fields import apply
from pytest_apifuzz.generate.sweep import sweep
from pytest_apifuzz.knowledge.rules import allowed_values
from pytest_apifuzz.lexicon.sentences import STATES_RULE
from pytest_apifuzz.oracles.outages import crashed
from pytest_apifuzz.search.varying import send_variant
from pytest_apifuzz.settings import Phase


class Sweep:
    name = "sweep"
    phase: Phase = "sweep"
    share, divides = 7, True

    def __call__(self, probe: Probe) -> None:
        rejected_fields, crash_hints = probe.memory.rejected_fields, probe.memory.crash_hints
        repairs = probe.memory.repairs
        changes = iter(sweep(probe.base, probe.test.operators))
        # Only against the clock: otherwise an operation's sweep must not depend on those before it.
        learns = bool(probe.settings.time)
        planned = probe.shared("changes", lambda: crash_hints.first(changes) if learns else changes)
        told = allowed_values(probe.base, repairs.rules.get(probe.operation, {}))
        while not probe.exhausted and (change := next(told, None) or next(planned, None)):
            if learns and rejected_fields.spoils(probe.operation, change.pointer):
                continue
            if (played := send_variant(probe, apply(probe.base, change), change)) and probe.reached:
                rejected_fields.note(probe.base, change, played.response.status)
                if crashed(played.response, probe.operation, played.exchange.request):
                    crash_hints.note(change)
                is_unexpected = not (change.breaks_schema or played.succeeded)
                if is_unexpected and STATES_RULE.search(played.response.text[:2000]) and repairs.note_rules(played):
                    told = allowed_values(probe.base, repairs.rules[probe.operation])
