"""A request as the user edits it: plain text, redacted unless they opt in, and held to the limits."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import quote

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import masking, raw
from pytest_apifuzz.manual.catalog import Call
from pytest_apifuzz.replay.routes import below
from pytest_apifuzz.replay.supplies import declared
from pytest_apifuzz.scenario.computed import checked_text
from pytest_apifuzz.scenario.model import (
    Body,
    Expr,
    FormBody,
    Identity,
    JsonBody,
    RawBody,
    Save,
    Scenario,
    Step,
    Template,
    Text,
)
from pytest_apifuzz.scenario.templates import joined, parts_of, write_text
from pytest_apifuzz.spec.model import base_path
from pytest_apifuzz.wire.bodies import FORM
from pytest_apifuzz.wire.messages import TOKEN, Headers, Request

Place = Literal["method", "url", "headers", "body", "timeout", "variables", "confirm", "credentials", "host", "senders"]

DEFAULT_TIMEOUT = 30
MOST_BODY_BYTES, MOST_URL_BYTES, MOST_HEADER_BYTES, MOST_HEADER_EDITS = 16 * 2**20, 16 * 2**10, 64 * 2**10, 256
AS_CAPTURED = "(the captured bytes)"
"""Stands in the editor for a body that is no text."""
_TYPED_VARIABLE = re.compile(r'(?<!\\)"\{\{\s*([\w.-]+)\s*\}\}"(?!\s*:)')


class Refusal(UsageError):
    """A rule keeps the request from being sent. `place` says where to show the message."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.place = place


@dataclass(frozen=True)
class Draft:
    """Edit it with `dataclasses.replace`. Its texts may hold `{{ ... }}`."""

    method: str = "GET"
    url: str = ""
    headers: Headers = ()
    body: str | bytes = ""
    timeout: float = DEFAULT_TIMEOUT
    saves: Mapping[str, Save] = field(default_factory=dict)
    """Variables to keep from the response."""
    source: DraftSource | None = None
    senders: tuple[Identity, ...] = ()
    """Of each step, this one last. If empty, they stay as they were opened."""
    keeps_finding: bool = True
    """Whether the answer is still judged by the opened finding, and the saved file still names it."""

    @property
    def steps(self) -> int:
        """The requests that sending it takes."""
        return len(self.source.scenario.steps) if self.source else 1

    @property
    def edited(self) -> set[str]:
        """The fields of the opened step that have been changed. Another origin is no edit."""

        def fields(draft: Draft) -> dict[str, object]:
            target, body = re.sub("^[^/]*//[^/?#]*", "", draft.url.strip()), draft.body
            body = body.replace("\r", "") if isinstance(body, str) else body
            return {"method": draft.method.strip().upper(), "target": target, "headers": draft.headers, "body": body}

        opened = self.source.unedited if self.source else self
        before, claim = fields(opened), self.source and self.source.scenario.claim
        changed = {name for name, value in fields(self).items() if value != before[name]}
        if self.senders not in ((), opened.senders):
            changed.add("senders")
        if claim and claim.oracle == "no-response" and self.timeout > opened.timeout:
            changed.add("timeout")
        return changed

    def with_header(self, name: str, value: str | None) -> Draft:
        """Set a header, or drop it."""
        others = tuple(header for header in self.headers if header[0].lower() != name.lower())
        return replace(self, headers=others if value is None else (*others, (name, value)))


@dataclass(frozen=True)
class DraftSource:
    """What a draft was opened from."""

    call: Call
    base: str
    scenario: Scenario
    """With only what the user opted in to; its paths are below `base`."""
    credentials: bool
    unedited: Draft
    """Its `url` is what "reset" goes back to."""


def open_draft(
    call: Call, base: str, *, credentials: bool = False, bodies: bool = False, timeout: float = DEFAULT_TIMEOUT
) -> Draft:
    """`timeout` is for a step that has none of its own."""
    scenario = below(base, call.scenario)
    if not scenario.generated:
        steps = (masking.opened(step, credentials=credentials, bodies=bodies) for step in scenario.steps)
        scenario = replace(scenario, steps=tuple(steps))
    step = scenario.steps[-1]
    draft = Draft(step.method, base + write_text(step.target), _written_headers(step), _written_body(step.body))
    draft = replace(draft, timeout=step.timeout or timeout, senders=tuple(each.identity for each in scenario.steps))
    return replace(draft, source=DraftSource(call, base, scenario, credentials, draft))


