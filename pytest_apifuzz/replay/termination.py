"""Taking a request to end the process for Ctrl-C, so that clean-up and reports still happen."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class Termination:
    def __init__(self, on_signal: Callable[[], None] = lambda: None) -> None:
        self._on_signal, self._process = on_signal, os.getpid()
        self.is_ending = False
        """From then on the signals are ignored. They often come twice, and must not cut the clean-up short."""

    def install(self) -> None:
        """A handler that somebody else has set stays."""
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, self._handle)

    def uninstall(self) -> None:
        for number in _SIGNALS:
            if signal.getsignal(number) == self._handle:
                signal.signal(number, signal.SIG_DFL)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._process:  # A fixture's forked server has inherited the handler.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif not self.is_ending:
            self.is_ending = True
            self._on_signal()
            raise KeyboardInterrupt(signal.Signals(number).name)
