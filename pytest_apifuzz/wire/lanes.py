"""Lanes let requests overlap. Each is a thread, but only one of them runs at a time while the others wait for answers.

So no other code needs locks. It must only expect that, while it waits for an answer, another lane may have sent and
learnt things. The code within `uninterrupted` need not even expect that.
"""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_SWITCH_SECONDS = 0.0002


class _Cancelled(BaseException):
    """Ends a lane, before its next request, because another one has failed."""


class _Lanes:
    def __init__(self, limit: Callable[[], int], *, in_order: bool) -> None:
        self.limit, self.in_order = limit, in_order
        self.changed = threading.Condition()
        self.queue: deque[threading.Thread] = deque()
        self.running: threading.Thread | None = None
        self.in_flight = self.holds = 0
        self.error: BaseException | None = None

    def join_queue(self, lane: threading.Thread) -> None:
        with self.changed:
            self.queue.append(lane)

    def give_way(self) -> None:
        with self.changed:
            self.running = None
            self.changed.notify_all()

    def take_turn(self) -> None:
        """Ctrl-C must not end the wait, or two lanes would run at once. It is raised before the next request."""
        me = threading.current_thread()
        with self.changed:
            while self.running or self.queue[0] is not me:
                try:
                    self.changed.wait()
                except BaseException as error:  # noqa: BLE001
                    self.error = self.error or error
            self.running = self.queue.popleft()

    @contextmanager
    def flying(self) -> Iterator[int]:
        with self.changed:
            self.changed.wait_for(lambda: self.in_flight < self.limit())
            self.in_flight = count = self.in_flight + 1
        try:
            yield count
        finally:
            with self.changed:
                self.in_flight -= 1
                self.changed.notify_all()

    def work(self, task: Callable[[], None]) -> None:
        _own.lanes = self
        self.take_turn()
        try:
            task()
        except BaseException as error:  # noqa: BLE001 - raised again in the thread that started the lanes
            self.error = self.error or error
        finally:
            _own.lanes = None
            self.give_way()


class _Own(threading.local):
    lanes: _Lanes | None = None


_own = _Own()


def run(tasks: Sequence[Callable[[], None]], limit: Callable[[], int], *, in_order: bool) -> None:
    """Run each task in a lane, the first in this thread. `limit` gives the most requests in flight just now.

    If `in_order`, lanes go on in the order in which they sent, so that timing changes nothing that is sent.
    """
    if len(tasks) == 1:
        return tasks[0]()
    lanes = _Lanes(limit, in_order=in_order)
    threads = [threading.Thread(target=lanes.work, args=(task,), daemon=True) for task in tasks[1:]]
    lanes.queue.extend([threading.current_thread(), *threads])
    # A lane needs the interpreter a dozen times for one request, and would wait 5 ms for it each time.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    for thread in threads:
        thread.start()
    lanes.work(tasks[0])
    for thread in threads:
        while thread.is_alive():
            try:
                thread.join()
            except BaseException as error:  # noqa: BLE001 - what the others have in flight must still be accounted for
                lanes.error = lanes.error or error
    sys.setswitchinterval(interval)
    if lanes.error:
        raise lanes.error


def are_running() -> bool:
    return _own.lanes is not None


@contextmanager
def waiting() -> Iterator[None]:
    """Goes around a wait. Other lanes run meanwhile, so the code within must touch nothing that they share."""
    lanes, me = _own.lanes, threading.current_thread()
    if lanes and lanes.error:
        raise _Cancelled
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
