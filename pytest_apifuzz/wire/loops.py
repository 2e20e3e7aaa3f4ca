"""Runs coroutines from synchronous code, on the event loop of the suite's fixtures.

Database connections belong to the loop that opened them. pytest-asyncio and anyio make their loop the
thread's current one, and leave it idle during a synchronous test, so it can simply be run from here.
"""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import time
import warnings
from collections.abc import Awaitable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any, TypeVar

_T = TypeVar("_T")
_last: asyncio.AbstractEventLoop | None = None


def current_loop() -> asyncio.AbstractEventLoop:
    """The thread's loop, else the last one seen (a test that calls `asyncio.run` unsets it), else our own."""
    global _last
    with suppress(RuntimeError), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if not (loop := asyncio.get_event_loop()).is_closed():
            _last = loop
    if _last is None or _last.is_closed():
        _last = asyncio.new_event_loop()
        atexit.register(_last.close)
    return _last


def wait_for(awaitable: Awaitable[_T]) -> _T:
    return current_loop().run_until_complete(awaitable)


def pause(seconds: float) -> None:
    """Sleep with the loop running, if one has been used: an app's background tasks live on it."""
    if _last is None or _last.is_closed() or _last.is_running():
        time.sleep(seconds)
    else:
        _last.run_until_complete(asyncio.sleep(seconds))


def blocking(manager: AbstractContextManager[Any] | AbstractAsyncContextManager[Any]) -> AbstractContextManager[Any]:
    """A synchronous or asynchronous context manager, for a plain `with`."""
    return _held_open(manager) if isinstance(manager, AbstractAsyncContextManager) else manager


@contextmanager
def _held_open(manager: AbstractAsyncContextManager[Any]) -> Iterator[None]:
    """One task both enters and leaves, as cancel scopes and context variables demand."""
    loop = current_loop()
    entered, released = loop.create_future(), loop.create_future()

    async def hold() -> None:
        async with manager:
            entered.set_result(contextvars.copy_context())
            await released

    task = loop.create_task(hold())
    with ExitStack() as stack:
        stack.callback(loop.run_until_complete, task)
        stack.callback(released.set_result, None)
        loop.run_until_complete(asyncio.wait([task, entered], return_when=asyncio.FIRST_COMPLETED))
        if task.done():
            task.result()
        for variable, value in entered.result().items():  # such as the session that requests are to use
            stack.callback(variable.reset, variable.set(value))
        yield
