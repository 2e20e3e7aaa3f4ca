"""The oracles that judge one exchange."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import jsonschema_rs

from pytest_apifuzz.generate.addresses import names_a_slow_host
from pytest_apifuzz.generate.fields import label_of
from pytest_apifuzz.generate.formats import FORMATS, format_of, snake
from pytest_apifuzz.generate.negotiation import ACCEPT
from pytest_apifuzz.generate.waiting import longest_wait
from pytest_apifuzz.lexicon.fields import FIELD_SELECTORS
from pytest_apifuzz.model.case import ABSENT, Verbatim, holds_exact, leaves
from pytest_apifuzz.oracles import contract
from pytest_apifuzz.oracles.bodies import is_malformed_json
from pytest_apifuzz.oracles.crashes import crash_signature
from pytest_apifuzz.oracles.model import Fault, Observation, Oracle
from pytest_apifuzz.oracles.outages import crashed, is_declined, is_failed_fetch
from pytest_apifuzz.oracles.second_opinion import finds_right
from pytest_apifuzz.oracles.second_reader import finds_valid
from pytest_apifuzz.oracles.validity import Judgement, Validity
from pytest_apifuzz.oracles.violations import values_at, violations
from pytest_apifuzz.scenario.model import Claim
from pytest_apifuzz.spec.model import Operation, Parameter
from pytest_apifuzz.wire.messages import Request, Response, is_json
from pytest_apifuzz.wire.styles import json_of, text_of

ContractCheck = Callable[[Operation, Response], Iterable[Fault]]

_CONTRACT_CHECKS: Mapping[str, ContractCheck] = {
    "response-schema": contract.schema_faults,
    "response-format": contract.format_faults,
    "response-headers": contract.header_faults,
    "content-type": contract.content_type_faults,
    "undocumented-status": contract.status_faults,
}
_SILENCES = {
    "timeout": "no answer in time",
    "closed": "the connection was closed without an answer",
    "broken": "the answer was not HTTP",
}
_FRONT_REFUSALS = (400, 406, 411, 413, 414, 415, 431)
_ROUTER_ANSWERS = (301, 302, 307, 308, 400, 404, 405)
_VALIDATION_REFUSALS = (400, 415, 422)
_ROUTABLE = re.compile(r"\w[\w-]{0,99}", re.ASCII)
_ESCAPED_ODDITY = re.compile("%([01]|7F|[89A-F])")
_LONG_HEAD, _LONG_BODY = 2000, 10_000

_agreed: WeakKeyDictionary[Operation, set[Judgement]] = WeakKeyDictionary()
_upheld: WeakKeyDictionary[Operation, dict[object, bool]] = WeakKeyDictionary()


def _server_error(seen: Observation) -> Iterator[Fault]:
    response = seen.exchange.response
    if crashed(response, seen.case.operation, seen.exchange.request):
        summary = f"{response.status} ({response.crash.site})" if response.crash else str(response.status)
        yield Fault("server-error", summary, crash_signature(seen.case, response))


def _no_response(seen: Observation) -> Iterator[Fault]:
    failure = seen.exchange.response.failure
    if failure == "timeout" and _may_be_waiting(seen):
        return
    if failure in _SILENCES and not (failure == "closed" and _head_size(seen.exchange.request) > 2 * _LONG_HEAD):
        yield Fault("no-response", _SILENCES[failure], failure)


def _may_be_waiting(seen: Observation) -> bool:
    """Whether the server was allowed to wait, or may be waiting for a host that the request named."""
    return longest_wait(seen.case) > seen.exchange.response.seconds / 2 or names_a_slow_host(seen.exchange.request)


def _invalid_accepted(seen: Observation) -> Iterator[Fault]:
    if not (seen.exchange.response.ok and seen.accepted_before):
        return
    judgement = seen.judgement
    least = Validity.COERCIBLE if seen.settings.strict or _kept_repeats(seen) else Validity.INVALID
    if judgement.validity >= least and _second_reader_agrees(seen):
        summary = f"{seen.exchange.response.status} although {label_of(judgement.pointer)} {judgement.reason}"
        part = list(judgement.pointer[: 1 if judgement.pointer[0] == "body" else 2])
        signature, check = judgement.field or "", {"part": part}
        yield Fault("invalid-accepted", summary, signature, judgement.field, check, shared=judgement.keyword)


def _kept_repeats(seen: Observation) -> bool:
    """Whether the answer shows that an array with `uniqueItems` was not read as a set."""
    if seen.judgement.keyword != "uniqueItems":
        return False
    sent = values_at(seen.case.values, seen.judgement.pointer)
    repeating = (items for items in sent if isinstance(items, list) and len(set(map(json_of, items))) < len(items))
    return any(json_of(items) in json_of(seen.exchange.response.json) for items in repeating)


def _second_reader_agrees(seen: Observation) -> bool:
    """It is slow, so it is not asked again about a fault that it has agreed to."""
    operation, judgement = seen.case.operation, seen.judgement
    agreed = _agreed.setdefault(operation, set())
    if judgement not in agreed and finds_valid(operation, seen.exchange.request, judgement.pointer):
        return False
    if judgement.keyword != "pattern":  # dialects of regular expressions differ from one value to the next
        agreed.add(judgement)
    return True


def _valid_refused(seen: Observation) -> Iterator[Fault]:
    status = seen.exchange.response.status
    if status in _VALIDATION_REFUSALS and not _answered_elsewhere(seen) and seen.judgement.validity is Validity.VALID:
        yield Fault("valid-refused", f"{status} for a valid request", str(status), check={"status": status})


def _answered_elsewhere(seen: Observation) -> bool:
    """Whether the answer may come from a rate limiter, an access check, the HTTP server or the router."""
    status = seen.exchange.response.status
    if is_declined(seen.exchange.response):
        return True
    if status in (401, 403):
        return seen.exchange.identity != "user" or not seen.accepted_before
    return (
        _is_about_accept(seen)
        or is_failed_fetch(seen.exchange.response, seen.exchange.request)
        or (status in _FRONT_REFUSALS and _is_extreme(seen))
        or (status in _ROUTER_ANSWERS and _may_miss_route(seen))
    )


def _is_about_accept(seen: Observation) -> bool:
    """Documents list types that only some settings serve, and an error may come in the type that was asked for."""
    status, request = seen.exchange.response.status, seen.exchange.request
    if status == 406:
        return not seen.accepted_before or request.header("Accept") is not None
    return status // 100 == 4 and seen.case.get(ACCEPT) is not ABSENT and not is_json(request.header("Accept") or "")


def _is_extreme(seen: Observation) -> bool:
    request, body = seen.exchange.request, seen.case.get(("body",))
    return (
        isinstance(body, Verbatim)
        or holds_exact(body)
        or (bool(seen.case.operation.inputs.bodies) and (body is ABSENT or not request.body))
        or (bool(request.body) and request.method in ("GET", "HEAD"))
        or len(request.body) > _LONG_BODY
        or _head_size(request) > _LONG_HEAD
        or bool(_ESCAPED_ODDITY.search(request.target))
        or not all(text.isascii() and text.isprintable() for _, text in request.headers)
    )


def _head_size(request: Request) -> int:
    return len(request.target) + sum(len(text) for _, text in request.headers)


def _may_miss_route(seen: Observation) -> bool:
    values = seen.case.values.get("path", {})
    return any(not _ROUTABLE.fullmatch(text_of(leaf)) for _, leaf in leaves(values)) or any(
        _is_unusual(parameter, values[parameter.name])
        for parameter in seen.case.operation.inputs.parameters
        if parameter.location == "path" and parameter.name in values
    )


def _is_unusual(parameter: Parameter, value: Any) -> bool:
    """Typed routes know only the common spelling of a format: Django's has no UUID in capitals."""
    known = format_of(parameter.schema.main, "")
    return bool(violations(parameter.schema, value)) or (known is not None and value in FORMATS[known].edges)


