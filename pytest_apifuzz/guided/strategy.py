"""The strategy that looks inside the app. It starts from the requests that have reached new code so far."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from random import Random

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.engine.findings.shrinking import differences
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.fields import apply
from pytest_apifuzz.generate.sweep import sweep
from pytest_apifuzz.guided.actions import resource_of
from pytest_apifuzz.guided.markers import marked
from pytest_apifuzz.guided.query_growth import check_query_growth
from pytest_apifuzz.guided.search import Progress, Search
from pytest_apifuzz.guided.states import StateSearch
from pytest_apifuzz.knowledge.variations import extras, with_extras
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import beneath_parents_of, substitute
from pytest_apifuzz.settings import Phase

_CASES = 4
"""For each of the setting `cases`. Few are used where nothing is left to open."""
_CHANGES, _VARIANTS = 200, 12


class Guided:
    name = "guided"
    phase: Phase = "guided"
    share, has_own_cases = 8, True

    def __call__(self, probe: Probe) -> None:
        watcher, facts, leads = probe.runner.watcher, probe.memory.facts, probe.memory.leads
        if not watcher.reached:
            return
        if not probe.settings.time:
            probe.budget = Budget(_CASES * probe.settings.cases, probe.budget.time)
        progress = facts["guided"] = facts.get("guided") or Progress(probe)
        search, known = Search(probe, progress), list(leads.branches[probe.operation])
        leads.steps[probe.operation] += probe.memory.recipes.get(probe.operation, [])
        with watcher.watching(probe.runner.transport, closely=True):
            first = search.look(probe.base)
            if first and any(effect.kind == "statement" for effect in first.inside.effects):
                check_query_growth(probe)
            for case in _starts(probe):
                search.look(case)
            search.run()
            for case in known:
                search.look(case)
            search.run()
            if any(progress.is_open(test) for look in search.kept for test in look.inside.by_test):
                StateSearch(probe, search, progress).run()
            _vary(probe, search, known)


def _starts(probe: Probe) -> Iterator[Case]:
    """What the last run kept, and requests in which every input can be recognised."""
    base, earlier = probe.base, probe.memory.leads.earlier.get(probe.operation)
    yield from earlier.cases if earlier else ()
    full = with_extras(probe.test.fullest, extras(probe.test.fullest, probe.memory, probe.prepared))
    yield marked(full, probe.fixed, fill=True)
    yield marked(base, probe.fixed, fill=False)
    if made := resource_of(base):
        create = beneath_parents_of(made, probe.memory.recipes.get(made.operation, [made])[-1])
        for fill in True, False:
            yield substitute(base, {made: marked(create, probe.fixed_places(create), fill=fill).copy()})


def _vary(probe: Probe, search: Search, starts: list[Case]) -> None:
    """The code behind a condition has not met the sweep's values yet. What has opened the way is left as it is."""
    dice, done = Random(probe.seed), 0
    while not probe.exhausted:
        fresh = [look for look in search.looks[done:] if look.inside.new or look.case in starts]
        fresh, done = [look for look in fresh if look.played.succeeded], len(search.looks)
        if not fresh:
            return
        for look in reversed(fresh):
            usual = probe.best(look.case.operation) or look.case
            kept = {edit.pointer for edit in differences(usual.values, look.case.values)}
            changes = islice(sweep(look.case, probe.test.operators), _CHANGES) if kept or look.case.after else ()
            valid = [one for one in changes if not (one.breaks_schema or one.pointer in probe.fixed_places(look.case))]
            valid = [one for one in valid if one.pointer[0] != "path"]
            valid.sort(key=lambda one: one.pointer in kept)
            likeliest, rest = valid[:_VARIANTS], [one for one in valid[_VARIANTS:] if one.pointer not in kept]
            for change in likeliest + dice.sample(rest, min(len(rest), _VARIANTS)):
                search.look(apply(look.case, change))
            search.run()
