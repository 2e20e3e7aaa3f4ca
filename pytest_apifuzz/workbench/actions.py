"""Everything that sends a request or changes something. None of it is reached by GET."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from flask import Blueprint, Response, get_template_attribute, render_template, request, stream_with_context, url_for
from pydantic import TypeAdapter

from pytest_apifuzz.errors import ApifuzzError, UsageError
from pytest_apifuzz.manual.bulk import Bulk
from pytest_apifuzz.manual.draft import Refusal
from pytest_apifuzz.manual.sender import Unfinished
from pytest_apifuzz.manual.variables import parse_save
from pytest_apifuzz.workbench import options, pages
from pytest_apifuzz.workbench.forms import (
    Batch,
    BulkOrder,
    EditForm,
    Extraction,
    KeptDraft,
    Reopening,
    Ticket,
    Variable,
)
from pytest_apifuzz.workbench.state import BulkRun, Sent, bench

blueprint = Blueprint("actions", __name__)
Json = dict[str, Any]


@blueprint.post("/captures")
def open_capture() -> Json:
    before = len(bench.catalog.files)
    call = bench.add_capture(request.args.get("name", ""), request.get_data())
    again = len(bench.catalog.files) == before
    return {"location": url_for("pages.catalog", file=call.number, again=1 if again else None)}


@blueprint.post("/captures/<int:number>/close")
def close_capture(number: int) -> Json:
    """A file is named by the number of one of its calls."""
    bench.close_file(bench.catalog.call(number))
    return {}


@blueprint.post("/reopen")
def reopen() -> Json:
    return pages.written(Reopening.model_validate(request.json).draft())


@blueprint.post("/preview")
def preview() -> str:
    edit = EditForm.model_validate(request.json)
    draft = edit.draft()
    try:
        plan = bench.manual.plan(draft, edit.consent)
    except Refusal as refusal:
        raise edit.placed(refusal) from None
    # Only known secrets are masked: the editor shows the rest as it is, and a signature would be masked for its name.
    filled = bench.manual.redactor.request(plan.requests[-1])
    headers = [(name, filled.header(name)) for name, value in edit.headers if "{{" in value and filled.header(name)]
    return render_template("preview.html", filled=filled, edit=edit, headers=headers, draft=draft, plan=plan)


@blueprint.post("/draft")
def keep_draft() -> Json:
    kept = KeptDraft.model_validate(request.json)
    bench.keep_draft(kept.key, kept.model_dump())
    return {}


@blueprint.post("/options")
def change_options() -> Json:
    given = TypeAdapter(dict[str, str | bool]).validate_python(request.json)
    bench.manual.settings = options.changed(bench.manual.settings, given)
    return {}


@blueprint.post("/send")
def send() -> str:
    edit, manual = EditForm.model_validate(request.json), bench.own_manual()
    draft, sending = edit.draft(), bench.sending(edit.ticket)
    with sending.turn:
        try:
            outcome = manual.send(draft, edit.consent, cancelled=sending.cancelled)
        except Unfinished as unfinished:
            outcome = unfinished.outcome
        except Refusal as refusal:
            raise edit.placed(refusal) from None
        sending.result, sending.history_id = bench.results.add(Sent(outcome, manual)), outcome.history_id
    return pages.result(sending.result)


@blueprint.post("/cancel")
def cancel() -> Json:
    """No further step is sent. One that has left cannot be called back, so its answer still goes to the history."""
    bench.sending(Ticket.model_validate(request.json).ticket).cancelled.set()
    return {}


@blueprint.post("/results/<int:number>/extract")
def extract(number: int) -> str:
    form = Extraction.model_validate(request.json)
    bench.results[number].manual.extract(form.name.strip(), parse_save(form.source))
    return pages.variables()


@blueprint.post("/variables")
def set_variable() -> str:
    form = Variable.model_validate(request.json)
    bench.manual.variables.update({form.name.strip(): form.value})
    return pages.variables()


@blueprint.post("/variables/delete")
def delete_variable() -> str:
    bench.manual.variables.delete(Variable.model_validate(request.json).name)
    return pages.variables()


@blueprint.post("/runs")
def start_run() -> Json:
    order = BulkOrder.model_validate(request.json)
    calls = [bench.catalog.call(number) for number in dict.fromkeys(order.calls)]
    bulk = Bulk(bench.own_manual(), calls, order.consent, credentials=order.credentials, bodies=order.bodies)
    for call in calls:
        bench.rows.pop(call.number, None)
    return {"run": bench.runs.add(BulkRun(bulk, calls=[call.number for call in calls]))}


@blueprint.post("/runs/<int:number>/batch")
def run_batch(number: int) -> Response:
    """A line of JSON for each call, as soon as its answer is in."""
    run, cells = bench.runs[number], get_template_attribute("parts.html", "replayed")
    batch = run.bulk.batch(Batch.model_validate(request.json).size)

    def lines() -> Iterator[str]:
        try:
            for row in run.until_stopped(batch):
                kept = bench.rows[row.call.number] = cells(row)
                yield json.dumps({"call": row.call.number, "cells": kept, **run.progress()}) + "\n"
        except ApifuzzError as error:  # It is too late for an error status.
            yield json.dumps({"message": bench.manual.redactor.text(str(error))}) + "\n"

    return Response(stream_with_context(lines()), mimetype="application/x-ndjson")


@blueprint.post("/runs/<int:number>/stop")
def stop_run(number: int) -> Json:
    bench.runs[number].stopped = True
    return {}


@blueprint.post("/runs/<int:number>/resume")
def resume_run(number: int) -> Json:
    """The run's confirmation covers the calls that it has not sent yet."""
    run = bench.runs[number]
    run.bulk.resume(bench.own_manual())
    run.stopped = False
    return {}


@blueprint.post("/history/<int:number>/derive")
def derive_capture(number: int) -> Json:
    return {"location": url_for("pages.editor", number=bench.derive(number).number)}


@blueprint.post("/history/<int:number>/delete")
def delete_replay(number: int) -> Json:
    bench.deleted.append(bench.manual.history.delete(number))
    return {}


@blueprint.post("/history/<int:number>/restore")
def restore_replay(number: int) -> Json:
    for deleted in bench.deleted:
        if deleted.number == number:
            bench.manual.history.restore(deleted)
            bench.deleted.remove(deleted)
            return {}
    raise UsageError(f"replay {number} has not been deleted since the workbench started")
