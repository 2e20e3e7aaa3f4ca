"""The text of a failed item."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_apifuzz.formats.shell import command_line
from pytest_apifuzz.report.records import FindingRecord
from pytest_apifuzz.report.text import SENDERS, counted, message_lines, printable, request_line, status_line
from pytest_apifuzz.report.triage import rule_for
from pytest_apifuzz.scenario.model import Exchange

_IN_FULL = 3
_BODY_BYTES = 600
_CURL_CHARACTERS = 2000


def failure_text(findings: Iterable[FindingRecord], folder: Path, command: Sequence[str] = ("pytest",)) -> str:
    """The first line stands alone, for pytest's short summary. `command` is what `--apifuzz-replay` is added to."""
    ranked = sorted(findings, key=lambda finding: finding.rank)
    blocks = [_block(finding, folder, command) for finding in ranked[:_IN_FULL]]
    if len(ranked) > 1:
        blocks[0][0] += f" (and {counted(len(ranked) - 1, 'more finding')})"
    for finding in ranked[_IN_FULL:]:
        blocks.append([headline(finding), *_what_next(finding, folder, command)])
    return "\n\n".join("\n".join(printable(line) for line in block) for block in blocks)


def headline(finding: FindingRecord) -> str:
    doubt = "" if finding.reproduced else " (not confirmed)"
    return printable(f"{finding.oracle} in {finding.operation}: {finding.summary}{doubt}")


def shown_path(path: Path) -> str:
    """Relative to the working folder, if it is in there."""
    return os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)


def exchange_lines(seen: Exchange) -> list[str]:
    """The request, the response and, after a crash in process, the app's traceback."""
    crash = seen.response.crash
    identity = [] if seen.identity == "user" else [f"(sent {SENDERS[seen.identity]})"]
    return [
        *_section("At once", [_statuses(seen)] if seen.statuses else []),
        *_section("Request", identity + message_lines(seen.request, _BODY_BYTES)),
        *_section("Response", message_lines(seen.response, _BODY_BYTES)),
        *_section("Traceback", crash.traceback.splitlines() if crash else ()),
    ]


def _statuses(seen: Exchange) -> str:
    copies = ", ".join(str(status or "no answer") for status in seen.statuses)
    return f"{len(seen.statuses)} copies got {copies}" if copies else status_line(seen.response)


def _block(finding: FindingRecord, folder: Path, command: Sequence[str]) -> list[str]:
    *earlier, last = finding.exchanges
    steps = [f"{request_line(seen.request, 120)} -> {_statuses(seen)}" for seen in earlier]
    return [
        headline(finding),
        "",
        *_section("Changed", finding.changes),
        *_section("After", steps),
        *exchange_lines(last),
        *_what_next(finding, folder, command),
    ]


def _what_next(finding: FindingRecord, folder: Path, command: Sequence[str]) -> list[str]:
    path = shown_path(folder / finding.file)
    curl = finding.curl or ""
    if len(curl) > _CURL_CHARACTERS:
        curl = command_line(["apifuzz", "convert", path, "--to", "curl"])
    # Indented lines still paste: a shell skips the blanks after a line break, and so does TOML.
    return [
        *_section("curl", curl.splitlines()),
        *_section("Replay", [command_line([*command, f"--apifuzz-replay={path}"])]),
        "  No bug? Silence it in pyproject.toml:",
        *(f"{'':13}{line}" for line in rule_for(finding)),
    ]


def _section(title: str, lines: Iterable[str]) -> list[str]:
    return [f"  {'' if index else title + ':':11}{line}".rstrip() for index, line in enumerate(lines)]
