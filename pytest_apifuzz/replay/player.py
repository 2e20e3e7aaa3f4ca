"""Replaying a file: send it, compare the answers with the recording, and give the verdict."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import masking, native, raw
from pytest_apifuzz.formats.network_log import NetworkLog
from pytest_apifuzz.oracles.model import Oracle
from pytest_apifuzz.replay import files
from pytest_apifuzz.replay.cleanup import Creations
from pytest_apifuzz.replay.drift import Drift, Rebound, compare, rebound_values
from pytest_apifuzz.replay.rebind import REMEMBERED
from pytest_apifuzz.replay.routes import below, path_of
from pytest_apifuzz.replay.settling import after_settling
from pytest_apifuzz.replay.supplies import UnknownVariable, declared, fitted_to, with_cookie_jar
from pytest_apifuzz.replay.verdicts import Verdict, judge
from pytest_apifuzz.scenario.computed import names_needed
from pytest_apifuzz.scenario.model import Claim, Exchange, Execution, Scenario, Step
from pytest_apifuzz.scenario.runner import Observer, Runner
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.wire.messages import Response

Expectation = Literal["fixed", "reproduces", "match"]

_KEPT = 1000
"""Of a longer replay, only the last exchanges and the first drifts stay in memory."""
_GRAVITY = ("fixed", "inconclusive", "reproduces")


class ReplayedStep(NamedTuple):
    """One request of a replay, as soon as it is answered."""

    scenario: Scenario
    exchanges: Sequence[Exchange]
    """Those of the scenario so far; the last is this request's."""
    drift: Drift
    rebound: Rebound


@dataclass
class ReplayResult:
    """What the `apifuzz_replay` fixture gives."""

    verdict: Verdict = "fixed"
    reason: str = ""
    claim: Claim | None = None
    exchanges: list[Exchange] = field(default_factory=list)
    drift: list[Drift] = field(default_factory=list)
    """One for each request whose answer does not match the recording."""
    requests: int = 0
    drifted: int = 0
    stopped: str | None = None
    """Why some requests were not sent."""
    failure: str | None = None
    """What to fail the test with, if the expectation is not met."""
    notes: list[str] = field(default_factory=list)
    network_log: Path | None = None

    @property
    def responses(self) -> list[Response]:
        return [exchange.response for exchange in self.exchanges]


def play(
    path: Path,
    runner_for: Callable[[str | None], Runner],
    *,
    settings: Settings,
    api: Api | None = None,
    values: Mapping[str, Any] = {},
    expect: Expectation | None = "fixed",
    oracles: Sequence[Oracle] = (),
    watch: Callable[[ReplayedStep], None] = lambda played: None,
) -> ReplayResult:
    """`runner_for` is given the recorded base, and decides where the requests go."""
    result, kind = ReplayResult(), files.format_of(path)
    scenarios = files.read(path, settings, api)
    if kind == "har":
        chosen, note = files.one_origin(list(scenarios), settings)
        scenarios, result.notes = iter([chosen]), [note] if note else []
    first = next(scenarios, None)
    if first is None:
        raise UsageError(f"{path} holds no request{' of the chosen origins' if settings.origin else ''}")
    if expect == "match" and kind != "trace" and not any(step.recorded for step in first.steps):
        raise UsageError(f'{path} has no recorded response, so expect="match" has nothing to compare with')
    values = _all_values(settings, values, first.claim)
    if kind == "har":
        first = _supplied(first, path, values)
    try:
        first = first if kind == "trace" else declared(first, values)
    except UnknownVariable as error:
        line = f", line {native.line_of_step(path.read_bytes(), error.step)}" if kind == "yaml" else ""
        raise UsageError(f"{path}{line}: {error}") from None
    runner = runner_for(first.base)
    masking.learn_secret_values(runner.redactor, values if first.generated else {**first.variables, **values})
    if kind == "har" and not first.generated:
        _check_origin(first, path, runner.transport.base, settings)
    if kind == "har" and not first.generated and not settings.verbatim:
        runner.credentials = {
            **runner.credentials,
            "user": with_cookie_jar(runner.credentials["user"], runner.redactor),
        }

    tries = first.claim.tries if first.claim else 1
    cleans = settings.clean_up or tries > 1 or (kind == "trace" and api is not None and not settings.verbatim)
    created = Creations(runner, api)
    with _noting_leftovers(created, result.notes, cleans=cleans), ExitStack() as stack:
        log = NetworkLog(path, settings, runner.redactor, lambda why: result.notes.append(f"No network log: {why}."))
        observers: list[Observer] = [created, stack.enter_context(closing(log))]
        for observer in observers:
            runner.observers.append(observer)
            stack.callback(runner.observers.remove, observer)
        if cleans:
            stack.callback(created.delete_all)
        session = _Session(runner, settings, api, values, kind, oracles, watch, result)
        for scenario in chain([first], scenarios):
            if not session.play(below(runner.transport.base, scenario)):
                break
            created.limit(deleting=cleans)
        for _ in range(1, tries):
            if result.verdict == "fixed":
                created.delete_all()
                session.try_again(below(runner.transport.base, first))
    result.exchanges, result.network_log = list(session.latest), log.path if log.is_whole else None
    result.reason = runner.redactor.text(result.reason)
    result.failure = (failure := _failure(result, expect)) and runner.redactor.text(failure)
    return result