def shown_target(call: Call) -> str:
    """Path and query, redacted, for a list."""
    target = write_text(call.step.target)
    return target if call.scenario.generated else masking.Masker().url(target)


def _written_headers(step: Step) -> Headers:
    merged: dict[str, tuple[str, str]] = {}
    for name, text in step.headers:
        earlier = [merged[name.lower()][1]] if name.lower() in merged else []
        merged[name.lower()] = name, ("; " if name.lower() == "cookie" else ", ").join([*earlier, write_text(text)])
    if isinstance(step.body, JsonBody | FormBody):
        kind = "application/json" if isinstance(step.body, JsonBody) else FORM
        merged.setdefault("content-type", ("Content-Type", kind))
    return tuple(header for header in merged.values() if not raw.owned_by_transport(header[0]))


def _written_body(body: Body | None) -> str:
    def encoded(text: Text) -> str:
        return write_text(joined(quote(p, "[]", errors="replace") if isinstance(p, str) else p for p in parts_of(text)))

    match body:
        case None:
            return ""
        case JsonBody(value):
            return _written_json(value)
        case FormBody(fields):
            return "&".join(f"{encoded(name)}={encoded(text)}" for name, text in fields)
        case RawBody(content) if not isinstance(content, bytes):
            return write_text(content)
    return AS_CAPTURED


def _written_json(value: Any, indent: str = "\n") -> str:
    """Only the literal text is escaped for JSON. What stands between `{{` and `}}` reads as it does anywhere else."""
    if isinstance(value, Text):
        parts = [json.dumps(p, ensure_ascii=False)[1:-1] if isinstance(p, str) else p for p in parts_of(value)]
        # A lone surrogate has no form but JSON's own escape.
        text = write_text(
            joined(p.encode(errors="backslashreplace").decode() if isinstance(p, str) else p for p in parts)
        )
        is_string = isinstance(value, Template) and _TYPED_VARIABLE.fullmatch(f'"{text}"')
        return '"' + '{{ "" }}' * bool(is_string) + text + '"'
    if not value or not isinstance(value, dict | list | tuple):
        return json.dumps(value)
    inner = indent + "  "
    if isinstance(value, dict):
        entries = [f"{_written_json(str(key))}: {_written_json(entry, inner)}" for key, entry in value.items()]
        return "{" + inner + f",{inner}".join(entries) + indent + "}"
    return "[" + inner + f",{inner}".join(_written_json(entry, inner) for entry in value) + indent + "]"


def to_scenario(draft: Draft, known: Mapping[str, Any], configured_base: str | None) -> Scenario:
    """The draft after the steps that precede it; the base is where they are to go. Raises `Refusal`."""
    step = _step(draft)
    opened = draft.source.scenario if draft.source else Scenario((step,), came_from="typed")
    earlier = [masking.without_masked_headers(before) for before in opened.steps[:-1]]
    for before in earlier:
        _refuse_markers(before, "an earlier step's")
    base, target = _split(step.target, known)
    # Keep the base path where the URL still has it: exclusions and the document's routes are below it.
    prefix = base_path(draft.source.base if draft.source else configured_base or "")
    first, *others = parts_of(target)
    if str(first).startswith(prefix + "/"):
        base, target = base + prefix, joined([str(first).removeprefix(prefix), *others])
    else:
        earlier = [replace(before, target=joined([prefix, *parts_of(before.target)])) for before in earlier]
    steps = [*earlier, replace(step, target=target)]
    if draft.senders:
        if len(draft.senders) != len(steps):
            raise Refusal("senders", f"name a sender for each of the {len(steps)} steps")
        steps = [replace(each, identity=sender) for each, sender in zip(steps, draft.senders, strict=True)]
    if draft.timeout != _opened_timeout(draft):
        steps = [replace(each, timeout=each.timeout or draft.timeout) for each in steps]
        steps[-1] = replace(steps[-1], timeout=draft.timeout)
    claim = opened.claim if draft.keeps_finding else None
    with _placed("variables"):
        return declared(replace(opened, steps=tuple(steps), base=base, claim=claim, from_run=opened.generated), known)


def _opened_timeout(draft: Draft) -> float:
    return draft.source.unedited.timeout if draft.source else DEFAULT_TIMEOUT


