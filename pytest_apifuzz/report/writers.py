"""The output folder: report.json, the replay files, and whatever the chosen writers add."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.report.access import access_table, rules_to_paste
from pytest_apifuzz.report.causes import Cause, causes_of
from pytest_apifuzz.report.changes import ChangeCause, by_cause
from pytest_apifuzz.report.coverage import measures, totals
from pytest_apifuzz.report.outputs import BUILT_IN_WRITERS, Files, Writer
from pytest_apifuzz.report.records import FindingRecord, Level, Results
from pytest_apifuzz.report.triage import StoredBug, stored_files, unused_rules
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.settings import Settings, nearest
from pytest_apifuzz.wire.messages import Request, Response

REPORT_FORMAT = 1
_BODY_BYTES = 20_000
_FAILURES_SHOWN = 5


def chosen_writers(settings: Settings, writers: Sequence[Writer] = BUILT_IN_WRITERS) -> list[Writer]:
    """Raises `UsageError` for an unknown name. Of two writers with one name, the later wins."""
    by_name = {writer.name.lower(): writer for writer in writers}
    for name in settings.write:
        if name not in by_name:
            raise UsageError(f"bad setting: write: unknown output {name!r}; {nearest(name, by_name)}")
    return [by_name[name] for name in dict.fromkeys(settings.write)]


def prepare_folder(out: Path) -> None:
    """A folder that already holds the user's own files is not hidden from git."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        if not (out / ".gitignore").exists() and (out.name == ".apifuzz" or not any(out.iterdir())):
            with suppress(UsageError):  # On a full disk, the findings are still worth seeing.
                write_atomically(out / ".gitignore", "*\n")
    except OSError as error:
        raise UsageError(f"cannot use {out} as the output folder: {error.strerror}") from None


