"""Whether an app in this process reaches its database in a way that simultaneous requests would corrupt."""

from __future__ import annotations

import gc
import sys
from typing import Any


def sqlalchemy_obstacle() -> str | None:
    """Suites often give all requests one session or one connection. Nothing but the objects themselves shows that."""
    if "sqlalchemy" not in sys.modules or not _obstacle():
        return None
    gc.collect()  # What an earlier request has left for the collector is no obstacle.
    return _obstacle()


def _obstacle() -> str | None:
    from sqlalchemy import Connection, SingletonThreadPool, StaticPool
    from sqlalchemy.orm import Session

    if _instances(StaticPool, SingletonThreadPool):
        return "the app's database has only one connection; a database in a file or on a server would do"
    if _instances(Session) or any(connection.in_transaction() for connection in _instances(Connection)):
        return "a database session outlives the requests, which may share it; a live server would do"
    return None


def _instances(*bases: type[Any]) -> list[Any]:
    kinds = list(bases)
    for kind in kinds:
        kinds += kind.__subclasses__()
    return [found for found in gc.get_referrers(*kinds) if type(found) in kinds]