def _split(url: Text, known: Mapping[str, Any]) -> tuple[str, Text]:
    """Variables in the origin are filled in now, because the rules depend on it."""
    head, parts = "", list(parts_of(url))
    while parts and not re.search("//[^/?#]*[/?#]", head):
        part = parts.pop(0)
        if isinstance(part, Expr) and part.source not in known:
            raise Refusal("url", f"unknown variable {part.source!r} before the URL's path")
        head += str(known[part.source]) if isinstance(part, Expr) else part
    try:
        origin, target = raw.split_url(head)
    except ValueError as error:
        raise Refusal("url", str(error)) from None
    if re.match("[^/]*//[^/?#]*[@\\\\]", head):
        raise Refusal("url", "a URL cannot hold a user name or password; use an Authorization header")
    return origin, joined([target, *parts])


def _step(draft: Draft) -> Step:
    """Its target is still the whole URL."""
    if not TOKEN.fullmatch(method := draft.method.strip()) or len(method) > 32:
        raise Refusal("method", "a method is 1 to 32 letters, digits or other HTTP token characters")
    if not 1 <= draft.timeout <= 120 and draft.timeout != _opened_timeout(draft):
        raise Refusal("timeout", "the time-out is 1 to 120 seconds")
    original = draft.source.scenario.steps[-1] if draft.source else Step("", "")
    with _placed("url"):
        url = checked_text(draft.url.strip())
    with _placed("headers"):
        headers = _headers(draft)
    with _placed("body"):
        body = _body(draft, original)
    method = method if method == original.method else method.upper()  # A document may define `Purge`.
    step = masking.without_masked_headers(replace(original, method=method, target=url, headers=headers, body=body))
    _refuse_markers(step)
    return step


def _refuse_markers(step: Step, which: str = "the") -> None:
    if step.body == masking.WITHHELD_BODY:
        raise Refusal("body", f"{which} body is binary or unstructured: write one, or opt in to the captured bodies")
    if place := masking.masked_place(step):
        advice = "replace the marker, or opt in to the captured credentials"
        raise Refusal(place, f"{which} {'URL' if place == 'url' else place} holds a redacted value: {advice}")


@contextmanager
def _placed(place: Place) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise Refusal(place, str(error)) from None


def _headers(draft: Draft) -> tuple[tuple[str, Text], ...]:
    edited: dict[str, str] = {}
    for name, value in draft.headers:
        if raw.owned_by_transport(name):
            raise ValueError(f"the transport sets {name}; it cannot be edited")
        if not TOKEN.fullmatch(name):
            raise ValueError(f"{name!r} is not a header name")
        if name.lower() in edited:
            raise ValueError(f"the header {name} is given twice")
        if re.search("[\0-\x08\n-\x1f\x7f]", value):
            raise ValueError(f"the value of {name} holds a control character")
        edited[name.lower()] = value
    before = {name.lower(): value for name, value in draft.source.unedited.headers} if draft.source else {}
    if sum(before.get(name) != edited.get(name) for name in {*before, *edited}) > MOST_HEADER_EDITS:
        raise ValueError(f"one replay takes at most {MOST_HEADER_EDITS} header edits")
    return tuple((name, checked_text(value.strip())) for name, value in draft.headers)


def _body(draft: Draft, original: Step) -> Body | None:
    if isinstance(draft.body, bytes):
        return RawBody(draft.body) if draft.body else None
    # A browser's text area changes line ends, which is no edit.
    if draft.source and draft.body.replace("\r", "") == str(draft.source.unedited.body).replace("\r", ""):
        return original.body
    # In a replay file's JSON, "{{ id }}" keeps the type of the id. All the rest goes out as it was typed.
    text = _TYPED_VARIABLE.sub(r"{{ \1 | json }}", draft.body) if isinstance(original.body, JsonBody) else draft.body
    return RawBody(checked_text(text)) if text else None


def within_limits(request: Request) -> None:
    """A guard: the limits are on the request as it is after variables are filled in."""
    if len(request.body) > MOST_BODY_BYTES:
        raise Refusal("body", "the body is over 16 MiB")
    if len(raw.quote_target(request.url)) > MOST_URL_BYTES:
        raise Refusal("url", "the URL is over 16 KiB")
    for name, value in request.headers:
        if len(value.encode(errors="replace")) > MOST_HEADER_BYTES:
            raise Refusal("headers", f"the value of {name} is over 64 KiB")
