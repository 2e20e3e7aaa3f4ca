"""How a live response differs from the recorded one."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from pytest_apifuzz.formats.har import HEADERS_UNKNOWN
from pytest_apifuzz.formats.raw import split_url
from pytest_apifuzz.replay.fields import fields_of
from pytest_apifuzz.replay.rebind import created_id
from pytest_apifuzz.scenario.fill import extract
from pytest_apifuzz.scenario.model import Execution, Scenario, Unique
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.redaction import MARKER

Rebound = Collection[tuple[str, str | None]]
"""Each value that the replay made or saved, with the recorded one where that is known."""

_VOLATILE = re.compile(
    "date|etag|set-cookie|cf-ray|age|expires|last-modified|content-length|retry-after|server-timing|x-runtime"
    "|connection|keep-alive|transfer-encoding|content-encoding|alt-svc|via|x-cache|x-amz-cf-.*|x-b3-.*|b3"
    "|.*(request|correlation|trace|span)-?id|trace(parent|state|response)|x-cloud-trace-context"
    "|.*rate-?limit.*|.*(response|process|service)-time"
)
_REJECTIONS = {401: "auth", 407: "auth", 403: "forbidden", 404: "not-found", 410: "not-found", 409: "conflict"}
_REJECTIONS |= {400: "validation", 422: "validation", 429: "rate-limited"}
_KEPT_FIELDS = 200


def rejection(status: int) -> str | None:
    """The class of an answer that is not 2xx."""
    by_hundreds = {3: "redirect", 4: "client-error"}.get(status // 100, "server-error")
    return _REJECTIONS.get(status, by_hundreds) if status >= 300 else None


@dataclass(frozen=True)
class Difference:
    """The values are written as JSON; None means that it is not there."""

    path: str
    recorded: str | None
    live: str | None

    @property
    def kind(self) -> str:
        return "added" if self.recorded is None else "removed" if self.live is None else "changed"

    def __str__(self) -> str:
        values = " -> ".join(_shortened(value) for value in (self.recorded, self.live) if value is not None)
        return f"{self.path} {self.kind}: {values}"


def _shortened(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


@dataclass(frozen=True)
class Drift:
    request: str
    """`METHOD target`, as sent."""
    verdict: Literal["match", "drift", "transport-error"]
    recorded_status: int | None
    live_status: int
    headers: tuple[Difference, ...] = ()
    fields: tuple[Difference, ...] = ()
    """The first 200."""
    changed_fields: int = 0
    note: str = ""
    duration_delta: int | None = None
    """Live minus recorded, in milliseconds. It never decides."""

    @property
    def rejection(self) -> str | None:
        return rejection(self.live_status)

    def lines(self, most_fields: int = 10, *, with_match: bool = True) -> list[str]:
        """A headline, and then each difference, indented."""
        status = f"{self.live_status or 'no answer'}{f' ({self.rejection})' if self.rejection else ''}"
        if self.recorded_status not in (None, self.live_status):
            status = f"{self.recorded_status or 'no answer'} -> {status}"
        delta = "" if self.duration_delta is None else f", {self.duration_delta:+} ms"
        details = [f"header {change}" for change in self.headers]
        if self.changed_fields:
            details.append(f"{self.changed_fields} body field(s) differ:")
            details += [f"  {change}" for change in self.fields[:most_fields]] + ["  ..."] * (
                self.changed_fields > most_fields
            )
        verdict = f"{self.verdict:<5}  " if with_match or self.verdict != "match" else ""
        headline = f"{verdict}{_shortened(self.request)}  {status}{delta}"
        return [headline, *(f"         {line}" for line in [*details, self.note] if line)]


def rebound_values(scenario: Scenario, execution: Execution) -> Rebound:
    saves = {name: (save, step.recorded) for step in scenario.steps for name, save in step.save.items()}
    rebound: list[tuple[str, str | None]] = []
    for name, value in execution.variables.items():
        save, recorded = saves.get(name, (None, None))
        if save and recorded:
            with suppress(LookupError):
                rebound.append((str(value), str(extract(save, recorded, execution.variables))))
        elif isinstance(scenario.variables.get(name), Unique):
            rebound.append((str(value), None))
    # The id of a new resource is the server's choice, whether or not a later step uses it.
    for step, exchange in zip(scenario.steps, execution.exchanges, strict=False):
        if step.method == "POST" and step.recorded and step.recorded.status == exchange.response.status == 201:
            old, new = created_id(step.recorded), created_id(exchange.response)
            rebound += [(new, old)] if old and new and old != new else []
    # Addresses in a recording name the recorded host.
    for exchange in execution.exchanges[:1] if scenario.base else ():
        rebound.append((split_url(exchange.request.url)[0], split_url(scenario.base or "")[0]))
    return rebound


def compare(
    request: str, recorded: Response | None, live: Response, settings: Settings, rebound: Rebound = ()
) -> Drift:
    """Both responses are already redacted. A masked value matches anything."""
    if live.failure:
        return Drift(request, "transport-error", recorded.status if recorded else None, 0, note=live.note)
    if recorded is None:
        return Drift(request, "match", None, live.status, note="there is no recorded response to compare with")
    same, status = _Sameness(rebound), recorded.status
    if recorded.status == 304 and recorded.note == HEADERS_UNKNOWN:
        # The body is the browser's copy. The server may say that it still holds, or send it again.
        recorded = replace(recorded, body=live.body) if live.status == 304 else replace(recorded, status=200)
    headers = same.changes(*(steady_headers(response, settings.volatile_headers) for response in (recorded, live)))
    if not recorded.headers or recorded.note == HEADERS_UNKNOWN:
        headers = []  # Whoever typed only a status has said nothing about the rest.
    fields, note, bytes_differ = [], "", False
    if recorded.truncated or live.truncated:
        note = "the bodies are not compared: one is not whole"
    elif recorded.body != live.body and (recorded.body or recorded.headers):
        before, after = fields_of(recorded), fields_of(live)
        if before is not None and after is not None:
            ignored = ignored_paths(settings.ignore_drift)
            fields = [change for change in same.changes(before, after) if not ignored.match(change.path)]
        elif "$" not in settings.ignore_drift:
            texts = (response.body.decode(errors="surrogateescape") for response in (recorded, live))
            bytes_differ = not same.values(*texts)
            note = f"the bytes differ ({len(recorded.body)} recorded, {len(live.body)} live)" * bytes_differ
    drifted = recorded.status != live.status or headers or fields or bytes_differ
    return Drift(
        request,
        "drift" if drifted else "match",
        status,
        live.status,
        tuple(headers),
        tuple(fields[:_KEPT_FIELDS]),
        len(fields),
        note,
        round((live.seconds - recorded.seconds) * 1000) if recorded.seconds else None,
    )


def steady_headers(response: Response, volatile: Collection[str]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in response.headers:
        name = name.lower()
        if not _VOLATILE.fullmatch(name) and name not in volatile:
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def ignored_paths(paths: Iterable[str]) -> re.Pattern[str]:
    """A path covers what is below it. `*` stands for one name or index, `..` for any number of them."""
    wildcards = {"*": r"[^./\[]*", "..": r"(?:.*)\.", "[*]": r"(?:\[[^\]]*\])?"}
    patterns = ("".join(wildcards.get(p, re.escape(p)) for p in re.split(r"(\[\*\]|\*|\.\.)", path)) for path in paths)
    return re.compile(rf"(?:\$\.)?(?:{'|'.join(patterns) or '(?!)'})(?:$|[./\[])")


class _Sameness:
    def __init__(self, rebound: Rebound) -> None:
        self._rebound: dict[str, set[str | None]] = {}
        for live, recorded in rebound:
            self._rebound.setdefault(live, {live}).add(recorded)

    def changes(self, recorded: Mapping[str, Any], live: Mapping[str, Any]) -> list[Difference]:
        def written(fields: Mapping[str, Any], path: str) -> str | None:
            return json.dumps(fields[path], ensure_ascii=False) if path in fields else None

        return [
            Difference(path, written(recorded, path), written(live, path))
            for path in {**recorded, **live}
            if not (path in recorded and path in live and self.values(recorded[path], live[path]))
        ]

    def values(self, recorded: Any, live: Any) -> bool:
        if recorded == live and isinstance(recorded, bool) == isinstance(live, bool):
            return True
        if isinstance(recorded, str) and MARKER.fullmatch(recorded):
            return True
        if type(recorded) is not type(live):
            return False
        old, new = str(recorded), str(live)
        present = sorted((value for value in self._rebound if value and value in new), key=len, reverse=True)
        if present:
            pieces = re.split(f"(?<![A-Za-z0-9])({'|'.join(map(re.escape, present))})(?![A-Za-z0-9])", new, maxsplit=20)
            if re.fullmatch("".join(self._either(p) if i % 2 else re.escape(p) for i, p in enumerate(pieces)), old):
                return True
        first, *others = MARKER.split(old)
        return old == new or (bool(others) and new.startswith(first) and new.endswith(others[-1]))

    def _either(self, live: str) -> str:
        """A unique value's recorded twin is not known, but it is as long."""
        spellings = (re.escape(recorded) if recorded else f".{{{len(live)}}}" for recorded in self._rebound[live])
        return f"(?:{'|'.join(sorted(spellings, key=len, reverse=True))})"
