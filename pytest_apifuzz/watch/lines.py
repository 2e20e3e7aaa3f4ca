"""Hearing of lines from `sys.monitoring`, which Python has since 3.12. A line costs nothing once it is known."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from pytest_apifuzz.watch.rewriting import with_nested

_monitoring: Any = getattr(sys, "monitoring", None)
_UNASSIGNED_IDS = (3, 4)
"""The others are kept for debuggers, coverage tools, profilers and optimisers."""


def free_tool() -> int | None:
    return next((tool for tool in _UNASSIGNED_IDS if _monitoring and not _monitoring.get_tool(tool)), None)


class LineEvents:
    def __init__(self, tool: int, is_done_with: Callable[[str, int], bool]) -> None:
        """`is_done_with` is told each file and line that runs, until it returns True for them."""
        self._tool, self._codes = tool, dict[int, CodeType]()

        def on_line(code: CodeType, line: int) -> object:
            return _monitoring.DISABLE if is_done_with(code.co_filename, line) else None

        _monitoring.use_tool_id(tool, "pytest-apifuzz")
        _monitoring.register_callback(tool, _monitoring.events.LINE, on_line)

    def follow(self, code: CodeType) -> None:
        for inner in () if id(code) in self._codes else with_nested(code):
            self._codes[id(inner)] = inner
            _monitoring.set_local_events(self._tool, inner, _monitoring.events.LINE)

    def close(self) -> None:
        for code in self._codes.values():
            _monitoring.set_local_events(self._tool, code, 0)
        _monitoring.register_callback(self._tool, _monitoring.events.LINE, None)
        _monitoring.free_tool_id(self._tool)
