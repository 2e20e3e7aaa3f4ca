"""Threads that are used again. Hypothesis runs a full garbage collection in each thread that it first meets."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 5


class ReusedThread(threading.Thread):
    """It ends once it has had no task for a while."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def run(self) -> None:
        while task := self._next_task():
            task()
            del task  # It holds a whole run.
            _idle.append(self)

    def _next_task(self) -> Callable[[], None] | None:
        while True:
            with suppress(Empty):
                return self.tasks.get(timeout=_IDLE_SECONDS)
            with suppress(ValueError):  # It has just been taken.
                _idle.remove(self)
                return None


_idle: list[ReusedThread] = []


def take_thread() -> ReusedThread:
    """The caller must give it one task."""
    with suppress(IndexError):
        if (thread := _idle.pop()).is_alive():  # A forked process has no threads.
            return thread
    (thread := ReusedThread()).start()
    return thread
