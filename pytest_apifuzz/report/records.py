"""The results of a run as plain records: free of secrets, mergeable, and able to cross between processes."""

from __future__ import annotations

import base64
import dataclasses
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter

from pytest_apifuzz.formats import native
from pytest_apifuzz.formats.curl import curl_as
from pytest_apifuzz.formats.curl_script import curl_script
from pytest_apifuzz.formats.markers import redacted_exchanges
from pytest_apifuzz.learned.records import Learned
from pytest_apifuzz.report.changes import BaselineRecord, ChangeRecord
from pytest_apifuzz.report.code import CodeRecord
from pytest_apifuzz.report.evidence import evidence
from pytest_apifuzz.report.identity import BugIdentity
from pytest_apifuzz.scenario.model import Exchange, Scenario
from pytest_apifuzz.settings import CRASHES, ORACLES
from pytest_apifuzz.wire.messages import Site

if TYPE_CHECKING:
    from pytest_apifuzz.engine.results import Finding
    from pytest_apifuzz.wire.credentials import Credentials
    from pytest_apifuzz.wire.redaction import Redactor

State = Literal["new", "unconfirmed", "known", "ignored"]
"""Only a new finding fails its item."""
_DOCUMENT_GAPS = ORACLES.index("response-schema")


def redacted(seen: Exchange, redactor: Redactor) -> Exchange:
    return replace(
        seen,
        request=redactor.request(seen.request),
        response=redactor.response(seen.response),
        settled=None,
        inside=None,
    )


@dataclass(frozen=True)
class FindingRecord:
    name: str
    operation: str
    oracle: str
    summary: str
    group: str
    field: str | None
    changes: tuple[str, ...]
    reproduced: bool
    exchanges: tuple[Exchange, ...]
    replay: str
    """The text of its replay file."""
    identity: BugIdentity
    curl: str | None = None
    """A shell script, with the set-up."""
    state: State = "new"
    excuse: str | None = None
    """The known bug's file, or the ignore rule's reason."""
    has_credentials: bool = True
    """Whether the user's requests were sent with headers or cookies that its exchanges do not show."""
    signature: str = ""
    """For a field that breaks its schema, its name in the document: `User.email`."""
    attempt: int | None = None
    """The number of that request, if reads follow it."""
    evidence: dict[int, list[str]] = dataclasses.field(default_factory=dict)
    """What a check has compared, by the number of the request."""
    site: Site | None = None
    """The line at fault, for a finding that is no crash."""

    @classmethod
    def of(
        cls,
        finding: Finding,
        identity: BugIdentity,
        redactor: Redactor,
        live: Mapping[str, Credentials] | None,
        values: Mapping[str, Any],
    ) -> FindingRecord:
        """Not yet triaged. `live` has the credentials of a target that curl can reach, `values` the configured ones."""
        claim = finding.claim
        exchanges = redacted_exchanges(finding.exchanges, redactor)
        return cls(
            name=finding.name,
            operation=claim.operation,
            oracle=claim.oracle,
            summary=redactor.text(claim.summary),
            group=claim.group,
            field=claim.field and redactor.text(claim.field),
            changes=tuple(map(redactor.text, finding.changes)),
            signature="" if claim.oracle in CRASHES else redactor.text(finding.signature),
            attempt=claim.attempt,
            evidence=evidence(claim, exchanges),
            reproduced=finding.reproduced,
            exchanges=exchanges,
            replay=native.dump(replace(finding.scenario, claim=identity.put_in(claim)), redactor),
            identity=identity,
            site=finding.site,
            curl=_curl(finding, exchanges[-1], redactor, live, values) if live else None,
            state="new" if finding.reproduced or claim.oracle in CRASHES else "unconfirmed",
        )

    @property
    def cause(self) -> str:
        return self.identity.cause

    @property
    def status(self) -> int:
        """Of the request that should not have been answered so."""
        return self.exchanges[(self.attempt or 0) - 1].response.status

    @property
    def file(self) -> str:
        """Its replay file, below the output folder."""
        return f"bugs/{self.name}.replay.yaml"

    @property
    def rank(self) -> float:
        """Lower is graver. A user's own oracle comes just above the gaps in the document."""
        return ORACLES.index(self.oracle) if self.oracle in ORACLES else _DOCUMENT_GAPS - 0.5

    @cached_property
    def scenario(self) -> Scenario:
        return native.parse(self.replay.encode(), self.file)


def _curl(
    finding: Finding, last: Exchange, redactor: Redactor, live: Mapping[str, Credentials], values: Mapping[str, Any]
) -> str | None:
    def command(seen: Exchange) -> str:
        return curl_as(replace(seen, request=redactor.request(seen.request)), live[seen.identity])

    scenario = finding.scenario
    if script := curl_script(scenario, values, command):
        return redactor.configured(script)
    return None if scenario.steps[1:] or scenario.is_simultaneous else curl_as(last, live[last.identity])


class Level(IntEnum):
    """How far something was covered."""

    MISSING = 0
    SENT = 1
    SUCCEEDED = 2


@dataclass
class RootRecord:
    """The blocked operation that another waits for, or that one itself."""

    operation: str
    blocker: str
    request: str = ""
    """The one that got furthest."""
    switched_off: bool = False
    settings: tuple[str, ...] = ()


