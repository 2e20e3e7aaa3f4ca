"""The report as one self-contained HTML page."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pytest_apifuzz.formats.shell import command_line
from pytest_apifuzz.report import access, text
from pytest_apifuzz.report.blocked import blocked_groups
from pytest_apifuzz.report.causes import causes_of
from pytest_apifuzz.report.changes import by_cause
from pytest_apifuzz.report.coverage import measures, status_levels, totals
from pytest_apifuzz.report.failure import replay_command
from pytest_apifuzz.report.records import Level, Results
from pytest_apifuzz.report.summary import counts_of_run
from pytest_apifuzz.report.templating import templates
from pytest_apifuzz.report.triage import rule_for
from pytest_apifuzz.spec.model import PATH_VARIABLE


@dataclass
class Branch:
    """An operation in the dependency graph, drawn once, beneath the one that fills the end of its path."""

    operation: str
    needs: dict[str, str] = field(default_factory=dict)
    """The producer of each value, by the value's name."""
    ancestors: tuple[str, ...] = ()
    size: int = 0
    children: list[Branch] = field(default_factory=list)


def forest(edges: Iterable[tuple[str, str, str]]) -> list[Branch]:
    """Trees stay readable at sizes where boxes and arrows do not. Of several producers of a value, one counts."""
    branches: dict[str, Branch] = {}
    for consumer, producer, name in edges:
        branches.setdefault(consumer, Branch(consumer)).needs.setdefault(name, producer)
        branches.setdefault(producer, Branch(producer))
    parents: dict[str, str] = {}

    def lineage(label: str) -> tuple[str, ...]:
        return (*lineage(parents[label]), label) if label in parents else (label,)

    for label, branch in branches.items():
        producers = [branch.needs[name] for name in PATH_VARIABLE.findall(label) if name in branch.needs]
        if parent := next((producer for producer in reversed(producers) if label not in lineage(producer)), None):
            parents[label] = parent
    top = Branch("")
    for label, branch in branches.items():
        branch.ancestors = lineage(label)[:-1]
        (branches[parents[label]] if label in parents else top).children.append(branch)
        for ancestor in branch.ancestors:
            branches[ancestor].size += 1
    for branch in top, *branches.values():
        branch.children.sort(key=lambda child: (-child.size, child.operation.split(" ", 1)[::-1]))
    return [root for root in top.children if root.size or root.needs]


def render(results: Results, folder: Path) -> str:
    environment = templates()
    environment.filters |= {"printable": text.printable, "counted": text.counted, "totals": totals}
    failing: dict[str, list[int]] = {}
    numbers = {finding.name: number for number, finding in enumerate(results.findings)}
    for finding in results.ranked("new"):
        failing.setdefault(finding.operation, []).append(numbers[finding.name])
    return environment.get_template("report.html").render(
        blocked=blocked_groups(results),
        results=results,
        causes={state: causes_of(results.ranked(state)) for state in ("new", "unconfirmed", "known", "ignored")},
        numbers=numbers,
        failing=failing,
        rows={label: number for number, label in enumerate(results.operations)},
        measures=measures(results),
        small=len(results.operations) <= 40,
        forest=forest(results.edges),
        counts=counts_of_run(results),
        changes=by_cause(results.changes),
        record_command=command_line(results.record_command),
        replay_command=lambda finding: replay_command(finding, folder, results.replay_command),
        replay_file=lambda finding: text.shown_path(folder / finding.file),
        rule_for=rule_for,
        status_levels=status_levels,
        access=access,
        text=text,
        Level=Level,
    )
