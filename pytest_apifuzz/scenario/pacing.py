"""How fast requests go out, and when one is worth sending again."""

from __future__ import annotations

import atexit
import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache

from pytest_apifuzz.errors import RunStopped
from pytest_apifuzz.wire.messages import Response

_PAUSES = (0.2, 1.0)
_POSTPONED_PAUSES = (0.5, 1.0, 2.0)
_LONGEST_PAUSE = 60


@cache
def rate_limiter(per_second: float) -> Callable[[], object]:
    """Blocks until the next request may go. One for the process, however many runners there are."""
    from pyrate_limiter import Limiter, Rate

    burst = math.ceil(per_second / 20)  # the limiter counts in milliseconds, which is too coarse for one at a time
    limiter = Limiter(Rate(burst, math.ceil(1000 * burst / per_second)), buffer_ms=1)
    atexit.register(limiter.close)  # left to its finaliser, it may print a traceback as Python exits
    return limiter.try_acquire


def retry_after(response: Response) -> float | None:
    """The seconds that the server asks for."""
    text = (response.header("Retry-After") or "").strip()
    with suppress(ValueError, OverflowError):
        if text[:1].isdigit():
            return float(text)
        moment = parsedate_to_datetime(text)
        # The asctime form names no zone, and every HTTP date is in GMT.
        return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time(), 0)
    return None


def is_postponed(response: Response) -> bool:
    """Whether the server says "not now", as a rate limit or maintenance does. That says nothing of the request."""
    if response.status not in (403, 503):
        return response.status == 429
    used_up = "0" in map(response.header, ("RateLimit-Remaining", "X-RateLimit-Remaining", "X-Rate-Limit-Remaining"))
    return used_up or response.header("Retry-After") is not None


def shut_out(response: Response) -> RunStopped:
    """For a server that postpones every operation."""
    asked = retry_after(response)
    wish = f"asks to wait {asked:.0f} s" if asked else "says that we send too much"
    advice = "run again when it is back" if response.status == 503 else "set a rate-limit"
    return RunStopped(f"the server answers {response.status} and {wish}; {advice}")


class Retries:
    """Decides on postponed and transient answers. It learns which operations give them for good."""

    def __init__(self, transient: Collection[int]) -> None:
        self._transient = transient
        self._stubborn: set[tuple[str, int]] = set()
        self._postponed: set[str] = set()
        """The operations that were told to wait long, since the last real answer."""

    def pause(self, operation: str, response: Response, retried: int) -> float | None:
        """Seconds until the next try, or None if this answer stands."""
        status, postponed = response.status, is_postponed(response)
        if not postponed:
            self._postponed.clear()
            self._stubborn.discard((operation, 429))
            if status not in self._transient:
                return None
        kind, asked = (operation, 429 if postponed else status), retry_after(response)
        too_long = (asked or 0) > _LONGEST_PAUSE
        if kind in self._stubborn:
            return None if retried or postponed else 0
        # A rate limit knows when it ends. The length of an outage is a guess, so it is worth asking earlier.
        pauses = _PAUSES if not postponed else () if too_long and status != 503 else _POSTPONED_PAUSES
        if retried < len(pauses):
            return pauses[retried] if asked is None or too_long else asked
        self._stubborn.add(kind)
        if postponed and too_long and status != 503:
            self._postponed.add(operation)
            if len(self._postponed) >= 3:  # so it is not just one route's limit, such as a login's
                raise shut_out(response)
        return None
