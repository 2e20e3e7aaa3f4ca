"""A pytest plugin that sends one in ten of a run's reads again, both as it was watched and unwatched.

Changing a function's code undoes Python's tuning of it, so each way is sent three times and the last two count.
"""

from collections import defaultdict
from pathlib import Path
from random import Random

from pytest_apifuzz.scenario.runner import Runner

_usual, _dice, _seconds = Runner._send_all, Random(0), defaultdict(lambda: [0, 0, 0])


def _is_read(request):
    return request.method == "GET" or request.path.endswith(("/filter", "/count", "/paginate"))


def _send_all(runner, requests, step, origin, timeout):
    watcher = runner.watcher

    def timed():
        return sum([_usual(runner, requests, step, origin, timeout)[0][0].seconds for _ in range(3)][1:])

    answer = _usual(runner, requests, step, origin, timeout)
    if watcher.is_on and not step.watched and _is_read(requests[0]) and _dice.random() < 0.1:
        watched, state = timed(), (watcher.is_on, watcher.is_close)
        watcher.is_on = watcher.is_close = False
        watcher._give_code()
        unwatched = timed()
        watcher.is_on, watcher.is_close = state
        watcher._give_code()
        for kind in "all", "with comparisons" if watcher.is_close else "branches only":
            _seconds[kind] = [a + b for a, b in zip(_seconds[kind], (watched, unwatched, 1), strict=True)]
    return answer


def pytest_configure():
    Runner._send_all = _send_all


def pytest_unconfigure():
    lines = (f"{kind}: {ours / usual - 1:+.0%} ({count} reads)" for kind, (ours, usual, count) in _seconds.items())
    Path("overhead.txt").write_text("\n".join(lines))
