"""The terminal summary, which fits one screen however large the run was."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pytest_apifuzz.formats.shell import command_line
from pytest_apifuzz.replay.causes import is_about_null
from pytest_apifuzz.report.coverage import measures, totals
from pytest_apifuzz.report.failure import shown_path
from pytest_apifuzz.report.records import FindingRecord, Results
from pytest_apifuzz.report.text import counted, printable, shorten
from pytest_apifuzz.report.triage import unused_rules
from pytest_apifuzz.settings import CRASHES, Settings

_FINDING_LINES = 18
_EXAMPLES = 3
_NULLS = "fields are null, which the document does not allow"


def summary_lines(results: Results, settings: Settings, width: int = 120) -> list[str]:
    """Lines that hold something to copy are left whole; the others are cut to `width`."""
    head = f"{results.reached} of {counted(len(results.operations), 'operation')} reached"
    lines = [f"{head} in {counted(results.requests, 'request')}, seed {results.seed}", *_coverage(results)]
    lines += [*_findings(results, width), *_unreached(results)]
    lines = [shorten(printable(line), width) for line in lines]
    return lines + [printable(line) for line in _advice(results, settings)]


def fold(findings: Iterable[FindingRecord]) -> list[list[FindingRecord]]:
    """Findings that share a cause, the gravest cause first and then the most widespread."""
    causes: dict[tuple[str, str], list[FindingRecord]] = {}
    for finding in findings:
        causes.setdefault((finding.oracle, _cause(finding)), []).append(finding)
    return sorted(causes.values(), key=lambda group: (group[0].rank, -len(group)))


def described(group: Sequence[FindingRecord]) -> str:
    """What the findings of one cause have in common."""
    if len({finding.summary for finding in group}) == 1:
        return group[0].summary
    if _cause(group[0]) != _NULLS:
        return _cause(group[0])
    fields = [f'"{name}"' for name, _ in Counter(finding.signature for finding in group).most_common()]
    return f"{len(fields)} {_NULLS}: {', '.join(fields[:_EXAMPLES])}{', ...' if fields[_EXAMPLES:] else ''}"


def _cause(finding: FindingRecord) -> str:
    """The summary without what tells one operation's sighting from another's."""
    if is_about_null(finding.oracle, finding.field, finding.exchanges[-1].response):
        return _NULLS
    crash = finding.exchanges[-1].response.crash
    if crash is None or finding.oracle not in CRASHES:
        return finding.summary
    # The site alone may be a helper through which every query goes.
    message = crash.traceback.strip().rpartition("\n")[2].partition(": ")[2]
    return ": ".join(filter(None, [crash.site, re.sub(r"""'.*'|".*"|\d+""", "...", message)]))


def _coverage(results: Results) -> Iterator[str]:
    counts = {name: totals(levels) for name, levels in measures(results).items()}

    def shares(key: str, *names: str) -> str:
        return ", ".join(f"{counts[name][key]:,}/{counts[name]['total']:,} {name}" for name in names)

    yield "  sent:      " + shares("covered", "paths", "operations", "parameters", "values")
    yield "  succeeded: " + shares("succeeded", "paths", "operations", "parameters", "values")
    yield "  answered:  " + shares("covered", "statuses")


def _findings(results: Results, width: int) -> Iterator[str]:
    states = Counter(finding.state for finding in results.findings)
    others = [f"{states[state]:,} {state}" for state in ("unconfirmed", "known", "ignored") if states[state]]
    new = counted(states["new"], "new finding" if others else "finding") if states["new"] else "No new findings"
    yield ""
    yield ", ".join([new, *others]) if results.findings else "No findings"
    kinds: dict[str, list[list[FindingRecord]]] = {}
    for group in fold(results.ranked("new")):
        kinds.setdefault(group[0].oracle, []).append(group)
    if states["unconfirmed"]:
        kinds["unconfirmed"] = fold(results.ranked("unconfirmed"))
    rows: list[tuple[str, str]] = []
    for (kind, groups), room in zip(kinds.items(), _shares([len(groups) for groups in kinds.values()]), strict=True):
        shown = groups if room >= len(groups) else groups[: max(room - 1, 1)]
        rows.append((f"{kind} ({sum(map(len, groups)):,})", _cause_line(shown[0])))
        rows += [("", _cause_line(group)) for group in shown[1:]]
        if hidden := sum(map(len, groups[len(shown) :])):
            title, text = rows.pop() if room == 1 else ("", "...")
            rows.append((title, f"{shorten(text, width - 45)} and {hidden:,} more"))
    gutter = max((len(title) for title, _ in rows), default=0)
    spare = _FINDING_LINES - len(rows)
    for title, text in rows:
        # A row takes a second line while the screen has room; otherwise it is cut.
        first, *rest = textwrap.wrap(printable(text), max(width - gutter - 4, 20), break_on_hyphens=False)
        wraps = bool(rest) and spare > 0
        spare -= wraps
        yield f"  {title:{gutter}}  {first if wraps else text}"
        if wraps:
            yield f"  {'':{gutter}}    {' '.join(rest)}"


def _shares(wanted: Sequence[int]) -> list[int]:
    """Lines for each kind: one each, then the spare ones by turns, the gravest kind taking two at a turn."""
    shares = [1] * len(wanted)
    for _ in range(_FINDING_LINES):
        for index in [0, *range(len(wanted))] if wanted else ():
            if shares[index] < wanted[index] and sum(shares) < _FINDING_LINES:
                shares[index] += 1
    return shares


def _cause_line(group: Sequence[FindingRecord]) -> str:
    operations = {finding.operation for finding in group}
    if len(operations) > 1:
        return f"{len(operations)} operations: {described(group)}"
    return f"{group[0].operation}: {described(group)}"


def _unreached(results: Results) -> Iterator[str]:
    blocked = {label: record.blocker for label, record in results.operations.items() if record.blocker}
    if not blocked:
        return
    by_status: dict[object, list[str]] = {}
    for label, blocker in blocked.items():
        by_status.setdefault(results.operations[label].blocker_status or blocker, []).append(label)
    yield ""
    yield f"{counted(len(blocked), 'operation')} never succeeded"
    groups = [[label] for label in blocked] if len(blocked) <= _EXAMPLES else list(by_status.values())
    for first, *rest in sorted(groups, key=len, reverse=True)[:_EXAMPLES]:
        yield f"  {first}{f' and {len(rest)} more' if rest else ''}: {blocked[first]}"


def _advice(results: Results, settings: Settings) -> Iterator[str]:
    yield ""
    yield from _few([shorten(note, 400) for note in results.notes], "note")
    if results.leftovers:
        yield f"Left on the server: {counted(len(results.leftovers), 'resource')}, listed in report.json"
    if results.coerced:
        yield f"The server converted types in {counted(results.coerced, 'request')}; `strict = true` reports that"
    rules = [rule.model_dump(exclude_none=True) for rule in unused_rules(settings.ignore, results)]
    described = [", ".join(f"{key} = {value!r}" for key, value in rule.items()) for rule in rules]
    yield from _few([f"Unused ignore rule: {rule}" for rule in described], "unused rule")
    if results.mended:
        paths = [shown_path(Path(path)) for path in results.mended]
        yield from _few([f"Known bug mended: {path}" for path in paths], "mended bug")
        if replayed := next((path for path in settings.replay if path.is_dir() and path != settings.known), None):
            yield f"  To fail if one returns, move its file to {shown_path(replayed)}, which this run replays."
        else:
            yield "  To fail if one returns, move its file to another folder, such as tests/regressions,"
            yield "  and replay that folder in every run: --apifuzz-replay=tests/regressions"
    if results.ranked("new"):
        yield "To accept these findings as known bugs: " + _accept_command(settings)
    yield f"Report: {shown_path(settings.folder / ('report.html' if 'html' in settings.write else 'report.json'))}"


def _accept_command(settings: Settings) -> str:
    folder = shown_path(settings.folder)
    known = shown_path(settings.known) if settings.known else "tests/known_bugs"
    return command_line(
        ["apifuzz", "accept", f"--known={known}", *([] if folder == ".apifuzz" else [f"{folder}/bugs"])]
    )


def _few(lines: Sequence[str], noun: str) -> Iterator[str]:
    yield from lines[:_EXAMPLES]
    if len(lines) > _EXAMPLES:
        yield f"... and {counted(len(lines) - _EXAMPLES, f'more {noun}')}, in report.json"
