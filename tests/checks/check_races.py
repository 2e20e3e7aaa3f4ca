"""A race that takes many rounds of requests to show, and so is slow to test."""

import itertools
import threading
import time

from tests.checks.cases import checked, is_clean, verdict
from tests.checks.test_writes import seats


def test_a_race_that_seldom_shows_is_replayed_until_it_does(tmp_path):
    def pause():
        time.sleep(0.01)

    (finding,) = checked(seats(pause)).findings
    assert (finding.claim.operation, finding.claim.oracle) == ("POST /seats/{id}/book", "race")

    class LockedAtFirst:
        lock, entered = threading.Lock(), itertools.count()

        def __enter__(self):
            self.lock.acquire() if next(self.entered) < 80 else None

        def __exit__(self, *error):
            self.lock.release() if self.lock.locked() else None

    assert verdict(finding, seats(pause, LockedAtFirst()), tmp_path) == "reproduces"
    mended = seats(lambda: None, threading.Lock())
    assert (verdict(finding, mended, tmp_path), mended.table) == ("fixed", {})
    is_clean(seats(pause, threading.Lock()))
