"""Which findings of a run share a cause, and what that cause is called."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import unquote

from pytest_apifuzz.engine.results import Finding
from pytest_apifuzz.model.case import leaves
from pytest_apifuzz.model.trigger import Kind, Trigger
from pytest_apifuzz.oracles.crashes import lasting_words, without_quoted
from pytest_apifuzz.replay.causes import is_about_null
from pytest_apifuzz.report.identity import Sighting, are_alike
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.settings import ORACLES
from pytest_apifuzz.wire.messages import Crash

_NAME = re.compile(
    r"\w+(?:[._]\w+)+|\b(?:table|relation|column|constraint|index|attribute|property):? +\w+", re.IGNORECASE
)
_OF_ONE_RESOURCE = ORACLES[ORACLES.index("cross-user") : ORACLES.index("lost-write") + 1]
"""Each kind of resource has its own code for these."""


@dataclass(frozen=True)
class _Crash:
    oracle: str
    seen: Sighting
    kinds: tuple[Kind, ...]
    status: int
    answer: str
    """The words of the response's body."""
    in_library: bool

    @property
    def is_odd(self) -> bool:
        return all(kind.is_odd for kind in self.kinds)

    @property
    def method(self) -> str:
        """All that is known of a crash that comes from what the server holds."""
        return self.seen.operation.partition(" ")[0] if Kind("state") in self.kinds else ""

    @property
    def name(self) -> str:
        seen = self.seen
        if not seen.error:
            return _name(self.oracle, str(self.status), self.answer, seen.trigger, self.method)
        return _name(
            self.oracle, seen.error, seen.message, seen.trigger if self.in_library and self.is_odd else seen.line
        )

    def shares_cause_with(self, earlier: _Crash) -> bool:
        mine, theirs, same_trigger = self.seen, earlier.seen, self.kinds == earlier.kinds
        if self.oracle != earlier.oracle or mine.error not in ("", theirs.error):
            return False
        if mine.error:
            alike = are_alike(mine.message, theirs.message)
            if mine.line == theirs.line:
                return mine.message == theirs.message or (same_trigger and (self.is_odd or alike))
            # A driver that refuses one kind of value does so for every line that calls it.
            return self.in_library and earlier.in_library and same_trigger and self.is_odd and alike
        if (mine.operation, mine.group) == (theirs.operation, theirs.group):
            families = [{kind.family for kind in crash.kinds} for crash in (self, earlier)]
            return families[0] == families[1] or {"plain"} in families  # then any value of that field does it
        same_answer = self.status == earlier.status and are_alike(self.answer, earlier.answer)
        return same_trigger and same_answer and self.method == earlier.method


class CauseNames:
    """A cause is named after what its findings have in common, so the name is the same in every run."""

    def __init__(self) -> None:
        self._crashes: dict[_Crash, str] = {}

    def name(self, finding: Finding, last: Exchange) -> tuple[str, Sighting]:
        """`last` is the finding's last exchange, without secrets."""
        claim = finding.claim
        if finding.trigger is None:
            return _name(claim.oracle, *_in_common(finding, last)), Sighting(claim.operation, claim.group)
        crash = _crash(finding, finding.trigger, last)
        earlier = (name for other, name in self._crashes.items() if crash.shares_cause_with(other))
        self._crashes[crash] = name = next(earlier, crash.name)
        return name, crash.seen


def _name(oracle: str, *parts: str) -> str:
    if oracle == "undocumented-status":
        return f"{oracle}-{parts[0]}"
    return f"{oracle}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:8]}"


def _in_common(finding: Finding, last: Exchange) -> list[str]:
    claim = finding.claim
    if is_about_null(claim.oracle, claim.field, last.response):
        return ["null"]
    if claim.oracle in _OF_ONE_RESOURCE or ("bug_if" in claim.check and claim.oracle not in ORACLES):
        collection = re.sub(r"/\{[^/]*\}$", "", claim.operation.partition(" ")[2])
        return [finding.signature, re.sub(r"\{.*?\}", "{}", collection)]
    return [finding.shared or finding.signature]


def _crash(finding: Finding, trigger: Trigger, last: Exchange) -> _Crash:
    claim, request, response, crash = finding.claim, last.request, last.response, last.response.crash
    headers = [value for name, value in request.headers if name.lower() not in ("content-type", "accept")]
    # A table is mostly named as the path is, with or without its plural.
    path = request.path + " " + re.sub(r"(e?s)\b", "", request.path) + " " + re.sub(r"s\b", "", request.path)
    sent = " ".join([path, unquote(request.target), *headers, *trigger.fields, *_texts(request.json, request.text)])

    def words(*texts: str) -> str:
        return " ".join(lasting_words(" ".join(_NAME.sub(" ", without_quoted(text)) for text in texts), sent))

    seen = Sighting(
        claim.operation,
        claim.group,
        trigger=", ".join(map(str, trigger.kinds)),
        fields=", ".join(trigger.fields),
        error=crash.error if crash else "",
        message=words(crash.message) if crash else "",
        line=(crash.line_id or _place(crash)) if crash else "",
        is_random=not trigger.is_swept,
    )
    answer = words(*_texts(response.json, response.text))
    return _Crash(claim.oracle, seen, trigger.kinds, response.status, answer, bool(crash and crash.in_library))


def _place(crash: Crash) -> str:
    """For a stack trace that does not quote its lines."""
    return f"{crash.site.partition(' in ')[2]}:{crash.where.line if crash.where else ''}"


def _texts(json: object, text: str) -> list[str]:
    return [text[:2000]] if json is None else [leaf[:2000] for _, leaf in leaves(json) if isinstance(leaf, str)]
