"""Giving a write the time to become visible: behind a replica, a background task or a cache that is announced."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime

from pytest_apifuzz.errors import Forbidden
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.scenario.model import Scenario
from pytest_apifuzz.wire.messages import Response

NO_CACHE = ("Cache-Control", "no-cache")
_FIRST_PAUSE = 0.25
_LONGEST_CACHE = 10


class Cached(Exception):
    """The answer may come from a cache for longer than we can wait."""


def settled(
    played: Played,
    shows: Callable[[Played], bool],
    again: Callable[[Played], Played],
    pause: Callable[[float], bool],
    seconds: float,
) -> Played:
    """The first read that no longer shows the fault, or the last after the wait. Raises `Cached` or `Forbidden`."""
    waited = 0.0
    while shows(played):
        left = seconds - waited if waited < seconds else _stale_for(played.response, waited)
        if left <= 0:
            return played
        if waited + left > max(seconds, _LONGEST_CACHE) + 1:
            raise Cached
        step = min(left, max(waited, _FIRST_PAUSE))
        if not pause(step):
            raise Forbidden("the time is up")
        waited, played = waited + step, again(played)
    return played


def lifetime(response: Response) -> float:
    """For how long a cache on the server's side may serve this answer. Infinite if only `Age` tells of one."""
    rules = dict(re.findall(r'([\w-]+)(?:="?(\w*))?', (response.header("Cache-Control") or "").lower()))
    aged = response.header("Age") is not None
    if rules.keys() & {"no-store", "no-cache"} and not aged:
        return 0
    with suppress(ValueError, TypeError):
        if ages := [int(rules[name]) for name in ("max-age", "s-maxage") if name in rules]:
            return max(ages) + int(rules.get("stale-while-revalidate") or 0)
        expires, date = (parsedate_to_datetime(response.header(name) or "") for name in ("Expires", "Date"))
        return max((expires - date).total_seconds(), 0)
    return math.inf if aged else 0


def _stale_for(response: Response, waited: float) -> float:
    """For how much longer the answer may be a copy from before the write. Ages are in whole seconds."""
    lasts, age = lifetime(response), response.header("Age") or ""
    if not lasts or (age.isdecimal() and int(age) + 1 <= waited):
        return 0
    return max(lasts + 1 - int(age), 1) if age.isdecimal() else lasts + 1 - waited


def past_the_cache(scenario: Scenario) -> Scenario:
    """The scenario, so that its last reads show a mended server as mended, although it caches them."""
    steps = list(scenario.steps)
    lasts = max(lifetime(step.recorded) if step.recorded and step.method == "GET" else 0 for step in steps)
    write = max((index for index, step in enumerate(steps) if step.method != "GET"), default=None)
    if lasts and write is not None:
        steps[write] = replace(steps[write], delay=lasts + 1 if lasts <= _LONGEST_CACHE else 0)
        steps[write + 1 :] = [replace(step, headers=(*step.headers, NO_CACHE)) for step in steps[write + 1 :]]
    return replace(scenario, steps=tuple(steps))
