"""The causes as Markdown, for a comment on a pull request or a job's summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_apifuzz.formats.shell import command_line
from pytest_apifuzz.report.causes import Cause, causes_of
from pytest_apifuzz.report.changes import ChangeCause, by_cause
from pytest_apifuzz.report.failure import change_lines, example_lines, replay_command
from pytest_apifuzz.report.records import Results
from pytest_apifuzz.report.summary import counts_of_run
from pytest_apifuzz.report.text import counted, printable, shorten

_MOST_CHARACTERS = 55_000
"""GitHub refuses a comment of more than 65,536."""
_LISTED = 20


def render(results: Results, folder: Path) -> str:
    causes = causes_of(results.reported)
    new = [cause for cause in causes if cause.state == "new"]
    changes = by_cause(results.changes)
    counts = [counted(len(found), noun) for found, noun in ((changes, "change"), (new, "new cause")) if found]
    head = ", ".join(counts) or ("failed" if results.verdict else "nothing new")
    text = f"## apifuzz: {head}\n\n" + (f"**The run failed:** {_code(results.verdict)}\n\n" if results.verdict else "")
    text += f"{_code(results.title or 'API')}: {counts_of_run(results)}\n\n"
    if changes:
        text += "\n".join(["To accept the changes:", "", *_block([command_line(results.record_command)]), ""])
    sections = [*map(_change, changes), *(_section(cause, folder, results) for cause in new)]
    for number, lines in enumerate(sections):
        section = "\n".join(lines) + "\n\n"
        if len(text) + len(section) > _MOST_CHARACTERS:
            text += f"And {counted(len(sections) - number, 'more cause')}, in report.json.\n\n"
            break
        text += section
    others = [f"{cause.state}: {_code(cause.title)} in {_code(cause.reach)}" for cause in causes[len(new) :]]
    notes = [*(f"Known bug mended: {_code(Path(path).name)}" for path in results.mended), *map(_code, results.notes)]
    text += _list("What the recording lacks", [*map(_code, sorted(results.unrecorded))])
    text += f"The requests ran {code} of the app's code.\n\n" if (code := results.code.counts()) else ""
    text += "".join(_list(title.capitalize(), [*map(_code, lines)]) for title, lines in results.code.lists().items())
    return (text + _list("Causes that do not fail the run", others) + _list("Notes", notes)).rstrip() + "\n"


def _section(cause: Cause, folder: Path, results: Results) -> Iterator[str]:
    yield from (f"### {cause.severity.capitalize()}: {_code(cause.title)}", "")
    site = cause.site
    yield f"- Cause: {_code(cause.id)}" + (f", at {_code(f'{site.file}:{site.line}')}" if site else "")
    shown = ", ".join(map(_code, cause.operations[:5])) + ", ..." * (len(cause.operations) > 5)
    yield from (f"- {counted(len(cause.operations), 'operation')}: {shown}", "")
    yield from ("<details><summary>The smallest example</summary>", "")
    yield from _block(example_lines(cause.example))
    yield from _block([replay_command(cause.example, folder, results.replay_command)])
    yield "</details>"


def _change(cause: ChangeCause) -> Iterator[str]:
    yield from (f"### {cause.example.kind.capitalize()} change: {_code(cause.title)}", "")
    yield from ("<details><summary>An example</summary>", "", *_block(change_lines(cause.example)), "</details>")


def _list(title: str, lines: list[str]) -> str:
    shown = [*lines[:_LISTED], *([f"and {len(lines) - _LISTED:,} more, in report.json"] if lines[_LISTED:] else [])]
    return "\n".join([f"### {title}", "", *(f"- {line}" for line in shown), "", ""]) if lines else ""


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    """As code, text from an API is neither markup nor a link nor a mention."""
    text = shorten(printable(text), 200)
    fence, gap = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{gap}{text}{gap}{fence}"


def _block(lines: Iterable[str]) -> list[str]:
    text = "\n".join(map(printable, lines))
    return [f"{_fence(text, 3)}text", text, _fence(text, 3), ""]
