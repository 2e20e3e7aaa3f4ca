"""Getting an exception past Hypothesis, which would take it for a failed example and then call the test flaky."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Interruption(BaseException):
    """Hypothesis lets through what it does not know. Its argument is the real exception."""


def interrupting(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """The function, but what it raises ends the Hypothesis run around it."""

    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return function(*args, **kwargs)
        except _Interruption:
            raise
        except BaseException as error:
            raise _Interruption(error) from error

    return call


@contextmanager
def interruptible() -> Iterator[None]:
    """Goes around a Hypothesis run. pytest-timeout raises from the handler of SIGALRM, in whatever code is running."""
    handler = signal.getsignal(signal.SIGALRM) if hasattr(signal, "SIGALRM") else None
    with ExitStack() as stack:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGALRM, interrupting(handler))
            stack.callback(signal.signal, signal.SIGALRM, handler)
        try:
            yield
        except _Interruption as interruption:
            raise interruption.args[0] from None