@contextmanager
def _noting_leftovers(created: Creations, notes: list[str], *, cleans: bool) -> Iterator[None]:
    """An interrupted replay gives no result, so there the note goes with the interruption."""
    note: Callable[[str], None] = notes.append
    try:
        yield
    except KeyboardInterrupt as interruption:
        note = interruption.add_note
        raise
    finally:
        if created.left:
            advice = "they could not be deleted" if cleans else "the clean-up option deletes them"
            note(f"The replay left {created.left} resource(s) that it created; {advice}.")


def _all_values(settings: Settings, given: Mapping[str, Any], claim: Claim | None) -> dict[str, Any]:
    # The file does not say which operation a set-up step is, so any operation's value will do for it.
    others = {name: value for table in settings.operations.values() for name, value in table.values.items()}
    own = settings.operations.get(claim.operation) if claim else None
    return {**others, **settings.values, **given, **(own.values if own else {}), **settings.pinned}


def _supplied(capture: Scenario, path: Path, values: Mapping[str, Any]) -> Scenario:
    """With configured values in place of what was redacted. Raises `UsageError` if one is lacking."""
    named = masking.markers_as_variables(capture)
    for number, (step, filled) in enumerate(zip(capture.steps, named.steps, strict=True), 1):
        if step.body == masking.WITHHELD_BODY:
            remedy = "the captured-bodies option sends it as captured"
        elif lacking := sorted(names_needed(filled) - names_needed(step) - values.keys()):
            remedy = (
                f"configure a value for {lacking[0]!r}, or send it as captured with the captured-credentials option"
            )
        else:
            continue
        raise UsageError(
            f"{path}, request {number} ({step.method} {path_of(step)}): "
            f"its {masking.masked_place(step)} is redacted, so nothing was sent; {remedy}"
        )
    return named


def _check_origin(scenario: Scenario, path: Path, base: str, settings: Settings) -> None:
    if settings.captured_credentials and not settings.any_origin and raw.split_url(base)[0] != scenario.base:
        raise UsageError(
            f"{path}: its credentials were captured for {scenario.base}; "
            f"to send them to {raw.split_url(base)[0]}, add the any-origin option"
        )


