"""Putting off Ctrl-C and SIGTERM for the moment that it takes to learn what a create has made."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pytest_apifuzz.wire import lanes

_pending: list[int] = []


def is_pending() -> bool:
    return bool(_pending) or lanes.have_failed()


@contextmanager
def put_off() -> Iterator[None]:
    """A second Ctrl-C is not put off."""

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and _pending:
            raise KeyboardInterrupt
        _pending.append(number)

    if threading.current_thread() is not threading.main_thread():
        with lanes.finishing():
            yield
        return
    try:
        with lanes.finishing(), ExitStack() as stack:
            for number in signal.SIGINT, signal.SIGTERM:
                if callable(signal.getsignal(number)):
                    stack.callback(signal.signal, number, signal.signal(number, note))
            yield
    finally:
        arrived, _pending[:] = _pending[:1], []
        for one in arrived:
            signal.raise_signal(one)
