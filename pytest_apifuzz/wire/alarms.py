"""Ends a call of an in-process app that hangs, on the thread that made it.

What can be ended depends on the means that the thread has:

- The main thread with SIGALRM: Python code, any wait, and a regular expression that backtracks.
- The main thread without it, as on Windows: Python code, and any wait that Ctrl-C ends, such as `time.sleep`.
- Any other thread: Python code, which includes a loop of short waits.

A call into C that cannot be ended gets its `Overdue` when it returns.
"""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import FrameType

_TICK = 0.05


class Overdue(BaseException):
    """Interrupts an app that hangs. No `Exception`, so that the app's own handlers let it pass."""


def alarm(seconds: float) -> AbstractContextManager[None]:
    """Raises `Overdue` in the code within, once it has taken that long."""
    if threading.current_thread() is not threading.main_thread():
        return _watchdog.watching(seconds, partial(_raise_in, threading.get_ident()))
    return _by_timer(seconds) if hasattr(signal, "SIGALRM") and hasattr(signal, "setitimer") else _by_ctrl_c(seconds)


@contextmanager
def _by_timer(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise Overdue

    started, handler = time.monotonic(), signal.signal(signal.SIGALRM, ring)
    theirs, interval = signal.setitimer(signal.ITIMER_REAL, seconds)  # pytest-timeout uses the same timer
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if theirs:
            signal.setitimer(signal.ITIMER_REAL, max(theirs - (time.monotonic() - started), 0.001), interval)


@contextmanager
def _by_ctrl_c(seconds: float) -> Iterator[None]:
    """SIGINT is the only signal that ends a wait on Windows."""
    ours, thread = threading.Event(), threading.get_ident()

    def send() -> None:
        ours.set()
        getattr(signal, "pthread_kill", lambda _, number: signal.raise_signal(number))(thread, signal.SIGINT)

    def ring(number: int, frame: FrameType | None) -> None:
        if ours.is_set():
            ours.clear()
            raise Overdue
        if callable(handler):
            handler(number, frame)

    handler = signal.signal(signal.SIGINT, ring)
    try:
        with _watchdog.watching(seconds, send):
            yield
        if ours.is_set():  # It is on its way, and must not pass for the user's.
            time.sleep(1)
    finally:
        signal.signal(signal.SIGINT, handler)


def _raise_in(thread: int) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Overdue))


class _Watchdog:
    """One thread for all calls, which ends when there are none. It counts ticks, since a test may stop the clock."""

    def __init__(self) -> None:
        self._lock, self._left = threading.Lock(), dict[Callable[[], None], float]()
        self._thread: threading.Thread | None = None

    @contextmanager
    def watching(self, seconds: float, ring: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._left[ring] = seconds + _TICK
            if not (self._thread and self._thread.is_alive()):  # a fork leaves it behind
                self._thread = threading.Thread(target=self._watch, name="apifuzz-watchdog", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._left.pop(ring, None)

    def _watch(self) -> None:
        while not threading.Event().wait(_TICK):
            with self._lock:
                if not self._left:
                    self._thread = None
                    return
                for ring in list(self._left):
                    self._left[ring] -= _TICK
                    if self._left[ring] <= 0:
                        del self._left[ring]
                        ring()


_watchdog = _Watchdog()
