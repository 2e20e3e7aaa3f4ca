"""The terminal summary, which fits one screen however large the run was."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_apifuzz.formats.shell import command_line
from pytest_apifuzz.learned.records import OVERLAY_FILE
from pytest_apifuzz.report.access import advice_on_access
from pytest_apifuzz.report.blocked import blocked_lines
from pytest_apifuzz.report.causes import causes_of
from pytest_apifuzz.report.changes import by_cause
from pytest_apifuzz.report.coverage import measures, totals
from pytest_apifuzz.report.records import Results
from pytest_apifuzz.report.text import counted, printable, shorten, shown_path
from pytest_apifuzz.report.triage import unused_rules
from pytest_apifuzz.settings import Settings

_MOST_CAUSES = 10
_EXAMPLES = 3


def summary_lines(results: Results, settings: Settings, width: int = 120) -> list[str]:
    """Lines that hold something to copy are left whole; the others are cut to `width`."""
    lines = [*_causes(results, width), count_of_findings(results), "", count_of_operations(results)]
    lines = [] if results.only_compares else [*lines, *_coverage(results), ""]
    blocked = [] if results.only_compares else list(blocked_lines(results, _EXAMPLES, width))
    entries = [*((line, False) for line in lines), *blocked, *[("", False)] * bool(blocked)]
    entries += [(line, False) for line in _baseline(results, width)]
    lines = [printable(line) if is_whole else shorten(printable(line), width) for line, is_whole in entries]
    return lines + [printable(line) for line in _advice(results, settings)]


def counts_of_run(results: Results) -> str:
    fuzzing = [] if results.only_compares else [count_of_operations(results), count_of_findings(results)]
    return " ".join(f"{count}." for count in (*fuzzing, *([count_of_baseline(results)] if results.baseline else [])))


def count_of_operations(results: Results) -> str:
    head = f"{results.reached} of {counted(len(results.operations), 'operation')} reached"
    return f"{head} in {counted(results.requests, 'request')}, seed {results.seed}"


def count_of_baseline(results: Results) -> str:
    records = results.baseline.values()
    scenarios = counted(sum(record.scenarios for record in records), "scenario")
    whole = f"{scenarios} of {counted(sum(bool(record.scenarios) for record in records), 'operation')}"
    if any(record.recorded for record in records):
        unstable = sum(len(record.unstable) for record in records)
        left_out = f"; {counted(unstable, 'scenario')} left out as unstable" * bool(unstable)
        return f"Baseline: {whole} recorded; {counted(sum(it.rewritten for it in records), 'file')} changed{left_out}"
    changes = counted(len(by_cause(results.changes)), "change") if results.changes else "no change"
    return f"Baseline: {changes} in {whole}"


def _baseline(results: Results, width: int) -> Iterator[str]:
    if not results.baseline:
        return
    causes = by_cause(results.changes)
    yield count_of_baseline(results)
    for cause in causes[:_MOST_CAUSES]:
        title = textwrap.wrap(printable(cause.title), width - 12, max_lines=3, break_on_hyphens=False)
        yield from (f"  {'' if number else cause.example.kind:10}{line}" for number, line in enumerate(title))
    if causes[_MOST_CAUSES:]:
        yield f"  and {len(causes) - _MOST_CAUSES:,} more, in report.json"
    if lacking := sorted(results.unrecorded):
        more = f" and {len(lacking) - _EXAMPLES:,} more" * (len(lacking) > _EXAMPLES)
        yield f"The recording lacks {', '.join(lacking[:_EXAMPLES])}{more}"
    yield ""


def count_of_findings(results: Results) -> str:
    states = Counter(finding.state for finding in results.findings)
    others = [f"{states[state]:,} {state}" for state in ("unconfirmed", "known", "ignored") if states[state]]
    new = counted(states["new"], "new finding" if others else "finding") if states["new"] else "No new findings"
    return ", ".join([new, *others]) if results.findings else "No findings"


def _causes(results: Results, width: int) -> Iterator[str]:
    causes = causes_of(results.ranked("new", "unconfirmed"))
    if not causes:
        return
    yield counted(len(causes), "cause") + ", the gravest first" * bool(causes[1:])
    for cause in causes[:_MOST_CAUSES]:
        site, doubt = cause.site, " (not confirmed)" * (not cause.example.reproduced)
        title = textwrap.wrap(
            printable(cause.title + doubt), width - 10, max_lines=2, placeholder=" ...", break_on_hyphens=False
        )
        yield from (f"  {'' if number else cause.severity:8}{line}" for number, line in enumerate(title))
        yield f"{'':10}{cause.id}{f' at {site.file}:{site.line}' if site else ''}: {cause.reach}"
    if hidden := Counter(cause.oracle for cause in causes[_MOST_CAUSES:]):
        text = f"and {hidden.total():,} more, in report.json: " + ", ".join(
            f"{n:,} {name}" for name, n in hidden.items()
        )
        yield from textwrap.wrap(text, width, initial_indent="  ", subsequent_indent=" " * 10, break_on_hyphens=False)


def _coverage(results: Results) -> Iterator[str]:
    counts = {name: totals(levels) for name, levels in measures(results).items()}

    def shares(key: str, *names: str) -> str:
        return ", ".join(f"{counts[name][key]:,}/{counts[name]['total']:,} {name}" for name in names)

    yield "  sent:      " + shares("covered", "paths", "operations", "parameters", "values")
    yield "  succeeded: " + shares("succeeded", "paths", "operations", "parameters", "values")
    yield "  answered:  " + shares("covered", "statuses")
    if code := results.code.counts():
        yield f"  ran:       {code}"
        for title, lines in results.code.lists().items():
            yield f"  {title}" + f" ({len(lines):,}; report.json has all)" * bool(lines[_EXAMPLES:]) + ":"
            yield from (f"    {line}" for line in lines[:_EXAMPLES])
    elif results.code.was_watched:
        yield "  ran:       none of the project's own code; name the app's folder with --apifuzz-source"


def _advice(results: Results, settings: Settings) -> Iterator[str]:
    yield from _few([shorten(note, 400) for note in results.notes], "note")
    yield from advice_on_access(results)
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
    if results.changes or results.unrecorded:
        purpose = "accept these changes" if results.changes else "record what is lacking"
        yield f"To {purpose}: {command_line(results.record_command)}"
    if "overlay" in settings.write and results.operations:
        yield f"What the run learned: {shown_path(settings.folder / OVERLAY_FILE)}; apply it with --apifuzz-overlay"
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
