"""Lanes let requests overlap. Each is a thread, but only one of them runs at a time while the others wait for answers.

So no other code needs locks. It must only expect that, while it waits for an answer, another lane may have sent and
learnt things. The code within `uninterrupted` need not even expect that.
"""

from __future__ import annotations

import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from pytest_apifuzz.wire.threads import take_thread

_SWITCH_SECONDS = 0.0002
_T = TypeVar("_T")


class _Cancelled(BaseException):
    """Ends a lane, before its next request, because another one has failed."""


class _Lanes:
    def __init__(self, limit: Callable[[], int], *, in_order: bool) -> None:
        self.limit, self.in_order = limit, in_order
        self.lock = threading.RLock()
        # A condition for each thing that is waited for: waking every lane at each change costs more than a request.
        self.room, self.failed = threading.Condition(self.lock), threading.Condition(self.lock)
        self.turns: defaultdict[threading.Thread, threading.Condition] = defaultdict(
            partial(threading.Condition, self.lock)
        )
        self.queue: deque[threading.Thread] = deque()
        self.running: threading.Thread | None = None
        self.in_flight = self.holds = 0
        self.error: BaseException | None = None
        self.first, self.ended = threading.current_thread(), 0
        self.errand: tuple[Callable[[], Any], Future[Any]] | None = None

    def join_queue(self, lane: threading.Thread) -> None:
        with self.lock:
            self.queue.append(lane)

    def give_way(self) -> None:
        with self.lock:
            self.running = None
            self.turns[self.queue[0] if self.queue else self.first].notify()

    def fail(self, error: BaseException) -> None:
        with self.lock:
            self.error = self.error or error
            self.failed.notify_all()
            self.room.notify_all()

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        """Ctrl-C must not end the wait, or two lanes would run at once. It is raised before the next request."""
        with self.lock:
            while not is_over():
                try:
                    if self.errand and threading.current_thread() is self.first:
                        self._run_errand(*self.errand)
                    else:
                        self.turns[threading.current_thread()].wait()
                except BaseException as error:  # noqa: BLE001
                    self.fail(error)

    def _run_errand(self, call: Callable[[], Any], result: Future[Any]) -> None:
        self.errand = None
        try:
            result.set_result(call())
        except BaseException as error:  # noqa: BLE001 - raised again in the lane that asked
            result.set_exception(error)

    def take_turn(self) -> None:
        me = threading.current_thread()
        with self.lock:
            self.wait_until(lambda: not self.running and self.queue[0] is me)
            self.running = self.queue.popleft()

    @contextmanager
    def flying(self) -> Iterator[int]:
        with self.lock:
            self.room.wait_for(lambda: self.in_flight < self.limit())
            _stop_if_failed()
            self.in_flight = count = self.in_flight + 1
        try:
            yield count
        finally:
            with self.lock:
                self.in_flight -= 1
                # After a failure, a lane that is woken may end without taking the room.
                self.room.notify(sys.maxsize if self.error else max(self.limit() - self.in_flight, 0))

    def work(self, task: Callable[[], None]) -> None:
        _own.lanes = self
        self.take_turn()
        try:
            task()
        except BaseException as error:  # noqa: BLE001 - raised again in the thread that started the lanes
            self.fail(error)
        finally:
            _own.lanes = None
            self.ended += 1
            self.give_way()


class _Own(threading.local):
    lanes: _Lanes | None = None
    must_finish = False


_own = _Own()


def run(tasks: Sequence[Callable[[], None]], limit: Callable[[], int], *, in_order: bool) -> None:
    """Run each task in a lane, the first in this thread. `limit` gives the most requests in flight just now.

    If `in_order`, lanes go on in the order in which they sent, so that timing changes nothing that is sent.
    """
    if len(tasks) == 1:
        return tasks[0]()
    lanes = _Lanes(limit, in_order=in_order)
    threads = [take_thread() for _ in tasks[1:]]
    lanes.queue.extend([threading.current_thread(), *threads])
    # A lane needs the interpreter a dozen times for one request, and would wait 5 ms for it each time.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    for thread, task in zip(threads, tasks[1:], strict=True):
        thread.tasks.put(partial(lanes.work, task))
    lanes.work(tasks[0])
    lanes.wait_until(lambda: lanes.ended == len(tasks))
    sys.setswitchinterval(interval)
    if lanes.error:
        raise lanes.error


def are_running() -> bool:
    return _own.lanes is not None


def have_failed() -> bool:
    return bool(_own.lanes and _own.lanes.error)


def _stop_if_failed() -> None:
    if have_failed() and not _own.must_finish:
        raise _Cancelled


@contextmanager
def finishing() -> Iterator[None]:
    """Once begun, the code within is not cancelled when another lane fails."""
    _stop_if_failed()
    before, _own.must_finish = _own.must_finish, True
    try:
        yield
    finally:
        _own.must_finish = before


def on_first_thread(call: Callable[[], _T]) -> _T:
    """For the user's own code, whose database connections and context variables belong to the test's thread."""
    if not (lanes := _own.lanes) or threading.current_thread() is lanes.first:
        return call()
    result = Future[_T]()
    with lanes.lock:
        lanes.errand = call, result
        lanes.turns[lanes.first].notify()
    return result.result()


def sleep(seconds: float) -> None:
    """Ends early if a lane fails."""
    if not (lanes := _own.lanes):
        return time.sleep(seconds)
    with waiting(), lanes.lock:
        lanes.failed.wait_for(lambda: lanes.error, seconds)


@contextmanager
def waiting() -> Iterator[None]:
    """Goes around a wait. Other lanes run meanwhile, so the code within must touch nothing that they share."""
    lanes, me = _own.lanes, threading.current_thread()
    _stop_if_failed()
    if not lanes or lanes.holds:
        yield
        return
    if lanes.in_order:
        lanes.join_queue(me)
    lanes.give_way()
    try:
        yield
    finally:
        if not lanes.in_order:
            lanes.join_queue(me)
        lanes.take_turn()


@contextmanager
def sending() -> Iterator[int]:
    """`waiting`, for an answer. Gives the number of requests in flight, this one included."""
    if lanes := _own.lanes:
        with waiting(), lanes.flying() as count:
            yield count
    else:
        yield 1


@contextmanager
def uninterrupted() -> Iterator[None]:
    """No other lane runs meanwhile, though what they have sent may still be in flight."""
    if not (lanes := _own.lanes):
        yield
        return
    lanes.holds += 1
    try:
        yield
    finally:
        lanes.holds -= 1
