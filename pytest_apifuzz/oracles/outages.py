"""Telling a crash from a 5xx that a correct server gives on purpose."""

from __future__ import annotations

from pytest_apifuzz.generate.addresses import NOWHERE, names_a_host
from pytest_apifuzz.scenario.pacing import is_postponed
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire.messages import Request, Response, is_json


def crashed(response: Response, operation: Operation | None = None, request: Request | None = None) -> bool:
    if response.crash is not None:
        return True
    if response.status < 500 or is_declined(response) or (request and is_failed_fetch(response, request)):
        return False
    return not (response.status == 503 and operation and "503" in operation.answers)


def is_declined(response: Response) -> bool:
    """Whether the server says that it does not do this, or not now."""
    return response.status == 501 or is_postponed(response)


def is_failed_fetch(response: Response, request: Request) -> bool:
    """Whether the server says that a host which we named is out of reach. A proxy's own page is no such word."""
    if response.status not in (502, 504):
        return False
    return (is_json(response.media_type) or NOWHERE in response.text) and names_a_host(request)
