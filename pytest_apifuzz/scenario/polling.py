"""Waiting for a resource that is created asynchronously."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, urljoin, urlsplit

from pytest_apifuzz.errors import Forbidden
from pytest_apifuzz.lexicon.sentences import JOB_FAILED, JOB_RUNNING
from pytest_apifuzz.scenario.fill import select
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.scenario.pacing import retry_after
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.transport import split_origin

_MONITORS = ("Azure-AsyncOperation", "Operation-Location")


def settle(
    exchange: Exchange,
    until: float,
    get: Callable[[Request], Response],
    pause: Callable[[float], bool],
) -> Response | None:
    """The finished resource, or None if it cannot be had by `until`."""
    request, response = exchange.request, exchange.response
    monitor = next(filter(None, map(response.header, _MONITORS)), None)
    location = response.header("Location") if response.status in (201, 202) else None
    own = request.url if request.method in ("PUT", "PATCH") else None
    address = monitor or location or _named_in(response, exchange.poll) or (own if response.status == 202 else None)
    if address is None or not response.ok:
        return None
    unfinished = JOB_RUNNING | {"pending"} if monitor or response.status == 202 else {"creating", "provisioning"}
    with suppress(Forbidden, ValueError):
        interval = 0.05
        while True:
            answer = get(_poll(request, address))
            not_there_yet = answer.status == 404 and response.status == 202 and request.method != "DELETE"
            if not (answer.status == 202 or not_there_yet or (answer.ok and _state(answer) in unfinished)):
                break
            left = until - time.monotonic()
            if left <= 0 or not pause(min(retry_after(answer) or interval, left)):
                return None
            interval = min(interval * 1.25, 1)  # Doubling would wait up to twice as long as the job takes.
        if _state(answer) in JOB_FAILED or answer.status >= 400:
            return None
        result = answer.header("Location") or own or (location if monitor else None)
        final = get(_poll(request, result)) if result and _poll(request, result) != _poll(request, address) else answer
        return next((each for each in (final, answer) if each.ok), None)
    return None


def _named_in(response: Response, template: str) -> str:
    """A field that is the whole address is a link. Any other is one segment."""

    def value(field: re.Match[str]) -> str:
        text = str(select(field[1], response.json))
        return text if field[0] == template else quote(text, safe="")

    try:
        return re.sub(r"\{(\$[^{}]*)\}", value, template) if response.status == 202 else ""
    except (LookupError, ValueError):
        return ""


def _poll(request: Request, address: str) -> Request:
    """To the request's own origin, whatever host the server named."""
    origin, prefix = split_origin(request.base)
    parts = urlsplit(urljoin(request.url, address))
    target = parts.path + (f"?{parts.query}" if parts.query else "")
    base, target = (request.base, target.removeprefix(prefix)) if target.startswith(f"{prefix}/") else (origin, target)
    return Request("GET", base, target, (("Accept", "application/json"),))


def _state(answer: Response) -> str:
    body = answer.json if isinstance(answer.json, dict) else {}
    if body.get("done") is False:
        return "running"
    return "".join(filter(str.isalpha, str(body.get("status") or body.get("state") or "").lower()))
