"""Recording one operation: what its scenarios are expected to get, from several runs of each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_apifuzz.baseline import SMALLEST
from pytest_apifuzz.baseline.comparing import differences
from pytest_apifuzz.baseline.learning import learn
from pytest_apifuzz.baseline.model import RecordedScenario, Recording, inputs_in_document
from pytest_apifuzz.baseline.player import Server
from pytest_apifuzz.baseline.runs import PageSizes, ScenarioRun, inputs_of, outer_lists
from pytest_apifuzz.baseline.sparing import without_findings
from pytest_apifuzz.engine.results import Finding
from pytest_apifuzz.lexicon import Words, fields, lists
from pytest_apifuzz.model.case import leaves
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.spec.model import Operation, base_path

_A_WHILE, _MOST_WAITS = 1.1, 2
_LITTERS = "each check would leave something on the server"


@dataclass(frozen=True)
class Recorded:
    recording: Recording
    unstable: list[str]
    """The names of the scenarios that were left out because their runs disagreed."""
    skipped: Counter[str]
    """How many could not be sent, by the reason."""


def record(
    operation: Operation,
    explored: Iterable[RecordedScenario],
    earlier: Iterable[RecordedScenario],
    findings: Sequence[Finding],
    server: Server,
    settings: Settings,
) -> Recorded:
    """An earlier scenario that still holds is kept as it is, so that a file changes only where the API has."""
    old = _play(server, list(earlier))
    sizes = PageSizes(old)
    kept = {run.scenario.name: run for run in old if run.skipped or _holds(run, sizes, server, settings)}
    spared = filter(None, (without_findings(scenario, findings) for scenario in explored))
    new = [one for one in spared if one.name not in kept or _shows_more(one, kept[one.name].scenario)]
    changed = [run.scenario for run in old if run.scenario.name not in {*kept, *(one.name for one in new)}]
    learnt, unstable = _learn(in_steady_order([*new, *changed]), operation, server, settings, among_others=True)
    # Of some things there can be only one.
    retried, skipped = [run.scenario for run in unstable if not run.skipped], [run for run in unstable if run.skipped]
    again, unstable = _learn(retried, operation, server, settings, among_others=False)
    scenarios = {name: run.scenario for name, run in kept.items()} | {one.name: one for one in (*learnt, *again)}
    path = base_path(server.runner.transport.base)
    recording = Recording(operation.label, in_steady_order(scenarios.values()), inputs_in_document(operation), path)
    left_out = [run for run in (*unstable, *skipped) if run.scenario.name not in scenarios and run.scenario in new]
    names = [run.scenario.name for run in left_out if not run.skipped]
    return Recorded(recording, names, Counter(run.skipped for run in left_out if run.skipped))


def in_steady_order(scenarios: Iterable[RecordedScenario]) -> tuple[RecordedScenario, ...]:
    """Those with the same set-up follow each other, since they can share it."""
    by_name = sorted(scenarios, key=lambda one: (one.name != SMALLEST, one.name))
    setups = list(dict.fromkeys(one.setup_keys for one in by_name))
    return tuple(sorted(by_name, key=lambda one: setups.index(one.setup_keys)))


def _play(
    server: Server, scenarios: Sequence[RecordedScenario], *, among_others: bool = False, pause: float = 0
) -> list[ScenarioRun]:
    with server.player(pause) as player:
        return [player.play(scenario, among_others=among_others) for scenario in scenarios]


def _finds_nothing(run: ScenarioRun) -> bool:
    """It has made items, and a search with a text answers with an empty list or a count of 0."""
    step, last = run.scenario.steps[0], run.exchanges[-1] if run.is_complete else None
    if not last or step.writes or run.scenario.steps[1:] or not (run.most_of_a_kind and last.response.ok):
        return False
    has_text = any(isinstance(value, str) and name not in lists.PAGING for name, value in inputs_of(last))
    answer = last.response.json
    return has_text and ([] in outer_lists(answer) or [leaf for _, leaf in leaves(answer)] == [0])


def _is_as_explored(run: ScenarioRun) -> bool:
    statuses = [one.status for one in run.scenario.all_steps]
    return run.is_complete and [seen.response.status for seen in run.exchanges] == statuses


def _numbers_sent(run: ScenarioRun) -> int:
    return len({value for seen in run.exchanges for _, value in inputs_of(seen) if type(value) in (int, float)})


def _sends_a_rate(run: ScenarioRun) -> bool:
    """With an input such as `refill_per_second`, what a later read shows may depend on the time in between."""
    writes = (seen for one, seen in zip(run.scenario.all_steps, run.exchanges, strict=True) if one.writes)
    names = (name for seen in writes for name, value in inputs_of(seen) if value and type(value) in (int, float))
    return not run.scenario.steps[-1].writes and any(not fields.SPANS_OF_TIME.isdisjoint(name) for name in names)


def _holds(run: ScenarioRun, sizes: PageSizes, server: Server, settings: Settings) -> bool:
    return run.is_complete and not differences(run, sizes, settings, is_shared=server.is_shared)


def _shows_more(new: RecordedScenario, old: RecordedScenario) -> bool:
    """It has another step or input, or a bug has come or gone."""

    def ignored(scenario: RecordedScenario) -> list[object]:
        return [(one.answer.get("ignore"), one.answer.get("mistyped")) for one in scenario.steps]

    def names(scenario: RecordedScenario) -> set[object]:
        inputs = {(one.operation, name) for one in scenario.steps for name in one.input_names}
        return {*inputs, *(one.operation for one in scenario.all_steps)}

    return not names(new) <= names(old) or (ignored(new) != ignored(old) and len(new.steps) == len(old.steps))


def _learn(
    scenarios: Sequence[RecordedScenario],
    operation: Operation,
    server: Server,
    settings: Settings,
    *,
    among_others: bool,
) -> tuple[list[RecordedScenario], list[ScenarioRun]]:
    """The stable ones with their answers, and a run of each other. The second round has another order and more data."""
    first = [run.skip(_LITTERS) if run.litters else run for run in _play(server, scenarios)]
    scenarios = [run.scenario for run in first if not run.skipped]
    rounds = [
        [run for run in first if not run.skipped],
        _play(server, scenarios[::-1], among_others=among_others)[::-1],
        # A search may be served by an index that lags. What it shows only later must not be expected to be missing.
        _play(server, scenarios, pause=server.settle(settings) * any(map(_finds_nothing, first))),
    ]
    sizes, varying, learnt = PageSizes(run for runs in rounds for run in runs), set[Words](), []
    agreeing = [runs for runs in zip(*rounds, strict=True) if all(map(_is_as_explored, runs))]

    def expected(runs: Sequence[ScenarioRun]) -> RecordedScenario:
        return learn(runs, sizes, server.runner.redactor, settings.volatile_headers, operation.description, varying)

    # A number that differs in one scenario has only happened to agree in the others.
    timed = sorted((runs for runs in agreeing if _sends_a_rate(runs[0])), key=lambda runs: -_numbers_sent(runs[0]))
    later = [(runs[0], *_play(server, [runs[0].scenario], pause=_A_WHILE)) for runs in timed[:_MOST_WAITS]]
    for runs in (*agreeing, *(runs for runs in later if _is_as_explored(runs[-1]))):
        expected(runs)
    for runs in agreeing:
        scenario = expected(runs)
        if all(_holds(replace(run, scenario=scenario), sizes, server, settings) for run in runs):
            learnt.append(scenario)
    # What agreed three times by chance may not do so a fourth time, in the very way that a check goes about it.
    trials = _play(server, learnt)
    sizes = PageSizes(trials)
    stable = {run.scenario.name: run.scenario for run in trials if _holds(run, sizes, server, settings)}
    return [*stable.values()], [run for run in first if run.scenario.name not in stable]
