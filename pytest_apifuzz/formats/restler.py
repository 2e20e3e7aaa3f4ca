"""RESTler's bug logs (`.replay.txt`) and the index files beside them."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from http.client import responses as reasons
from typing import cast, get_args

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import raw
from pytest_apifuzz.scenario.model import Claim, Exchange, Identity, Scenario, Step
from pytest_apifuzz.wire.messages import Response, is_json

ACCEPTED = "restler-accepted"
"""The oracle of a checker's log whose bug is a 2xx: the request should have been refused."""

_RULE = "#" * 80
_SIGNATURE = " Written by pytest-apifuzz, format 1. Only CR and LF are escaped."
_RESPONSE = "PREVIOUS RESPONSE:"
# RESTler skips lines that it does not know. These say what its format cannot.
_FINDING, _AS, _EXACT = "APIFUZZ FINDING:", "APIFUZZ AS:", "APIFUZZ EXACT:"
_BUG_CLASS = r"(\w+?)_(timeout|connection_closed|20x|[0-9]{3})_"
_SETTING = re.compile(r"!\s+(producer_timing_delay|max_async_wait_time)\b\s*(.*)")
_ESCAPE = re.compile(r"\\(?:[\\'rnt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|\Z)")


@dataclass
class LoggedRequest:
    """One request of a log, decoded."""

    line: int
    request: str
    response: str | None = None
    producer_timing_delay: int = 0
    max_async_wait_time: int = 0
    identity: Identity | None = None


def entries(text: str, name: str, escapes: str = "auto") -> list[LoggedRequest]:
    """RESTler writes Python's escapes but reads only `\\r` and `\\n`, and people who type a log follow its reader."""
    python = escapes == "python" or (escapes == "auto" and _by_restler(text))
    if pasted := re.search(r"(?m)^[ \t]*(->[ \xa0]*\w+|PREVIOUS)\xa0", text):
        line_number = text.count("\n", 0, pasted.end()) + 1
        raise UsageError(f"{name}, line {line_number}: this line has no-break spaces; replace them with plain ones")
    found: list[LoggedRequest] = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        line = line.lstrip()
        if line.startswith("->"):
            written = line[2:].lstrip()
            found.append(LoggedRequest(number, _unrepr(written, '"') if python else _unescape(written)))
        elif not found:
            continue
        elif re.match("(?i)(host|accept|content-type):", line) and "\n" not in found[-1].request:
            raise UsageError(f"{name}, line {number}: a request is one line; write \\r\\n for each of its line breaks")
        elif setting := _SETTING.match(line):
            if not re.fullmatch("[0-9]{1,4}", setting[2].strip()):
                raise UsageError(f"{name}, line {number}: {setting[1]} takes whole seconds, not {setting[2]!r}")
            setattr(found[-1], setting[1], int(setting[2].strip()))
        elif line.startswith(_RESPONSE):
            written = line.removeprefix(_RESPONSE).strip()
            found[-1].response = None if written == "None" else _unrepr(written, "'\"")
        elif line.startswith(_EXACT):
            found[-1].request = _unrepr(line.removeprefix(_EXACT).strip(), "'\"")
        elif line.startswith(_AS) and (identity := line.removeprefix(_AS).strip()) in get_args(Identity):
            found[-1].identity = cast(Identity, identity)
    if not found:
        raise UsageError(f'{name}, line 1: no request; in a RESTler log each is a line that starts with "-> "')
    return found


def _header(text: str) -> str:
    return re.split(r"(?m)^[ \t]*->", text, maxsplit=1)[0]


def _by_restler(text: str) -> bool:
    return "Hash:" in _header(text) and _SIGNATURE.strip() not in _header(text)


def _unescape(written: str) -> str:
    return written.strip().replace("\\r", "\r").replace("\\n", "\n")


