"""The strategy that looks inside the app. It starts from the requests that have reached new code so far."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from random import Random

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.engine.findings.shrinking import differences
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.fields import apply
from pytest_apifuzz.generate.sweep import sweep
from pytest_apifuzz.guided.actions import resource_of
from pytest_apifuzz.guided.filling import fill_in
from pytest_apifuzz.guided.markers import marked, with_made_up_names
from pytest_apifuzz.guided.progress import Progress
from pytest_apifuzz.guided.query_growth import check_query_growth
from pytest_apifuzz.guided.search import Search
from pytest_apifuzz.guided.states import StateSearch
from pytest_apifuzz.guided.tasks import Rank
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.knowledge.variations import extras, with_extras
from pytest_apifuzz.model.case import Case, Change
from pytest_apifuzz.model.refs import beneath_parents_of, substitute
from pytest_apifuzz.settings import Phase

_CASES = 3
"""For each of the setting `cases`. Few are used where nothing is left to open."""
_CHANGES, _VARIANTS = 200, 12


@dataclass
class Guided:
    """Against the clock it also has a turn before the others, since they may leave no time."""

    is_early: bool = False
    name, has_own_cases = "guided", True
    phase: Phase = "guided"
    share: float = 10

    def __call__(self, probe: Probe) -> None:
        watcher, facts, leads = probe.runner.watcher, probe.memory.facts, probe.memory.leads
        if not watcher.reached or (self.is_early and not probe.settings.time):
            return
        if not probe.settings.time:
            probe.budget = Budget(_CASES * probe.settings.cases, probe.budget.time)
        progress = facts["guided"] = facts.get("guided") or Progress(watcher, probe.memory)
        search, known = probe.shared("search", lambda: Search(probe, progress)), list(leads.branches[probe.operation])
        with watcher.watching(probe.runner.transport, closely=True):
            if not search.looks:
                _start(probe, search)
            search.run(Rank.OPENS_A_BRANCH if self.is_early else Rank.GUESS)
            if not self.is_early:
                _go_further(probe, search, progress, known)
            search.finish()


def _go_further(probe: Probe, search: Search, progress: Progress, known: list[Case]) -> None:
    """`known` are the cases with which other strategies have reached new code."""
    if any(effect.kind == "statement" for look in search.looks[:1] for effect in look.inside.effects):
        check_query_growth(probe)
    for case in known:
        search.look(case)
    search.run()
    # A series of actions costs many requests, and the operations before this one have tried it on shared code.
    tests = (test for look in search.kept for test in look.inside.by_test if progress.is_open(test))
    if not probe.reached or any(not progress.sparing.is_shared(test.at.function) for test in tests):
        StateSearch(probe, search, progress).run()
    _vary(probe, search, known)


def _start(probe: Probe, search: Search) -> None:
    """With what the last run kept, and with requests in which every input can be recognised."""
    base, memory = probe.base, probe.memory
    memory.leads.steps[probe.operation] += memory.recipes.get(probe.operation, [])
    earlier = memory.leads.earlier.get(probe.operation)
    for case in base, *(earlier.cases if earlier else ()):
        search.look(case)
    look = search.look(marked(probe.test.fullest, probe.fixed))
    fill_in(look.case if look and look.played.succeeded else base, probe.fixed, search.glance)
    search.look(with_extras(base, extras(base, memory, probe.prepared)))
    if only_asks(probe.operation):
        search.look(with_made_up_names(base))
    search.run(Rank.OPENS_A_BRANCH)  # These need no new resources, and the time may be short.
    if made := resource_of(base):
        create = beneath_parents_of(made, memory.recipes.get(made.operation, [made])[-1])
        for fill in True, False:
            look = search.look(substitute(base, {made: marked(create, probe.fixed_places(create), fill=fill).copy()}))
            if look:
                return


def _vary(probe: Probe, search: Search, starts: list[Case]) -> None:
    """The code behind a condition has not met the sweep's values yet."""
    dice, done, start = Random(probe.seed), 0, len(search.looks)
    while fresh := [look for look in search.looks[done:] if look.inside.new or look.case in starts]:
        done = len(search.looks)
        for look in reversed(fresh):
            if probe.exhausted or search.is_stuck(start, 2):
                return
            for change in _changes(look.case, probe, dice) if look.played.succeeded else ():
                search.glance(apply(look.case, change))
            search.run()


def _changes(case: Case, probe: Probe, dice: Random) -> list[Change]:
    """Some valid ones. What has opened the way is changed last."""
    usual, fixed = probe.best(case.operation) or case, probe.fixed_places(case)
    opening = {edit.pointer for edit in differences(usual.values, case.values)}
    changes = islice(sweep(case, probe.test.operators), _CHANGES) if opening or case.after else ()
    valid = [one for one in changes if not (one.breaks_schema or one.pointer in fixed or one.pointer[0] == "path")]
    valid.sort(key=lambda one: one.pointer in opening)
    rest = [one for one in valid[_VARIANTS:] if one.pointer not in opening]
    return valid[:_VARIANTS] + dice.sample(rest, min(len(rest), _VARIANTS))
