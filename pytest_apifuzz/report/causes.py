"""A run's findings as people read them: by cause, the gravest first."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from pytest_apifuzz.model.trigger import Kind
from pytest_apifuzz.replay.causes import is_about_null
from pytest_apifuzz.report.records import FindingRecord, State
from pytest_apifuzz.report.text import counted, shorten, shown_path
from pytest_apifuzz.settings import CRASHES, ORACLES
from pytest_apifuzz.wire.messages import Site

Severity = Literal["high", "medium", "low"]
_EXAMPLES = 3


@dataclass(frozen=True)
class Cause:
    findings: tuple[FindingRecord, ...]
    """The best example comes first."""

    @property
    def example(self) -> FindingRecord:
        return self.findings[0]

    @property
    def id(self) -> str:
        return self.example.cause

    @property
    def oracle(self) -> str:
        return self.example.oracle

    @property
    def state(self) -> State:
        return self.example.state

    @property
    def operations(self) -> list[str]:
        return sorted({finding.operation for finding in self.findings})

    @property
    def severity(self) -> Severity:
        """High for a crash or a breach of access, and low for a gap in the document."""
        rank = self.example.rank
        is_high, is_low = rank <= ORACLES.index("mass-assignment"), rank >= ORACLES.index("response-schema")
        return "high" if is_high else "low" if is_low else "medium"

    @property
    def site(self) -> Site | None:
        return next(filter(None, map(site_of, self.findings)), None)

    @property
    def title(self) -> str:
        """What goes wrong, and what triggers it."""
        example = self.example
        if example.oracle in CRASHES:
            return self._crash_title()
        names = [f'"{name}"' for name, _ in Counter(finding.signature for finding in self.findings).most_common()]
        if names[1:] and is_about_null(example.oracle, example.field, example.exchanges[-1].response):
            return f"{len(names)} fields are null, which the document does not allow: {_few(names, ', ')}"
        differ = any(finding.summary != example.summary for finding in self.findings)
        return example.summary + ", and the like" * differ

    def _crash_title(self) -> str:
        symptom, _, when = self.example.summary.partition(" when ")
        if any(finding.summary.partition(" when ")[2] != when for finding in self.findings):
            triggers = Counter(seen.trigger for finding in self.findings for seen in finding.identity.seen)
            kinds = [set(trigger.split(", ")) for trigger, _ in triggers.most_common()]
            least = [sorted(each) for each in kinds if not any(other < each for other in kinds)]
            whens = [" and ".join(Kind.read(kind).words for kind in each) for each in least]
            when = _few([words for words in whens if words], ", or ")
        crashes = [crash for finding in self.findings if (crash := finding.exchanges[-1].response.crash)]
        if crashes and crashes[0].error:
            shared = set.intersection(*(set(crash.message.split()) for crash in crashes))
            said = " ".join(word if word in shared else "..." for word in crashes[0].message.split())
            message = re.sub(r"(\.\.\. )+\.\.\.", "...", said)
            symptom = crashes[0].error + f" ({shorten(message, 100)})" * bool(message)
        return f"{symptom} when {when}" if when else symptom

    @property
    def reach(self) -> str:
        """Where it shows."""
        count, example = len(self.operations), self.example.operation
        return example if count == 1 else f"{counted(count, 'operation')}, such as {example}"


def causes_of(findings: Iterable[FindingRecord]) -> list[Cause]:
    """New ones first, then the gravest, then the most widespread."""
    grouped: dict[str, list[FindingRecord]] = {}
    for finding in sorted(findings, key=_as_example):
        grouped.setdefault(finding.cause, []).append(finding)
    causes = [Cause(tuple(group)) for group in grouped.values()]
    return sorted(causes, key=lambda it: (get_args(State).index(it.state), it.example.rank, -len(it.operations), it.id))


def _as_example(finding: FindingRecord) -> tuple[object, ...]:
    size = sum(len(seen.request.target) + len(seen.request.body) for seen in finding.exchanges)
    is_untraced = finding.exchanges[-1].response.crash is None
    state = get_args(State).index(finding.state)
    # A crash with no changed value rests on what the server held, so a new server would not show it.
    doubts = not finding.reproduced, not finding.changes, is_untraced
    return state, doubts, len(finding.exchanges), size, finding.operation, finding.name


def site_of(finding: FindingRecord) -> Site | None:
    crash = finding.exchanges[-1].response.crash
    if (site := crash.where if crash else finding.site) is None:
        return None
    file = Path(site.file)
    return replace(site, file=Path(shown_path(file)).as_posix()) if file.is_absolute() else site


def _few(words: list[str], separator: str) -> str:
    return separator.join(words[:_EXAMPLES]) + ", ..." * (len(words) > _EXAMPLES)
