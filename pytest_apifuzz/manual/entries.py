"""An outcome as the history stores it. `history.py` says how the formats relate."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from pytest_apifuzz.formats.masking import PLACEHOLDER
from pytest_apifuzz.manual.outcome import SendResult, StepResult
from pytest_apifuzz.replay.drift import Difference, Drift
from pytest_apifuzz.wire.messages import Request, Response

FORMAT = 2
PREVIEW_BYTES = 32 * 1024
_FORMAT_1 = (
    *("request", "response", "recorded", "drift", "started", "transport", "profile"),
    *("replay_file", "credential_names", "history_id", "warnings"),
)


class Whole(NamedTuple):
    """Each is None if the preview holds all of it."""

    replay_file: str | None = None
    request_body: bytes | None = None
    response_body: bytes | None = None
    recorded_body: bytes | None = None


_NOTHING_MORE = Whole()


def stored(outcome: SendResult) -> tuple[str, str, Whole]:
    """The preview, which is an entry of format 1; the fields that format 2 adds; and what the preview cuts."""
    request, live, recorded, file = outcome.request, outcome.response, outcome.recorded, outcome.replay_file
    bodies = (message.body if message else b"" for message in (request, live, recorded))
    whole = Whole(
        file if len(file or "") > PREVIEW_BYTES else None,
        *(body if len(body) > PREVIEW_BYTES else None for body in bodies),
    )

    def preview(response: Response) -> Response:
        cut = response.truncated or len(response.body) > PREVIEW_BYTES
        return replace(response, body=response.body[:PREVIEW_BYTES], truncated=cut, crash=None)

    def shortened(change: Difference) -> Difference:
        return Difference(change.path, *(value and value[:1000] for value in (change.recorded, change.live)))

    if whole.request_body:
        # The marker keeps part of a body from ever being sent.
        request = replace(request, body=request.body[: PREVIEW_BYTES - len(PLACEHOLDER)] + PLACEHOLDER.encode())
    fields = asdict(
        replace(
            outcome,
            request=request,
            response=preview(live),
            recorded=recorded and preview(recorded),
            drift=replace(outcome.drift, fields=tuple(map(shortened, outcome.drift.fields))),
            replay_file=None if whole.replay_file else file,
        )
    )
    first = {name: fields.pop(name) for name in _FORMAT_1}
    fields["truncated"] = [live.truncated, bool(recorded and recorded.truncated)]
    return json.dumps(first, default=lambda body: body.decode("latin-1")), json.dumps(fields), whole


def restored(number: int, preview: str, details: str | None, whole: Whole = _NOTHING_MORE) -> SendResult:
    """An entry of format 1 has no `details`. It gets its verdict from its comparison, by today's rules."""
    fields = json.loads(preview) | json.loads(details or "{}")
    live_was_cut, recorded_was_cut = fields.pop("truncated", (True, True))

    def message(name: str, body: bytes | None, **as_received: bool) -> dict[str, Any]:
        parts = fields[name] | {"headers": tuple(map(tuple, fields[name]["headers"]))}
        return {**parts, "body": body, **as_received} if body else {**parts, "body": parts["body"].encode("latin-1")}

    drift = fields["drift"]
    changes = {key: tuple(Difference(**change) for change in drift[key]) for key in ("headers", "fields")}
    parts: dict[str, Any] = {
        "request": Request(**message("request", whole.request_body)),
        "response": Response(**message("response", whole.response_body, truncated=live_was_cut)),
        "recorded": fields["recorded"]
        and Response(**message("recorded", whole.recorded_body, truncated=recorded_was_cut)),
        "drift": Drift(**drift | changes),
        "replay_file": whole.replay_file or fields["replay_file"],
        "history_id": number,
        "steps": tuple(StepResult(*step) for step in fields.get("steps", ())),
        "needs": tuple(map(tuple, fields.get("needs", ()))),
    }
    lists = ("credential_names", "warnings", "edited", "test_notes", "caveats", "tls_options")
    parts |= {key: tuple(fields.get(key, ())) for key in lists}
    return SendResult(**fields | parts)