@dataclass
class OperationRecord:
    statuses: dict[str, int] = field(default_factory=dict)
    """How often each was answered; "0" stands for no answer."""
    documented: tuple[str, ...] = ()
    """Statuses and ranges such as `4XX`."""
    parameters: dict[str, Level] = field(default_factory=dict)
    values: dict[str, Level] = field(default_factory=dict)
    """Each boolean and enum member, as `query.sort=asc`."""
    reached: bool = False
    fuzzed: bool = False
    """It was really tested, so its older replay files are out of date."""
    blocker: str | None = None
    root: RootRecord | None = None
    ran: bool = False
    """Its item ran, and so answered for its findings."""
    access: dict[str, str] = field(default_factory=dict)
    """What "other" and "anonymous" could do, and the "rule" that applies."""

    @property
    def requests(self) -> int:
        return sum(self.statuses.values())

    def merge(self, other: OperationRecord) -> None:
        self.statuses = dict(Counter(self.statuses) + Counter(other.statuses))
        self.documented = self.documented or other.documented
        for mine, theirs in (self.parameters, other.parameters), (self.values, other.values):
            mine.update({name: max(level, mine.get(name, Level.MISSING)) for name, level in theirs.items()})
        self.access |= other.access
        self.reached |= other.reached
        self.fuzzed |= other.fuzzed
        self.ran |= other.ran or other.fuzzed
        self.blocker = None if self.reached else other.blocker or self.blocker
        self.root = None if self.reached else other.root or self.root


@dataclass
class Results:
    """One document's run, or a part of it. Counts and leftovers add up in a merge; nothing else is listed twice."""

    title: str = ""
    seed: int | None = None
    requests: int = 0
    coerced: int = 0
    """Requests that were accepted only because the server converts types."""
    operations: dict[str, OperationRecord] = field(default_factory=dict)
    """The selected ones."""
    unselected: list[str] = field(default_factory=list)
    findings: list[FindingRecord] = field(default_factory=list)
    mended: list[str] = field(default_factory=list)
    """Files of known bugs whose replay showed them fixed."""
    notes: list[str] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)
    edges: list[tuple[str, str, str]] = field(default_factory=list)
    """The dependency graph: consumer, producer, and the name of the value."""
    dot: str = ""
    passing: list[str] = field(default_factory=list)
    """Scenarios that succeeded, as the text of replay files."""
    document: str = ""
    """Its file, or the path of its URL."""
    replay_command: tuple[str, ...] = ()
    """What `--apifuzz-replay` is added to."""
    verdict: str | None = None
    """Why the run fails, whatever its findings."""
    baseline: dict[str, BaselineRecord] = field(default_factory=dict)
    changes: list[ChangeRecord] = field(default_factory=list)
    unrecorded: list[str] = field(default_factory=list)
    """The document's operations and fields that the baseline lacks."""
    record_command: tuple[str, ...] = ()
    learned: Learned = field(default_factory=Learned)
    """Only if an overlay is to be written."""
    code: CodeRecord = field(default_factory=CodeRecord)

    @property
    def only_compares(self) -> bool:
        """Nothing was fuzzed, so there are no findings and there is no coverage."""
        return bool(self.baseline) and not self.operations

    @property
    def reached(self) -> int:
        return sum(operation.reached for operation in self.operations.values())

    @property
    def reported(self) -> list[FindingRecord]:
        """All but the ignored findings."""
        return self.ranked("new", "unconfirmed", "known")

    def ranked(self, *states: State) -> list[FindingRecord]:
        """The findings in these states, the gravest first."""
        chosen = [finding for finding in self.findings if finding.state in states]
        return sorted(chosen, key=lambda finding: (finding.rank, finding.operation, finding.name))

    def merge(self, other: Results) -> None:
        self.title = self.title or other.title
        self.seed = other.seed if self.seed is None else self.seed
        self.dot, self.document = self.dot or other.dot, self.document or other.document
        self.replay_command = self.replay_command or other.replay_command
        self.record_command = self.record_command or other.record_command
        self.baseline |= other.baseline
        self.learned.merge(other.learned)
        self.code.merge(other.code)
        self.changes += other.changes
        self.requests += other.requests
        self.coerced += other.coerced
        for label, operation in other.operations.items():
            self.operations.setdefault(label, OperationRecord()).merge(operation)
        if other.findings:
            by_name = {finding.name: finding for finding in self.findings}
            for finding in other.findings:
                if finding.name not in by_name or _worth(finding) > _worth(by_name[finding.name]):
                    by_name[finding.name] = finding
            self.findings = list(by_name.values())
        self.leftovers += other.leftovers  # two resources may read the same
        for name in "unselected", "mended", "notes", "edges", "passing", "unrecorded":
            if added := getattr(other, name):
                setattr(self, name, list(dict.fromkeys([*getattr(self, name), *added])))

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=lambda body: {"$bytes": base64.b64encode(body).decode()})

    @staticmethod
    def from_json(text: str) -> Results:
        data = json.loads(text, object_hook=lambda it: base64.b64decode(it["$bytes"]) if "$bytes" in it else it)
        return _adapter().validate_python(data)


def _worth(finding: FindingRecord) -> tuple[bool, int]:
    return finding.reproduced, len(finding.identity.seen)


@cache
def _adapter() -> TypeAdapter[Results]:
    return TypeAdapter(Results)
