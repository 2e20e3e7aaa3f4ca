"""Sends the copies of a request at the same moment, each from a thread of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace

from pytest_apifuzz.wire.channel import Incoming, Outgoing
from pytest_apifuzz.wire.messages import Response

_LONGEST_GATHERING = 2


def in_threads(exchange: Callable[[Outgoing], Response], copies: Sequence[Outgoing]) -> list[Response]:
    """`exchange` must call `ready` just before it sends. A thread that hangs is left behind."""
    timeout = copies[0].timeout
    # A server with one thread lets only one connection at a time finish its handshake.
    barrier = threading.Barrier(len(copies), timeout=min(timeout / 4, _LONGEST_GATHERING))

    def ready() -> None:
        with suppress(threading.BrokenBarrierError):
            barrier.wait()

    def work(outgoing: Outgoing, answer: Future[Response]) -> None:
        try:
            answer.set_result(exchange(replace(outgoing, ready=ready)))
        except BaseException as error:  # noqa: BLE001 - raised again in the thread that waits
            answer.set_exception(error)
        barrier.abort()  # The others need not wait for one that could not connect.

    answers, unanswered = [Future[Response]() for _ in copies], Incoming(copies[0])
    for outgoing, answer in zip(copies, answers, strict=True):
        threading.Thread(target=work, args=(outgoing, answer), daemon=True).start()
    wait(answers, timeout * 1.5)
    return [answer.result() if answer.done() else unanswered.cut() for answer in answers]