def _unrepr(written: str, quotes: str) -> str:
    def character(escape: re.Match[str]) -> str:
        # RESTler strips quotes from the ends, which leaves a lone backslash of a final `\'`.
        simple = {"\\": "'", "\\'": "'", "\\\\": "\\", "\\r": "\r", "\\n": "\n", "\\t": "\t"}
        return simple.get(escape[0]) or chr(int(escape[0][2:], 16))

    trimmed = written.rstrip()
    if len(trimmed) > 1 and trimmed[0] == trimmed[-1] and trimmed[0] in quotes:
        written = trimmed[1:-1]
    elif trimmed.endswith("\\r\\n"):
        written = trimmed  # Blanks that an editor left behind are not part of the body.
    return _ESCAPE.sub(character, written)


def parse(text: str, name: str, escapes: str = "auto") -> Scenario:
    steps: list[Step] = []
    base = None
    for entry in entries(text, name, escapes):
        try:
            request, identity = raw.parse_request(entry.request)
            recorded = None if entry.response is None else raw.parse_response(entry.response)
        except ValueError as error:
            raise UsageError(f"{name}, line {entry.line}: {error}") from None
        base = base or request.base
        wait = entry.max_async_wait_time if request.method in ("PUT", "POST") else 0
        step = raw.step_from(request, identity=entry.identity or identity, recorded=recorded)
        steps.append(replace(step, wait=wait, delay=entry.producer_timing_delay))
    return Scenario(tuple(steps), base=base or None, claim=_claim(_header(text), steps[-1], name))


def _claim(header: str, last: Step, name: str) -> Claim | None:
    if ours := re.search(f"{_FINDING}(.*)", header):
        # Imported here: a fuzzing run only writes these files.
        from pytest_apifuzz.formats.layout import claim_from

        try:
            return claim_from(ours[1])
        except ValueError:
            line = header.count("\n", 0, ours.start()) + 1
            raise UsageError(f"{name}, line {line}: the finding is damaged; mend this line or delete it") from None
    # Without its header, a log still has the name that RESTler gave it.
    named = re.search(rf"(?:^|[/\\])(?=main_driver_|\w+Checker_){_BUG_CLASS}[^/\\]*$", name)
    found = re.search(f"Hash: {_BUG_CLASS}", header) or named
    if found is None:
        return None
    checker, code = found.groups()
    operation = f"{last.method} {str(last.target).partition('?')[0]}"
    oracle = "server-error" if code[0] == "5" else ACCEPTED if code == "20x" else checker
    check = {"checker": checker} | ({"status": int(code)} if code.isdigit() else {})
    return Claim("no-response" if code[0] in "tc" else oracle, operation, f"{checker} got {code}", check)


def dump(scenario: Scenario, exchanges: Sequence[Exchange], *, has_credentials: bool = True) -> str:
    """A log that RESTler's reader sends as meant. The exchanges are the scenario's, already redacted.

    RESTler refuses a log that asks for a token unless it is given one, so the log asks only if the user had one.
    """
    lines = [_RULE, _SIGNATURE]
    if claim := scenario.claim:
        lines += [f" {_bug_class(claim, exchanges[-1].response)}", "", f" Hash: {_hash(claim, exchanges[-1])}", ""]
        lines.append(f" {_FINDING} {json.dumps(asdict(claim))}")
    lines += [_RULE, ""]
    for step, exchange in zip(scenario.steps, exchanges, strict=True):
        has_token = exchange.identity == "other" or (exchange.identity == "user" and has_credentials)
        request = _request_text(exchange, raw.LOG_PLACEHOLDER if has_token else "")
        written = request.replace("\r", "\\r").replace("\n", "\\n").encode(errors="replace").decode()
        lines += [
            f"-> {written}",
            f"! producer_timing_delay {-int(-step.delay // 1)}",
            f"! max_async_wait_time {-int(-step.wait // 1)}",
        ]
        if _unescape(written) != request:
            lines.append(f"{_EXACT} {request!r}")
        if exchange.identity != ("user" if has_token else "anonymous"):
            lines.append(f"{_AS} {exchange.identity}")
        lines += [f"{_RESPONSE} {_response_text(exchange.response)!r}", ""]
    return "\n".join(lines)


