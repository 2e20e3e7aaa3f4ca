"""`apifuzz replay`: send stored or typed requests, and show how the answers differ from the recorded ones."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from pytest_apifuzz.cli.options import CONNECTION, load_document, path_argument, with_settings
from pytest_apifuzz.cli.showing import say, show, tell
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats.raw import step_from
from pytest_apifuzz.manual.bulk import MOST_CALLS, Bulk
from pytest_apifuzz.manual.catalog import Catalog
from pytest_apifuzz.manual.draft import DEFAULT_TIMEOUT, Draft, shown_target
from pytest_apifuzz.manual.history import LISTED
from pytest_apifuzz.manual.permissions import HARMLESS_METHODS, WARNING, Consent, needs_confirmation
from pytest_apifuzz.manual.sender import ManualSender
from pytest_apifuzz.manual.variables import checked_name, parse_save
from pytest_apifuzz.replay import files
from pytest_apifuzz.replay.player import ReplayedStep, play
from pytest_apifuzz.report.writers import prepare_folder
from pytest_apifuzz.scenario.guards import selection_guard
from pytest_apifuzz.scenario.model import Exchange, Scenario
from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.wire.targets import base_url, open_transport

_EXIT_CODES = {"match": 0, "drift": 1, "transport-error": 2, "skipped": 2}
_SETTINGS = (
    *("spec", "overlay", *CONNECTION, "exclude", "read_only", "out", "verbatim", "origin", "escapes", "clean_up"),
    *("ignore_drift", "volatile_headers", "captured_credentials", "captured_bodies", "any_origin", "settle"),
)


@click.command()
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=path_argument)
@click.option("--yes", "-y", is_flag=True, help="Send methods other than GET, HEAD and OPTIONS without asking.")
@click.option("--list", "listing", is_flag=True, help="Send nothing: list the routes and their numbered requests.")
@click.option("--route", metavar='"METHOD /path"', help=f"Replay up to {MOST_CALLS} captured calls of this route.")
@click.option("--request", "number", type=int, metavar="N", help="Replay this request; with edits, default the last.")
@click.option("--method", metavar="METHOD", help="Edit: the method.")
@click.option("--to", metavar="URL", help="Edit: the whole URL.")
@click.option("--set-header", metavar='"NAME: VALUE"', multiple=True, help="Edit: set a header; repeatable.")
@click.option("--drop-header", metavar="NAME", multiple=True, help="Edit: leave a header out; repeatable.")
@click.option("--body", metavar="TEXT", help="Edit: the body.")
@click.option("--body-file", type=click.File("rb"), metavar="FILE", help="Edit: the body, sent byte for byte.")
@click.option("--save", metavar="NAME=SOURCE", multiple=True, help="Keep $.json.path, header:NAME or regex:PATTERN.")
@click.option("--var", metavar="NAME=VALUE", multiple=True, help="A value for {{ NAME }}; repeatable.")
@click.option(
    "--timeout", type=click.FloatRange(1, 120), default=DEFAULT_TIMEOUT, metavar="SECONDS", help="Default 30."
)
@with_settings(*_SETTINGS)
def command(
    settings: Settings,
    paths: Sequence[Path],
    yes: bool,
    listing: bool,
    route: str | None,
    number: int | None,
    var: Sequence[str],
    timeout: float,
    **edits: Any,
) -> None:
    """Replay files and show the drift.

    A FILE is a replay file, a RESTler log or folder, a trace or a HAR capture. With --request or an edit, one request
    is sent and its answer shown; with --to, no file is needed.

    Exit status: 0 all match, 1 drift, 2 transport error or refusal.
    """
    edits = {name: value for name, value in edits.items() if value not in (None, ())}
    if not paths and "to" not in edits:
        raise click.UsageError("name a FILE to replay, or a URL with --to")
    if route and (edits or number is not None):
        raise click.UsageError("--route replays calls as they are; it does not go with --request or edits")
    api = load_document(settings) if settings.spec else None
    if listing:
        return _list(Catalog(settings, api, paths))
    values = dict(_pairs(var, "--var", "="))
    # Pinned, so that the command line wins over every other source of values.
    manual = ManualSender(
        settings.model_copy(update={"timeout": timeout, "pinned": {**settings.pinned, **values}}), api
    )
    if route:
        verdicts = _replay_route(manual, Catalog(settings, api, paths), route, values, yes)
    elif edits or number is not None:
        draft = Draft()
        if paths:
            catalog = Catalog(settings, api, paths)
            call = catalog.call(len(catalog.calls) if number is None else number)
            draft = manual.open(call, credentials=settings.captured_credentials, bodies=settings.captured_bodies)
        draft = _edited(draft if timeout == DEFAULT_TIMEOUT else replace(draft, timeout=timeout), edits)
        request = manual.preview(draft, values)
        _confirm([f"{request.method} {request.url}"] if needs_confirmation(draft) else [], yes)
        outcome = manual.send(draft, Consent(True, settings.any_origin, captured_host="to" in edits), values)
        show(outcome)
        verdicts = [outcome.drift.verdict]
    else:
        verdicts = _replay_files(manual, paths, manual.values(values), yes)
    sys.exit(max(_EXIT_CODES[verdict] for verdict in verdicts))


def _pairs(entries: Iterable[str], option: str, separator: str) -> list[tuple[str, str]]:
    parts = [entry.partition(separator) for entry in entries]
    if not all(name and found for name, found, _ in parts):
        raise click.UsageError(f"{option} takes NAME{separator}VALUE")
    return [(name.strip(), value) for name, _, value in parts]


def _edited(draft: Draft, edits: Mapping[str, Any]) -> Draft:
    for name in edits.get("drop_header", ()):
        draft = draft.with_header(name, None)
    for name, value in _pairs(edits.get("set_header", ()), "--set-header", ":"):
        draft = draft.with_header(name, value.strip())
    saves = {checked_name(name): parse_save(source) for name, source in _pairs(edits.get("save", ()), "--save", "=")}
    body = edits["body_file"].read() if "body_file" in edits else edits.get("body", draft.body)
    return replace(
        draft, method=edits.get("method", draft.method), url=edits.get("to", draft.url), body=body, saves=saves
    )


def _confirm(writes: Sequence[str], yes: bool) -> None:
    tell(WARNING)
    if writes and not yes:
        try:
            tell(f"About to send {', '.join(writes)}.")
            click.confirm("Go ahead?", abort=True, err=True)
        except click.Abort:
            raise UsageError("nothing was sent; confirm at the prompt, or pass --yes") from None


def _list(catalog: Catalog) -> None:
    for route, calls in catalog.routes.items():
        say(f"{route}  ({len(calls)})")
        for call in calls:
            finding = f"  {call.finding.oracle}" if call.finding else ""
            say(f"  {call.number:>5}  {call.status or '-':>3}  {shown_target(call)[:100]}  {call.file.name}{finding}")


def _replay_route(
    manual: ManualSender, catalog: Catalog, route: str, values: Mapping[str, Any], yes: bool
) -> list[str]:
    captured, settings = catalog.route(route), manual.settings
    calls = captured[:MOST_CALLS]
    if len(captured) > len(calls):
        tell(f"The route has {len(captured)} calls; replaying the first {MOST_CALLS}.")
    writes = any(needs_confirmation(manual.open(call)) for call in calls)
    set_up = sum(len(call.scenario.steps) - 1 for call in calls)
    _confirm([f"{len(calls)} calls of {route}" + f" and {set_up} set-up step(s)" * bool(set_up)] if writes else [], yes)
    opt_ins = {"credentials": settings.captured_credentials, "bodies": settings.captured_bodies}
    bulk, file = Bulk(manual, calls, Consent(True, settings.any_origin), values=values, **opt_ins), None
    for done, row in enumerate(bulk, 1):
        if row.call.file != file:
            say(str(file := row.call.file))
        live = (row.outcome.response.status or "no answer") if row.outcome else "-"
        totals = ", ".join(f"{count} {verdict}" for verdict, count in bulk.labels.items())
        statuses = f"{row.call.status or '-'} -> {live}"
        say(f"  {done:>3}/{len(calls)}  {row.label:<7}  {statuses:<10}  {shown_target(row.call)[:80]}  [{totals}]")
        say(*row.outcome.drift.lines(3)[1:] if row.outcome else [f"         {row.reason}"])
        tell(*row.outcome.warnings if row.outcome else ())
    # A run in which some calls were skipped has still compared the others.
    return [verdict for verdict in bulk.totals if verdict != "skipped"] or ["skipped"]


def _replay_files(manual: ManualSender, paths: Sequence[Path], values: Mapping[str, Any], yes: bool) -> list[str]:
    found = [file for path in paths for file in files.find(path)]
    if not found:
        raise UsageError(f"there is no stored bug in {', '.join(map(str, paths))}")
    writers = [file for file in found if _writes(file, manual.settings)]
    _confirm([f"the requests of {file}" for file in writers], yes)
    with suppress(UsageError, OSError):  # The replay then says that it has no network log.
        prepare_folder(manual.settings.out)
    return [verdict for file in found for verdict in _replay_file(manual, file, values)]


def _writes(file: Path, settings: Settings) -> bool:
    """Reading also shows a mistake in any file before the first is sent. A trace is good up to its bad line."""
    steps = (step for scenario in files.recorded(file, settings) for step in scenario.steps)
    try:
        return any(step.method not in HARMLESS_METHODS for step in steps)
    except UsageError:
        if files.format_of(file) != "trace":
            raise
        return False


def _replay_file(manual: ManualSender, file: Path, values: Mapping[str, Any]) -> set[str]:
    settings, verdicts = manual.settings, set[str]()
    runners: list[Runner] = []
    # Of a long capture, the history could list no more than the end.
    latest: deque[ReplayedStep] = deque(maxlen=LISTED)

    def runner_for(recorded: str | None) -> Runner:
        target = None if settings.app else base_url(settings, manual.api, recorded, option="--url")
        transport = stack.enter_context(closing(open_transport(target, settings, manual.api, recorded)))
        guards = [selection_guard(settings, manual.api)]
        runners.append(Runner(transport, manual.credentials, settings, manual.redactor, guards=guards))
        say(f"{file} -> {transport.base}")
        return runners[0]

    def watch(played: ReplayedStep) -> None:
        say(*(f"  {line}" for line in played.drift.lines()))
        verdicts.add(played.drift.verdict)
        latest.append(played)

    with ExitStack() as stack:
        result = play(file, runner_for, settings=settings, api=manual.api, values=values, expect=None, watch=watch)
    unmasked, warnings = settings.captured_credentials, dict[str, None]()
    for played in latest:
        scenario, exchanges = _standing_alone(played, file)
        scenario = replace(scenario, came_from=file.name)
        outcome = manual.keep(scenario, exchanges, runners[0].transport.name, played.rebound, unmasked=unmasked)
        warnings |= dict.fromkeys(outcome.warnings)
    say(f"  {result.requests - result.drifted} of {result.requests} match")
    if result.claim:
        say(f"  {result.claim.oracle}: {result.verdict}: {result.reason}")
    if result.stopped:
        say(f"  stopped: {result.stopped}")
        verdicts.add("drift" if result.drifted else "skipped")
    tell(*result.notes, *warnings, *([f"Network log: {result.network_log}"] if result.network_log else ()))
    return verdicts


def _standing_alone(played: ReplayedStep, file: Path) -> tuple[Scenario, Sequence[Exchange]]:
    """What the history needs to export this request as a test."""
    if files.is_story(files.format_of(file)):
        return files.up_to(played.scenario, len(played.exchanges)), played.exchanges
    step, exchange = played.scenario.steps[len(played.exchanges) - 1], played.exchanges[-1]
    return Scenario((step_from(exchange.request, identity=step.identity, recorded=step.recorded),)), [exchange]
