"""The causes as SARIF 2.1.0, which code scanning shows beside the code."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from pytest_apifuzz.formats.shell import command_line
from pytest_apifuzz.report.causes import Cause, causes_of
from pytest_apifuzz.report.changes import ChangeCause, by_cause
from pytest_apifuzz.report.failure import replay_command
from pytest_apifuzz.report.records import Results
from pytest_apifuzz.report.text import printable

_LEVELS = {"high": "error", "medium": "warning", "low": "note"}


def render(results: Results, folder: Path) -> str:
    causes, here = causes_of(results.reported), Path.cwd()
    root = next((place for place in (here, *here.parents) if (place / ".git").exists()), here)
    document = ""
    with suppress(OSError):  # It may have come from a server.
        document = Path(results.document).read_text(encoding="utf-8", errors="replace")

    def result(cause: Cause) -> dict[str, Any]:
        site, example = cause.site, cause.example
        file, line = (site.file, site.line) if site else (results.document, _line_of(example.operation, document))
        place = {"artifactLocation": {"uri": quote(_below(root, file))}, "region": {"startLine": max(line, 1)}}
        command = replay_command(example, folder, results.replay_command)
        return {
            "ruleId": cause.oracle,
            "level": "note" if cause.state == "unconfirmed" else _LEVELS[cause.severity],
            "message": {"text": _plain(f"{cause.title}. Seen in {cause.reach}. Replay: {command}")},
            "locations": [{"physicalLocation": place}],
            "partialFingerprints": {"apifuzzCause/v1": cause.id},
            "properties": {"operations": cause.operations},
        } | ({"suppressions": [{"kind": "external", "justification": "a known bug"}]} if cause.state == "known" else {})

    def change(cause: ChangeCause) -> dict[str, Any]:
        example = cause.example
        place = {"artifactLocation": {"uri": quote(_below(root, example.recording))}, "region": {"startLine": 1}}
        return {
            "ruleId": f"{example.kind}-change",
            "level": "error" if example.fails else "note",
            "message": {"text": _plain(f"{cause.title}. To accept it: {command_line(results.record_command)}")},
            "locations": [{"physicalLocation": place}],
            "partialFingerprints": {"apifuzzCause/v1": example.cause},
            "properties": {"operations": cause.operations},
        }

    found = [*map(change, by_cause(results.changes)), *map(result, causes)]
    rules = [{"id": name, "shortDescription": {"text": name}} for name in dict.fromkeys(it["ruleId"] for it in found)]
    problems = [{"level": "error", "message": {"text": _plain(results.verdict)}}] if results.verdict else []
    run = {
        "tool": {"driver": {"name": "pytest-apifuzz", "version": version("pytest-apifuzz"), "rules": rules}},
        "invocations": [{"executionSuccessful": not problems, "toolExecutionNotifications": problems}],
        "results": found,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _plain(text: str) -> str:
    """In a message, brackets make a link, and a number in braces stands for an argument."""
    return re.sub(r"\{(\d+)\}", r"{{\1}}", re.sub(r"([\[\]])", r"\\\1", printable(text)))


def _below(root: Path, file: str) -> str:
    """A server in a container knows its files under another folder than the repository does."""
    if (local := Path(file).resolve()).is_relative_to(root.resolve()) and local.is_file():
        return local.relative_to(root.resolve()).as_posix()
    parts = [part for part in PurePosixPath(file.replace("\\", "/")).parts if part not in ("/", "..")]
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    return next((ending for ending in endings if (root / ending).is_file()), "/".join(parts))


def _line_of(operation: str, document: str) -> int:
    """By its keys, as JSON and YAML both write them."""
    position = 0
    for key in "paths", operation.partition(" ")[2], operation.partition(" ")[0].lower():
        if found := re.compile(rf"""(?<![^\s{{,])["']?{re.escape(key)}["']?\s*:""").search(document, position):
            position = found.start()
    return document.count("\n", 0, position) + 1