@dataclass
class _Session:
    """Plays a file's scenarios one after another, and hands each the variables of those before it."""

    runner: Runner
    settings: Settings
    api: Api | None
    values: Mapping[str, Any]
    kind: files.Format
    oracles: Sequence[Oracle]
    watch: Callable[[ReplayedStep], None]
    result: ReplayResult

    def __post_init__(self) -> None:
        self.latest: deque[Exchange] = deque(maxlen=_KEPT)
        self._carried: OrderedDict[str, Any] = OrderedDict()
        self._rebound: deque[tuple[str, str | None]] = deque(maxlen=_KEPT)

    def play(self, scenario: Scenario) -> bool:
        """Whether there is any point in going on. A trace goes on after a request that cannot be sent."""
        while True:
            execution = self._run(scenario)
            if any(exchange.response.failure == "unreachable" for exchange in execution.exchanges):
                return False
            rest = scenario.steps[len(execution.exchanges) + 1 :]
            if self.kind != "trace" or not rest:
                return True
            scenario = Scenario(rest, base=scenario.base)

    def try_again(self, scenario: Scenario) -> None:
        """For a bug that does not show each time. Only the last try is kept."""
        self.latest.clear()
        self._carried.clear()
        self.result.drift, self.result.drifted = [], 0
        self._run(scenario)

    def _run(self, scenario: Scenario) -> Execution:
        result = self.result
        needed = {name for step in scenario.steps for name in names_needed(step)} & self._carried.keys()
        scenario = replace(scenario, variables={**{name: self._carried[name] for name in needed}, **scenario.variables})
        fitted = fitted_to(scenario, self.runner.credentials)
        execution = self.runner.run(fitted, values=self.values, watch=partial(self._answered, scenario))
        for name, value in execution.variables.items():
            self._carried[name] = value
            self._carried.move_to_end(name)
        while len(self._carried) > 4 * REMEMBERED:
            self._carried.popitem(last=False)
        verdict, reason = judge(scenario, execution, self.api, self.runner.credentials, self.oracles)
        if verdict == "reproduces" and (settled := after_settling(self.runner, fitted, execution, self.settings)):
            self.latest[-1] = settled.exchanges[-1]
            verdict, reason = judge(scenario, settled, self.api, self.runner.credentials, self.oracles)
        if not result.reason or _GRAVITY.index(verdict) > _GRAVITY.index(result.verdict):
            result.verdict, result.reason, result.claim = verdict, reason, scenario.claim
        result.stopped = result.stopped or (execution.stopped and self.runner.redactor.text(execution.stopped))
        return execution

    def _answered(self, scenario: Scenario, so_far: Execution) -> None:
        step, exchange = scenario.steps[len(so_far.exchanges) - 1], so_far.exchanges[-1]
        pairs = rebound_values(replace(scenario, steps=(step,)), Execution((exchange,), so_far.variables))
        rebound = frozenset(self._rebound)
        self._rebound.extend(pair for pair in pairs if pair not in rebound)
        rebound = rebound.union(pairs)
        self.watch(ReplayedStep(scenario, so_far.exchanges, self._compare(step, exchange, rebound), rebound))

    def _compare(self, step: Step, exchange: Exchange, rebound: Rebound) -> Drift:
        redactor, result = self.runner.redactor, self.result
        masker = masking.Masker()
        request = masker.request(redactor.request(exchange.request))
        recorded, live = step.recorded and redactor.response(step.recorded), redactor.response(exchange.response)
        if self.kind == "har":
            recorded, live = recorded and masker.response(recorded), masker.response(live)
        drift = compare(f"{request.method} {request.target}", recorded, live, self.settings, rebound)
        self.latest.append(exchange)
        result.requests += 1
        if drift.verdict != "match":
            result.drifted += 1
            result.drift += [drift][: _KEPT - len(result.drift)]
        return drift


def _failure(result: ReplayResult, expect: Expectation | None) -> str | None:
    lines = list(_complaints(result, expect))
    if lines and result.network_log:
        lines.append(f"Network log: {result.network_log}")
    return "\n".join(lines) or None


def _complaints(result: ReplayResult, expect: Expectation | None) -> Iterator[str]:
    claim = result.claim
    where = ", ".join(filter(None, (claim.oracle, claim.operation))) if claim else ""
    bug = f" ({': '.join(filter(None, (where, claim.summary)))})" if claim else ""
    if expect == "match" and (result.drifted or result.stopped):
        if result.verdict == "inconclusive":
            yield f"inconclusive: {result.reason}"
        if result.drifted:
            yield f"{result.drifted} of {result.requests} responses drift from the recording:"
        yield from (line for drift in result.drift[:20] for line in drift.lines())
    elif expect is not None and result.verdict == "inconclusive":
        yield f"inconclusive: {result.reason}"
    elif expect == "fixed" and result.verdict == "reproduces":
        yield f"the bug is still there{bug}: {result.reason}"
    elif expect == "reproduces" and result.verdict == "fixed":
        yield f"the bug no longer reproduces{bug}: {result.reason}"