def _selects_fields(seen: Observation) -> bool:
    """Whether the request asks for a part of the answer, as `?fields=name` does. No schema can describe that."""
    names = [*seen.case.values.get("query", ()), *seen.case.values.get("header", ())]
    return any(not FIELD_SELECTORS.isdisjoint(snake(name).split("_")) for name in names)


def _documented(check: ContractCheck) -> Callable[[Observation], Iterable[Fault]]:
    def faults(seen: Observation) -> Iterable[Fault]:
        found: dict[str, Fault] = {}
        for fault in check(seen.case.operation, seen.exchange.response):
            if not (fault.missing and _selects_fields(seen)):
                found.setdefault(fault.signature, fault)
        if not found or _answered_elsewhere(seen):
            return ()
        return [fault for fault in found.values() if _is_upheld(fault, seen.case.operation, seen.exchange.response)]

    return faults


def _is_upheld(fault: Fault, operation: Operation, response: Response) -> bool:
    """openapi-core is slow, so it is asked once for each fault. One that it clears is cleared for those values only."""
    upheld, key = _upheld.setdefault(operation, {}), (fault.oracle, fault.signature, response.status)
    if upheld.get(key):
        return True
    if "at" in fault.check:
        values = json_of(list(values_at(response.json, fault.check["at"])))
    else:
        values = response.header(fault.check["header"]) or "" if "header" in fault.check else response.text
    if (case := hash((key, fault.summary, values))) not in upheld:
        upheld[case] = upheld[key] = not finds_right(operation, response, fault.oracle, fault.field)
    return upheld[case]


