"""The order of a document's items, after other plugins have had their turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator

import pytest

from pytest_apifuzz.engine.order import turn
from pytest_apifuzz.plugin.collectors import JOB
from pytest_apifuzz.plugin.group import Group
from pytest_apifuzz.spec.model import Operation


class Ordering:
    """Deletes must come after the items whose data they destroy, and one seed must give one run."""

    def __init__(self) -> None:
        self._ranks: defaultdict[Group, dict[pytest.Item, tuple[object, ...]]] = defaultdict(dict)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        job = item.stash.get(JOB, None)
        if job and isinstance(job.subject, Operation):
            ranks = self._ranks[job.group]
            ranks[item] = turn(job.subject, disposable=job.group.settings.disposable), len(ranks)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None]:
        """Every plugin has reordered the items by now, and xdist has not yet told the controller of them."""
        for ranks in self._ranks.values():
            _restore(session.items, ranks)
        return (yield)


def _restore(items: list[pytest.Item], ranks: dict[pytest.Item, tuple[object, ...]]) -> None:
    ours = [item for item in items if item in ranks]
    by_variant = defaultdict(list)
    for item in ours:
        by_variant[item.stash[JOB].variant].append(ranks[item])
    # pytest itself groups the variants by their fixtures, and that order is left as it is.
    if any(order != sorted(order) for order in by_variant.values()):
        first = items.index(ours[0])
        items[first:] = [*sorted(ours, key=ranks.__getitem__), *(item for item in items[first:] if item not in ranks)]
