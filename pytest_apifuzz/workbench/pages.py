"""Everything that is reached by GET. None of it sends or changes anything."""

from __future__ import annotations

import mimetypes
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from flask import Blueprint, Response, abort, render_template, request
from flask.typing import ResponseReturnValue
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.manual.bulk import MOST_CALLS
from pytest_apifuzz.manual.catalog import Call
from pytest_apifuzz.manual.draft import Draft
from pytest_apifuzz.manual.history import LISTED
from pytest_apifuzz.manual.outcome import SendResult
from pytest_apifuzz.manual.permissions import HARMLESS_METHODS, needs_confirmation, unnamed_host
from pytest_apifuzz.settings import ORACLES
from pytest_apifuzz.wire.messages import Request
from pytest_apifuzz.wire.messages import Response as Answer
from pytest_apifuzz.workbench.forms import EditForm
from pytest_apifuzz.workbench.state import bench

blueprint = Blueprint("pages", __name__)
_MOST_ROUTES = 300


@blueprint.get("/")
def catalog() -> str:
    """A route or a file is named by the number of one of its calls, because its label may be any text."""
    query, number = request.args.get("q", ""), request.args.get("route", type=int)
    routes, file = bench.search(query), request.args.get("file", type=int)
    of_file = next((set(calls) for calls in list(bench.catalog.files.values()) if calls[0].number == file), None)
    if of_file:
        routes = {label: own for label, calls in routes.items() if (own := [c for c in calls if c in of_file])}
    route = next((call.route for call in bench.catalog.calls if call.number == number), None)
    findings = _by_cause(call for calls in routes.values() for call in calls)
    if route not in routes:
        route = None
    ranked = sorted(routes, key=lambda label: label.split(" ", 1)[::-1])
    if route is None and not findings and ranked:
        route = ranked[0]
    matching = routes[route] if route else findings
    start = min(max(request.args.get("start", 0, type=int), 0), len(matching))
    calls = matching[start : start + MOST_CALLS]
    # Calls with the same base and methods take the same consent.
    kinds = {(call.scenario.base, *(step.method for step in call.scenario.steps)): call for call in calls}
    drafts = [bench.manual.open(call) for call in kinds.values()]
    return render_template(
        "catalog.html",
        query=query,
        file=file if of_file else None,
        run=bench.latest_run(route, calls),
        routes={label: routes[label] for label in ranked[:_MOST_ROUTES]},
        route_count=len(routes),
        call_count=sum(map(len, routes.values())),
        findings=findings,
        route=route,
        causes=Counter(call.cause for call in findings),
        matching=matching,
        start=start,
        page_size=MOST_CALLS,
        calls=calls,
        writes=any(map(needs_confirmation, drafts)),
        hosts=_unnamed_hosts(drafts),
        bases=sorted({bench.manual.settings.app or draft.source.base for draft in drafts if draft.source}),
    )


def _by_cause(calls: Iterable[Call]) -> list[Call]:
    """Those with a finding: the gravest cause first, and then the most widespread."""
    causes: dict[tuple[str, str], list[Call]] = {}
    for call in calls:
        if call.cause:
            causes.setdefault(call.cause, []).append(call)
    ranked = sorted(causes, key=lambda cause: ((*ORACLES, cause[0]).index(cause[0]), -len(causes[cause])))
    return [call for cause in ranked for call in causes[cause]]


@blueprint.get("/progress")
def progress() -> dict[str, Any]:
    """Of a bulk run, for a page that was loaded again. It waits for the call in flight."""
    if (number := request.args.get("run", type=int)) is None:
        return {}
    run = bench.runs[number]
    run.wait()
    return {**run.progress(), "calls": list(run.calls), "rows": {call: bench.rows.get(call) for call in run.calls}}


@blueprint.get("/requests/new")
@blueprint.get("/requests/<int:number>")
def editor(number: int | None = None) -> str:
    draft = EditForm(call=number).opened()
    earlier = draft.source.scenario.steps[:-1] if draft.source else ()
    return render_template(
        "editor.html",
        source=draft.source,
        earlier=earlier,
        hosts=_unnamed_hosts([draft]),
        state={
            "call": number,
            "draft": written(draft),
            "harmless": [] if any(step.method not in HARMLESS_METHODS for step in earlier) else HARMLESS_METHODS,
        },
    )