def write_atomically(path: Path, content: str | bytes) -> None:
    draft = path.with_name(f".{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_replays(findings: Iterable[FindingRecord], settings: Settings) -> None:
    """Called as findings arrive, so that even a killed run keeps them. `write_results` says if it cannot."""
    with suppress(UsageError):
        prepare_folder(settings.out)
        for finding in findings:
            if finding.state != "ignored":
                _write_replay(finding, settings.folder)


def _write_replay(finding: FindingRecord, folder: Path) -> None:
    # Writing it again could fail on a disk that has filled up since.
    with suppress(OSError):
        if (folder / finding.file).read_bytes() == finding.replay.encode(errors="backslashreplace"):
            return
    write_atomically(folder / finding.file, finding.replay)


def write_results(results: Results, settings: Settings, writers: Sequence[Writer] = BUILT_IN_WRITERS) -> None:
    """Writes all that it can, and then raises `UsageError` for the rest."""
    folder, failures = settings.folder, list[str]()

    def attempt(write: Callable[..., None], *arguments: Any) -> None:
        try:
            write(*arguments)
        except UsageError as error:
            failures.append(str(error))

    def write_with(writer: Writer) -> None:
        _replace_files(folder, writer.name, writer(results, settings))

    attempt(prepare_folder, settings.out)
    for finding in results.reported:
        attempt(_write_replay, finding, folder)
    attempt(write_atomically, folder / "report.json", json.dumps(report(results, settings), indent=1) + "\n")
    if results.baseline:
        replays = {cause.example.file: cause.example.replay for cause in by_cause(results.changes)}
        attempt(_replace_files, folder, "changes", replays)
    if not failures:  # The last run's report names the older files.
        _remove_outdated(results, settings)
    for writer in chosen_writers(settings, writers):
        attempt(write_with, writer)
    if failures:
        more = [f"and {len(failures) - _FAILURES_SHOWN} more files"] * (len(failures) > _FAILURES_SHOWN)
        advice = "Where such a file exists, it is from an earlier run. The findings of this run are shown above."
        raise UsageError("\n".join([*failures[:_FAILURES_SHOWN], *more, advice]))


def _replace_files(folder: Path, writer: str, files: Files) -> None:
    """Also removes what the same writer wrote last time but no longer does, such as the test of a mended bug."""
    listing = folder / ".written" / quote(writer, safe="")
    for name, content in files.items():
        write_atomically(folder / name, content)
    with suppress(OSError):
        for name in set(listing.read_text(encoding="utf-8").splitlines()) - files.keys():
            if (folder / name).resolve().is_relative_to(folder.resolve()):
                (folder / name).unlink(missing_ok=True)
    write_atomically(listing, "\n".join(files))


def _remove_outdated(results: Results, settings: Settings) -> None:
    fuzzed = {label for label, operation in results.operations.items() if operation.fuzzed}
    current = {settings.folder / finding.file for finding in results.reported}
    kept = [path.resolve() for path in (settings.known, *settings.replay) if path]
    for path in stored_files(settings.folder / "bugs") if fuzzed else ():
        if path not in current and not any(map(path.resolve().is_relative_to, kept)):
            with suppress(UsageError):  # A file that we cannot read is somebody's work in progress.
                if StoredBug.read(path).claim.operation in fuzzed:
                    path.unlink()


def report(results: Results, settings: Settings) -> dict[str, Any]:
    return {
        "format": REPORT_FORMAT,
        "title": results.title,
        "seed": results.seed,
        "requests": results.requests,
        "verdict": results.verdict,
        "causes": [_cause(cause) for cause in causes_of(results.reported)],
        "operations": [
            {
                "operation": label,
                "requests": operation.requests,
                "statuses": dict(sorted(operation.statuses.items())),
                "reached": operation.reached,
                "blocker": operation.blocker,
                "root": operation.root and asdict(operation.root),
            }
            for label, operation in results.operations.items()
        ],
        "findings": [_finding(finding) for finding in results.reported],
        "ignored": [_finding(finding) | {"replay": None} for finding in results.ranked("ignored")],
        "coverage": {
            name: {
                **totals(levels),
                "missing": [item for item, level in levels.items() if level is Level.MISSING],
                "never_succeeded": [
                    item for item, level in levels.items() if level is Level.SENT and name != "statuses"
                ],
            }
            for name, levels in measures(results).items()
        },
        "code": results.code.as_json(),
        "access": {"operations": access_table(results), "rules_to_paste": rules_to_paste(results)},
        "changes": [_change(cause) for cause in by_cause(results.changes)],
        "baseline": {
            "operations": {label: asdict(record) for label, record in sorted(results.baseline.items())},
            "lacks": sorted(results.unrecorded),
        },
        "mended": results.mended,
        "unused_rules": [rule.model_dump(exclude_none=True) for rule in unused_rules(settings.ignore, results)],
        "leftovers": results.leftovers,
        "notes": results.notes,
    }


def _cause(cause: Cause) -> dict[str, Any]:
    keys = ("id", "oracle", "title", "severity", "state", "operations")
    site = cause.site
    return {**{key: getattr(cause, key) for key in keys}, "site": site and asdict(site), "replay": cause.example.file}


def _finding(finding: FindingRecord) -> dict[str, Any]:
    keys = ("operation", "cause", "oracle", "summary", "reproduced", "state", "excuse", "field", "changes")
    exchanges = _exchanges(finding.exchanges)
    return {**{key: getattr(finding, key) for key in keys}, "replay": finding.file, "exchanges": exchanges}


def _change(cause: ChangeCause) -> dict[str, Any]:
    example = cause.example
    return {
        "id": example.cause,
        "title": cause.title,
        "operations": cause.operations,
        **{key: getattr(example, key) for key in ("operation", "kind", "fails", "scenario")},
        "replay": example.file,
        "exchanges": _exchanges(example.exchanges),
        "recorded": {"status": example.before.status, **_message(example.before)},
    }


def _exchanges(exchanges: Iterable[Exchange]) -> list[dict[str, Any]]:
    return [
        {
            "as": seen.identity,
            "request": {"method": seen.request.method, "url": seen.request.url, **_message(seen.request)},
            "response": {"status": seen.response.status, **_message(seen.response)},
            **({"traceback": seen.response.crash.traceback} if seen.response.crash else {}),
        }
        for seen in exchanges
    ]


def _message(message: Request | Response) -> dict[str, Any]:
    body = message.body[:_BODY_BYTES]
    view: dict[str, Any] = {"headers": message.headers, "body_bytes": len(message.body)}
    try:
        return view | {"body": body.decode()}
    except UnicodeDecodeError:
        return view | {"body_base64": base64.b64encode(body).decode()}