@dataclass(frozen=True)
class _BuiltIn:
    name: str
    faults: Callable[[Observation], Iterable[Fault]]

    def __call__(self, seen: Observation) -> Iterable[Fault]:
        return self.faults(seen)


BUILT_IN_ORACLES: tuple[Oracle, ...] = (
    _BuiltIn("server-error", _server_error),
    _BuiltIn("no-response", _no_response),
    _BuiltIn("invalid-accepted", _invalid_accepted),
    _BuiltIn("valid-refused", _valid_refused),
    *(_BuiltIn(name, _documented(check)) for name, check in _CONTRACT_CHECKS.items()),
)


def examine(seen: Observation, oracles: Iterable[Oracle] = BUILT_IN_ORACLES) -> list[Fault]:
    """A crash, or no answer, is only that."""
    request, response, operation = seen.exchange.request, seen.exchange.response, seen.case.operation
    only = "no-response" if response.status == 0 else "server-error" if crashed(response, operation, request) else ""
    asked = (oracle for oracle in oracles if seen.settings.checks(oracle.name) and only in ("", oracle.name))
    return [fault for oracle in asked for fault in oracle(seen)]


def still_shows(claim: Claim, response: Response, operation: Operation | None, request: Request | None = None) -> bool:
    """Whether a replayed response has the claimed fault. The operation, where given, wins over `claim.check`."""
    if claim.oracle == "server-error":
        return crashed(response, operation, request)
    if claim.oracle == "no-response":
        return response.status == 0
    if claim.oracle == "valid-refused":
        return response.status in _VALIDATION_REFUSALS
    if claim.oracle == "invalid-accepted":
        part = tuple(claim.check.get("part", ()))
        return response.ok and not (operation and request and part and finds_valid(operation, request, part))
    if operation is not None:
        faults = _CONTRACT_CHECKS[claim.oracle](operation, response)
        return any(claim.field in (None, fault.field) and _is_upheld(fault, operation, response) for fault in faults)
    return _fails_check(claim, response)


def _fails_check(claim: Claim, response: Response) -> bool:
    check: Mapping[str, Any] = claim.check
    if response.status != check.get("status"):
        return False
    if "described" in check:
        return any(
            claim.field in (None, fault.field) for fault in contract.described_faults(claim.oracle, check, response)
        )
    if "documented" in check:
        matches = any(contract.type_matches(name, response.media_type) for name in check["documented"])
        return not matches and not contract.is_bodiless(response)
    text, lines = response.header(check.get("header", "")), response.header_lines(check.get("header", ""))
    if "schema" in check:
        accepts = jsonschema_rs.Draft202012Validator(check["schema"], offline=True).is_valid
        if "header" in check:
            right = [accepts(_header_value(line)) or accepts(line) for line in lines]
            return not (
                all(right) or accepts(", ".join(lines)) or (any(right) and check["header"].lower() == "set-cookie")
            )
        return not all(map(accepts, values_at(response.json, check["at"])))
    if "header" in check:
        return check.get("value") in (text, *lines[:1])
    return claim.oracle != "response-schema" or is_malformed_json(response)


def _header_value(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text
