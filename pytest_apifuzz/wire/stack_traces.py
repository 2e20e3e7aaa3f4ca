"""Finding the stack traces of Python, Java, .NET, Node and Go in a piece of a log, plain or in JSON lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_apifuzz.wire.frames import Frame, crash_of, frame_lines, python_frame, whole_words
from pytest_apifuzz.wire.messages import Crash

_LONGEST_LINE = 1000
_DECORATION = re.compile(r"\x1b\[[0-9;]*m|\r$|^\ufeff|^[\w.-]+ *\| ", re.MULTILINE)
"""Colours, and the name that Docker Compose puts before each line."""
_PYTHON_START = "Traceback (most recent call last):"
_PYTHON = re.compile(r'File "(?P<file>.+)", line (?P<line>\d+), in (?P<function>.+)')
_JAVA = re.compile(
    r"\bat (?:[\w.@-]*/)*(?P<function>[\w$.<>/]+)\((?:(?P<file>[\w$]+\.\w+):(?P<line>\d+)|[\w .]+)\)( ~?\[.*)?$"
)
_DOTNET = re.compile(r"\bat (?P<function>[^\s(]+)\(.*?\)(?:\S* in (?P<file>.+):line (?P<line>\d+)|\S*)$")
_NODE = re.compile(
    r"^\s+at (?:async )?(?:(?P<function>.+?) \()?(?:file://)?(?P<file>[^()]+?)(?::(?P<line>\d+):\d+)?\)?( \{)?$"
)
_GO = re.compile(r"^\s*(?P<file>\S+\.go):(?P<line>\d+)(?P<gin> \(0x\w+\))?( \+0x.*)?$")
_GO_PANIC = re.compile(r"panic(?: serving \S+| recovered)?: *(.*)", re.IGNORECASE)
_ERROR = re.compile(r"(?<![\w.$])((?:[\w$]+\.)*(?:[A-Z][\w$]*)?(?:Exception|Error))\b(?: [(\[]\w+[)\]])?(?:: *(.*)|$)")
_WRAPS = ("Caused by: ", "---> ")
_LIBRARY_CODE = re.compile(
    r"(java|javax|jakarta|jdk|sun|com\.sun|kotlinx?|scala|reactor|graphql|System|Microsoft|Npgsql|Newtonsoft|Serilog"
    r"|org\.(springframework|apache|hibernate|eclipse|glassfish|jboss|postgresql|h2|sqlite|jooq|mariadb)"
    r"|io\.(netty|quarkus|vertx|undertow|micronaut|ktor|javalin|smallrye)|com\.(fasterxml|zaxxer|mysql|google))\."
)
_LIBRARY_FILE = re.compile(
    r"node_modules|^(node:|internal/|<|index \d|native)"
    r"|/pkg/mod/|/vendor/|@v\d|go[\w.-]*/(libexec/)?src/(?!\w+\.\w+/)\w+/"
)
_GO_STANDARD = re.compile(r"(runtime|net/http|panic$|reflect\.|strconv\.|strings\.|database/sql|encoding/)")


def crashes_in(log: str) -> list[Crash]:
    """In the order of the log."""
    text = "\n".join(map(_unwrapped, _DECORATION.sub("", log).split("\n")))
    lines = [whole_words(line, _LONGEST_LINE) for line in text.split("\n")]
    return list(_python(lines)) or list(_go(lines)) or list(_with_at(lines))


def _unwrapped(line: str) -> str:
    """The texts of a JSON line. The trace comes last, after the message that some loggers keep apart from it."""
    try:
        record = json.loads(line) if line.startswith("{") else {}
    except (ValueError, RecursionError):
        return line
    if record.keys() >= {"log", "stream"}:  # Docker's record of one line
        return _unwrapped(str(record["log"]).rstrip("\r\n"))
    texts = [(key, text) for key, text in _texts(record) if "\n" in text or key in ("error", "err", "panic")]
    texts.sort(key=lambda pair: "\n" in pair[1])
    return "\n".join(text if "\n" in text else f"panic: {text}" for _, text in texts).replace("\r\n", "\n") or line


def _texts(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _texts(value)
        elif isinstance(value, str | list):
            yield key, value if isinstance(value, str) else "\n".join(map(str, value))


def _python(lines: Sequence[str]) -> Iterator[Crash]:
    frames: list[Frame] = []
    margin = None
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if _PYTHON_START in line:
            frames, margin = [], None
        elif found := _PYTHON.search(line):
            # Whatever stands before `File`, such as a time or the bar of an exception group, is on each line.
            margin = max(found.start() - 2, 0)
            source = following[margin:].strip() if following[margin:].startswith("    ") else ""
            frames.append(python_frame(found["file"], int(found["line"]), found["function"].strip(), source))
        elif margin is not None and (raised := re.match(r"([\w.<>]+)(?::(.*)|$)", line[margin:])):
            yield _crash(raised[1].rpartition(".")[2], raised[2] or "", frames)
            frames, margin = [], None


def _go(lines: Sequence[str]) -> Iterator[Crash]:
    starts = [number for number, line in enumerate(lines) if _GO_PANIC.search(line) and not line.startswith("\t")]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        part, frames = [*lines[start:end], ""], list[Frame]()
        for before, line, after in zip(part, part[1:], part[2:], strict=False):
            if found := _GO.match(line):
                function = (
                    after.strip().partition(": ")[0] if found["gin"] else re.sub(r"\([^()]*\)$", "", before.strip())
                )
                if function in ("panic", "gopanic", "runtime.gopanic"):
                    frames = []  # those above it only caught the panic
                is_library = bool(_LIBRARY_FILE.search(found["file"]) or _GO_STANDARD.match(function))
                frames.insert(0, Frame(found["file"], int(found["line"]), function.rpartition("/")[2], is_library))
        # The runtime raises what the program did wrong, such as an index out of range.
        while frames and "/runtime/" in frames[-1].file:
            frames.pop()
        if frames:
            message = _GO_PANIC.findall(part[0])[0] or next((line for line in part if "error" in line), "")
            yield _crash("panic", message, frames)


def _with_at(lines: Sequence[str]) -> Iterator[Crash]:
    """Java, .NET and Node. Of exceptions that wrap each other, the first that was raised in the app's code counts."""
    chains: list[list[tuple[str, str, list[Frame]]]] = []
    for line in lines:
        if frame := _frame(line):
            for chain in chains[-1:]:
                chain[-1][2].insert(0, frame)
        elif raised := _ERROR.search(line):
            if not (chains and any(mark in line for mark in _WRAPS)):
                chains.append([])
            chains[-1].append((raised[1].rpartition(".")[2], raised[2] or "", []))
    for chain in chains:
        if traced := [link for link in chain if link[2]]:
            own = [link for link in traced if not all(frame.is_library for frame in link[2])]
            yield _crash(*(own or traced)[-1])


def _frame(line: str) -> Frame | None:
    found = _JAVA.search(line) or _DOTNET.search(line) or _NODE.match(line)
    if found is None:
        return None
    function, file, number = found["function"] or "(anonymous)", found["file"] or "", int(found["line"] or 0)
    if found.re is _JAVA and file:  # the package gives the folders
        file = "/".join([*function.split(".")[:-2], file])
    return Frame(
        file, number, function, not number or bool(_LIBRARY_CODE.match(function) or _LIBRARY_FILE.search(file))
    )


def _crash(error: str, message: str, frames: Sequence[Frame]) -> Crash:
    said = f"{error}: {message.strip()}".removesuffix(": ")
    lines = ["From the server's log (most recent call last):", *frame_lines(frames), said]
    return crash_of(error, message, frames, "\n".join(lines))