def written(draft: Draft) -> dict[str, Any]:
    """As JSON, because HTML would change some characters of a fuzzed request."""
    fields = {name: getattr(draft, name) for name in ("method", "url", "headers", "body", "timeout", "senders")}
    return fields | {"captured_url": draft.source.unedited.url if draft.source else draft.url}


@blueprint.get("/draft")
def kept_draft() -> dict[str, Any]:
    return bench.drafts.get(request.args.get("key", ""), {})


@blueprint.get("/sent")
def sent() -> str:
    """The result of a send, for a page that was loaded again. It waits for one that is in flight."""
    sending = bench.sending(request.args.get("ticket", ""))
    with sending.turn, suppress(UsageError):  # It is no longer among the recent ones.
        return result(sending.result) if sending.result else ""
    with suppress(UsageError):
        return past_result(sending.history_id) if sending.history_id else ""
    return ""


def result(number: int) -> str:
    return render_template("result.html", outcome=bench.results[number].outcome, kept="results", number=number)


def _unnamed_hosts(drafts: Iterable[Draft]) -> list[str]:
    return sorted({host for draft in drafts if (host := unnamed_host(draft, bench.target))})


@blueprint.get("/variables")
def variables() -> str:
    return render_template("variables.html", variables=bench.manual.shown_variables())


@blueprint.get("/history")
def history() -> str:
    query, kind = request.args.get("q", ""), request.args.get("sent", "")
    start = max(request.args.get("start", 0, type=int), 0)
    entries, count = bench.manual.history.search(query, start, {"singly": False, "bulk": True}.get(kind))
    page = {"query": query, "kind": kind, "start": start, "page_size": LISTED}
    return render_template("history.html", entries=entries, count=count, **page)


@blueprint.get("/history/<int:number>")
def past_result(number: int) -> str:
    return render_template("result.html", outcome=_outcome("history", number), kept="history", number=number)


@blueprint.get("/replays/<int:number>")
def replay(number: int) -> str:
    """A page of its own, because a bulk replay has more rows than the history lists."""
    return render_template("replay.html", outcome=_outcome("history", number), kept="history", number=number)


@blueprint.get("/history/<int:number>/har")
def capture(number: int) -> Response:
    return _download(f"replay-{number}.har", bench.manual.history.capture(number))


@blueprint.get("/<any(results, history):kept>/<int:number>/curl")
def command(kept: str, number: int) -> Response:
    return Response(_outcome(kept, number).curl, mimetype="text/plain")


@blueprint.get("/<any(results, history):kept>/<int:number>/body")
def body(kept: str, number: int) -> Response:
    """All of it, as a download or as plain text. Never under its own type, which a browser might run."""
    outcome, which = _outcome(kept, number), request.args.get("of", "replay")
    message = {"replay": outcome.response, "original": outcome.recorded, "request": outcome.request}.get(which)
    if not isinstance(message, Request | Answer):
        abort(404, "This replay has no such body.")
    if request.args.get("as") == "text":
        return Response(message.body, mimetype="text/plain")
    name = f"{which}-{outcome.history_id or number}{mimetypes.guess_extension(message.media_type) or '.bin'}"
    headers = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(message.body, mimetype="application/octet-stream", headers=headers)


@blueprint.get("/<any(results, history):kept>/<int:number>/replay-file")
def replay_file(kept: str, number: int) -> Response:
    outcome = _outcome(kept, number)
    if outcome.replay_file is None:
        abort(404, "This replay was too large to be kept whole, so it cannot become a replay file.")
    return _download(f"replay-{outcome.history_id or number}.replay.yaml", outcome.replay_file)


def _outcome(kept: str, number: int) -> SendResult:
    return bench.results[number].outcome if kept == "results" else bench.manual.history.open(number, whole=True)


def _download(name: str, text: str) -> Response:
    return Response(text, mimetype="text/plain", headers={"Content-Disposition": f"attachment; filename={name}"})


def problem(error: Exception) -> ResponseReturnValue:
    """A page for the browser; for the script, the message and the field that it belongs to."""
    status, place, message = 400, getattr(error, "place", ""), str(error)
    if isinstance(error, HTTPException):
        status, message = error.code or 500, error.description or ""
    elif isinstance(error, ValidationError):  # Its own text quotes the input, which may be a secret.
        first = error.errors()[0]
        place, message = str(first["loc"][0]) if first["loc"] else "", first["msg"]
    message = bench.manual.redactor.text(message)
    if "text/html" in request.headers.get("Accept", ""):
        return render_template("problem.html", message=message), status
    return {"place": place, "message": message}, status