def _request_text(exchange: Exchange, placeholder: str) -> str:
    request = exchange.request
    if is_json(request.media_type) and request.json is not None:
        # RESTler would turn the JSON escapes `\n` and `\r` into line breaks. These spellings mean the same.
        spellings = {b"\\n": b"\\u000a", b"\\r": b"\\u000d", b"\\\\": b"\\u005c"}
        request = replace(request, body=re.sub(rb"\\.", lambda found: spellings.get(found[0], found[0]), request.body))
    return raw.request_text(request, placeholder)


def _response_text(response: Response) -> str | None:
    return raw.response_text(response) if response.status or response.failure else None


def _bug_class(claim: Claim, response: Response) -> str:
    origin = "main_driver" if claim.oracle in ("server-error", "no-response") else _checker(claim)
    if response.failure:
        return f"{origin}_{'timeout' if response.failure == 'timeout' else 'connection_closed'}"
    return f"{origin}_{'20x' if response.ok else response.status}"


def _checker(claim: Claim) -> str:
    name = claim.check.get("checker") or claim.oracle.title() + "Checker"
    return re.sub("[^A-Za-z0-9]", "", str(name))


def _hash(claim: Claim, last: Exchange) -> str:
    # RESTler hashes only the operation, so that in its index two bugs of one operation overwrite each other.
    digest = hashlib.sha1(ascii((claim.operation, claim.oracle, claim.group)).encode()).hexdigest()
    return f"{_bug_class(claim, last.response)}_{digest}"


def bug_buckets(
    bugs: Iterable[tuple[Scenario, Sequence[Exchange], bool]],
    *,
    has_credentials: Callable[[Scenario], bool] = lambda scenario: True,
) -> dict[str, str]:
    """The files of a `bug_buckets` folder by name, from (scenario, redacted exchanges, reproduced) of each finding."""
    files: dict[str, str] = {}
    counts: Counter[str] = Counter()
    listing, by_hash, twins = [], {}, []
    for scenario, exchanges, reproduced in bugs:
        claim, last = cast(Claim, scenario.claim), exchanges[-1]
        bug_class, digest = _bug_class(claim, last.response), _hash(claim, last)
        counts[bug_class] += 1
        stem = f"{bug_class}_{counts[bug_class]}"
        checker, code = cast(re.Match[str], re.fullmatch(r"(main_driver|[^_]*)_(.+)", bug_class)).groups()
        files[f"{stem}.replay.txt"] = dump(scenario, exchanges, has_credentials=has_credentials(scenario))
        sequence = [
            {
                "producer_timing_delay": entry.producer_timing_delay,
                "max_async_wait_time": entry.max_async_wait_time,
                "replay_request": entry.request,
                "response": entry.response,
            }
            for entry in entries(files[f"{stem}.replay.txt"], stem)
        ]
        verb, _, endpoint = claim.operation.partition(" ")
        twin = {"status_code": str(last.response.status), "checker_name": checker, "reproducible": reproduced}
        twin |= {"verb": verb, "endpoint": endpoint, "status_text": reasons.get(last.response.status, "")}
        files[f"{stem}.json"] = json.dumps({**twin, "request_sequence": sequence}, indent=4)
        twins.append(
            {"filepath": f"{stem}.json", "reproducible": reproduced, "checker_name": checker, "error_code": code}
        )
        by_hash[digest] = {"file_path": f"{stem}.replay.txt"}
        outcome = "Bug was reproduced" if reproduced else "Unable to reproduce bug"
        listing += [f"{bug_class} - {outcome} - {stem}.replay.txt"]
        listing += [] if reproduced else ["Attempted to reproduce 1 time(s); Reproduced 0 time(s)"]
        listing += [f"Hash: {digest}", *(repr(entry["replay_request"])[1:-1] for entry in sequence), "-" * 80]
    totals = [*(f"{name}: {count}" for name, count in counts.items()), f"Total Buckets: {counts.total()}", "-" * 13]
    return files | {
        "bug_buckets.txt": "\n".join([*totals, *listing, ""]),
        "bug_buckets.json": json.dumps(by_hash, indent=4),
        "Bugs.json": json.dumps({"bugs": twins}, indent=4),
    }
