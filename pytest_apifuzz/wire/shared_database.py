"""Whether an app in this process reaches its database in a way that simultaneous requests would corrupt."""

from __future__ import annotations

import gc
import sys
from typing import Any


def sqlalchemy_obstacle() -> str | None:
    """Suites often give all requests one session or one connection. Nothing but the objects themselves shows that."""
    if "sqlalchemy" not in sys.modules:
        return None
    from sqlalchemy import Connection, SingletonThreadPool, StaticPool

    kinds: tuple[type[Any], ...] = (StaticPool, SingletonThreadPool, Connection)
    for found in (one for one in gc.get_referrers(*kinds) if type(one) in kinds):
        if type(found) is not Connection:
            return "the app's database has only one connection"
        if found.in_transaction():
            return "a database transaction stays open between requests"
    return None
