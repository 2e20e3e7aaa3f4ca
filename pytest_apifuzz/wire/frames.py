"""From the frames of a stack trace to a `Crash`: whose code each frame is, and which line is at fault."""

from __future__ import annotations

import hashlib
import linecache
import re
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from pytest_apifuzz.wire.messages import Crash, Site

_FRAMES_WITHOUT_OWN, _FRAMES_SHOWN = 4, 12
_LIBRARY_FILE = re.compile(r"(site|dist)-packages|/lib/python3\.\d+/|^<|\.pyx$")


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    is_library: bool
    source: str = ""
    """The text of the line, where known."""


def python_frame(
    file: str, line: int, function: str, source: str, standard: str = sysconfig.get_path("stdlib")
) -> Frame:
    return Frame(file, line, function, file.startswith(standard) or bool(_LIBRARY_FILE.search(file)), source)


def _own_frames(frames: Sequence[Frame]) -> list[Frame]:
    """An app that is installed like a library has none, so its innermost frames have to do."""
    return [frame for frame in frames if not frame.is_library] or list(frames[-_FRAMES_WITHOUT_OWN:])


def frame_lines(frames: Sequence[Frame]) -> Iterator[str]:
    """The app's own frames and the innermost one, as Python prints them."""
    own = _own_frames(frames)
    for frame in own[-_FRAMES_SHOWN:] + [frame for frame in frames[-1:] if frame not in own]:
        yield f'  File "{frame.file}", line {frame.line}, in {frame.function}'
        if frame.source:
            yield f"    {frame.source}"


def whole_words(text: str, limit: int) -> str:
    """Its start. Secrets are masked later, and half of one would not be recognised."""
    return text if len(text) <= limit else re.sub(r"[\w+/=.~%-]{1,500}\Z", "", text[:limit])


def crash_of(error: str, message: str, frames: Sequence[Frame], traceback: str) -> Crash:
    """The innermost frame comes last."""
    first_line = message.strip().partition("\n")[0]
    if not frames:
        return Crash(error, traceback, error, first_line)
    own = _own_frames(frames)[-1]
    where = None if own.is_library else Site(own.file, own.line, own.function)
    return Crash(
        f"{error} in {own.function}", traceback, error, first_line, where, _line_id(own), frames[-1].is_library
    )


def _line_id(frame: Frame) -> str:
    """By its text, so that it stays when lines move. Lines that read the same are counted."""
    if not frame.source:
        return ""
    above = linecache.getlines(frame.file)[: frame.line - 1]
    twins = sum(line.strip() == frame.source for line in above)
    return hashlib.sha256(repr((PurePath(frame.file).name, frame.source, twins)).encode()).hexdigest()[:12]
