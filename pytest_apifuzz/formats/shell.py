"""Commands that we print, quoted for the shell that the user is likely to paste them into."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence

_SET_BY_CMD = ("CD", "DATE", "TIME", "RANDOM", "ERRORLEVEL", "CMDCMDLINE")


def is_windows() -> bool:
    """Git Bash, which sets MSYSTEM, is a POSIX shell."""
    return sys.platform == "win32" and "MSYSTEM" not in os.environ


def can_show(text: str) -> bool:
    """If the output cannot hold a character, an escape would be printed in its place, and pasted."""
    encoding = getattr(sys.__stdout__, "encoding", None) or "utf-8"
    return text.encode(encoding, "ignore").decode(encoding) == text


def command_line(words: Sequence[str]) -> str:
    return windows_line(words) if is_windows() else shlex.join(words)


def windows_line(words: Sequence[str]) -> str:
    """In the quoting of cmd.exe, which sets PROMPT. After `--%`, PowerShell reads a line in the same way."""
    program, *arguments = map(_windows_word, words)
    means_more = re.search(r'[$`]|\\"|%\w+%|""', " ".join(arguments)) and "PROMPT" not in os.environ
    return " ".join([program, *(["--%"] if means_more else []), *arguments])


def fits_windows(word: str) -> bool:
    """Whether cmd.exe passes it on unchanged. It takes each escaped quote for the end or the start of a string."""
    names = {name.partition(":")[0].upper() for name in word.split("%")[1:-1]}
    is_exposed = any(re.search("[&|<>^]", piece) for piece in word.split('"')[1::2]) or word.count('"') % 2
    is_expanded = not names.isdisjoint([*_SET_BY_CMD, *map(str.upper, os.environ)])
    return word.isascii() and word.isprintable() and not is_exposed and not is_expanded


def _windows_word(word: str) -> str:
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]  # The space makes it quote any word.
