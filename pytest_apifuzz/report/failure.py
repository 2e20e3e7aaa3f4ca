"""The text of a failed item."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from pytest_apifuzz.formats.shell import command_line
from pytest_apifuzz.report.causes import causes_of, site_of
from pytest_apifuzz.report.changes import ChangeRecord, by_cause
from pytest_apifuzz.report.records import FindingRecord
from pytest_apifuzz.report.text import (
    SENDERS,
    counted,
    message_lines,
    printable,
    request_line,
    shown_path,
    status_line,
)
from pytest_apifuzz.report.triage import rule_for
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.wire.messages import Response

_BODY_BYTES = 600
_CURL_CHARACTERS = 2000
_ACCESS_RULE = '  Shared on purpose? Say so under [tool.apifuzz.access]:\n             {} = "signed-in"'


def failure_text(
    findings: Iterable[FindingRecord],
    folder: Path,
    command: Sequence[str] = ("pytest",),
    shown_by: Mapping[str, str] = MappingProxyType({}),
) -> str:
    """The first line stands alone, for pytest's short summary. `shown_by` names the test that has printed a cause."""
    causes = causes_of(findings)
    blocks = [_block(cause.example, folder, command) for cause in causes if cause.id not in shown_by]
    if blocks and causes[1:]:
        blocks[0][0] += f" (and {counted(len(causes) - 1, 'more cause')})"
    if repeated := [cause for cause in causes if cause.id in shown_by]:
        pointers = [f"{cause.id} under {shown_by[cause.id]}" for cause in repeated]
        blocks.append([f"{headline(repeated[0].example)}; see {', and '.join(pointers)}"])
    return "\n\n".join("\n".join(printable(line) for line in block) for block in blocks)


def changes_text(changes: Iterable[ChangeRecord], command: Sequence[str], shown_by: Mapping[str, str]) -> str:
    """The same for the changes against a baseline. Those that one answer shows share their example."""
    listed = [cause.example for cause in by_cause(changes)]
    new = [change for change in listed if change.cause not in shown_by]
    examples: dict[object, list[ChangeRecord]] = {}
    for change in new:
        examples.setdefault((change.scenario, len(change.exchanges)), []).append(change)
    blocks = [
        [*(f"{change.kind} change: {change.title}" for change in alike), *(["", *change_lines(alike[0])] * (n < 3))]
        for n, alike in enumerate(examples.values())
    ]
    blocks += [[f"Meant? Accept it: {command_line(command)}"]] if new else []
    repeated = [f"{one.kind} change: {one.title}; see {shown_by[one.cause]}" for one in listed if one not in new]
    return "\n\n".join("\n".join(map(printable, block)) for block in [*blocks, repeated] if block)


def change_lines(change: ChangeRecord) -> list[str]:
    *earlier, last = change.exchanges
    identity = [] if last.identity == "user" else [f"(sent {SENDERS[last.identity]})"]
    after = [] if last.response.crash is None else last.response.crash.traceback.splitlines()
    changed = {name.lower() for name, _ in {*_lowered(change.before)} ^ {*_lowered(last.response)}} - {"content-length"}

    def answer(response: Response) -> list[str]:
        headers = tuple(pair for pair in response.headers if pair[0].lower() in changed)
        return [line for line in message_lines(replace(response, headers=headers), _BODY_BYTES) if line]

    return [
        *_section("Scenario", [f"{change.scenario}, in {shown_path(Path(change.recording))}"]),
        *_section("After", map(_step_line, earlier)),
        *_section("Request", filter(None, identity + message_lines(last.request, _BODY_BYTES))),
        *_section("Recorded", answer(change.before)),
        *_section("Now", answer(_without_boilerplate(last.response))),
        *_section("Traceback", after),
    ]


def _lowered(response: Response) -> list[tuple[str, str]]:
    return [(name.lower(), text) for name, text in response.headers]


def headline(finding: FindingRecord) -> str:
    doubt = "" if finding.reproduced else " (not confirmed)"
    return printable(f"{finding.oracle} in {finding.operation}: {finding.summary}{doubt}")


def replay_command(finding: FindingRecord, folder: Path, command: Sequence[str]) -> str:
    return command_line([*(command or ["pytest"]), f"--apifuzz-replay={shown_path(folder / finding.file)}"])


def exchange_lines(seen: Exchange) -> list[str]:
    """The request, the response and, where a crash has one, its stack trace."""
    crash = seen.response.crash
    identity = [] if seen.identity == "user" else [f"(sent {SENDERS[seen.identity]})"]
    return [
        *_section("At once", [_statuses(seen)] if seen.statuses else []),
        *_section("Request", identity + message_lines(seen.request, _BODY_BYTES)),
        *_section("Response", message_lines(_without_boilerplate(seen.response), _BODY_BYTES)),
        *_section("Traceback", crash.traceback.splitlines() if crash else ()),
    ]


def _without_boilerplate(response: Response) -> Response:
    """A crash's headers say nothing, and neither does the framework's error page where there is a stack trace."""
    if response.status < 500:
        return response
    return replace(response, headers=(), body=b"" if response.crash else response.body)


def _statuses(seen: Exchange) -> str:
    copies = ", ".join(str(status or "no answer") for status in seen.statuses)
    return f"{len(seen.statuses)} copies got {copies}" if copies else status_line(seen.response)


def _step_line(seen: Exchange) -> str:
    sender = "" if seen.identity == "user" else f" ({SENDERS[seen.identity]})"
    return f"{request_line(seen.request, 120)}{sender} -> {_statuses(seen)}"


def example_lines(finding: FindingRecord) -> list[str]:
    *earlier, last = finding.exchanges
    steps = []
    for number, seen in enumerate(earlier, 1):
        steps += [_step_line(seen), *(f"  {text}" for text in finding.evidence.get(number, ()))]
    compared = _section("Compared", [f"it {text}" for text in finding.evidence.get(len(finding.exchanges), ())])
    return [*_section("Changed", finding.changes), *_section("After", steps), *exchange_lines(last), *compared]


def _block(finding: FindingRecord, folder: Path, command: Sequence[str]) -> list[str]:
    site = site_of(finding)
    return [
        headline(finding),
        "",
        *_section("Cause", [finding.cause]),
        *_section("Site", [f"{site.file}:{site.line}, in {site.function}"] if site else []),
        *example_lines(finding),
        *_what_next(finding, folder, command),
    ]


def _what_next(finding: FindingRecord, folder: Path, command: Sequence[str]) -> list[str]:
    curl = finding.curl or ""
    if len(curl) > _CURL_CHARACTERS:
        curl = command_line(["apifuzz", "convert", shown_path(folder / finding.file), "--to", "curl"])
    # Indented lines still paste: a shell skips the blanks after a line break, and so does TOML.
    return [
        *_section("curl", curl.splitlines()),
        *_section("Replay", [replay_command(finding, folder, command)]),
        *(_ACCESS_RULE.format(json.dumps(finding.operation)).splitlines() if finding.oracle == "cross-user" else ()),
        "  No bug? Silence it in pyproject.toml:",
        *(f"{'':13}{line}" for line in rule_for(finding)),
    ]


def _section(title: str, lines: Iterable[str]) -> list[str]:
    return [f"  {'' if index else title + ':':11}{line}".rstrip() for index, line in enumerate(lines)]
