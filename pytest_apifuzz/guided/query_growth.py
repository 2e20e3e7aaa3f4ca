"""`query-growth`: a list runs one more database query for each item that it shows.

Not reported if only the rows of one query grow, or if the list has no create by which the run could add items.
"""

from __future__ import annotations

import textwrap
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import and_

from pytest_apifuzz.engine.plans import Plan, try_plan
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.resource import Resource
from pytest_apifuzz.engine.trial import Unavailable
from pytest_apifuzz.knowledge.variations import with_long_page
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import ancestry, refs, substitute
from pytest_apifuzz.oracles.effect_relations import QueriesGrow
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.oracles.relations import Accepted

NAME = "query-growth"
_AT_FIRST, _ADDED = 2, 3
"""A cache that has to fetch only the new items runs one more query the second time, and not three."""
_LONGEST = 160


def check_query_growth(probe: Probe) -> None:
    listing = Resource.of(probe)
    with suppress(Unavailable):
        if not (probe.reached and listing.role == "query" and probe.settings.checks(NAME)):
            return
        creates = [_with_its_own(listing.item().create(), listing.request()) for _ in range(_AT_FIRST + _ADDED)]
        shorter, longer = (replace(with_long_page(listing.request()), after=(), watched=True) for _ in range(2))
        steps, grows = (
            [*creates[:_AT_FIRST], shorter, *creates[_AT_FIRST:], longer],
            QueriesGrow(longer, shorter, _ADDED),
        )
        sent = listing.send(*steps)
        if query := grows.repeated(sent[longer].exchange, sent[shorter].exchange):
            summary = f"the list runs this query for each item: {_shortened(query.text)}"
            fault = Fault(NAME, summary, shared=query.text, site=query.site)
            # The creates stay even where the page was full, since a replay may meet an empty list.
            bug_if = reduce(and_, map(Accepted, steps[_AT_FIRST:]), grows)
            try_plan(Plan(steps, bug_if=bug_if), fault, probe)


def _with_its_own(create: Case, listing: Case) -> Case:
    """Each item names other resources, since an ORM fetches one that several items share only once."""
    named = {ref.case for at, ref in refs(create) if at[0] != "path" and ref.ours} - {
        *ancestry(replace(listing, after=()))
    }
    return substitute(create, {made: made.copy() for made in named})


def _shortened(query: str) -> str:
    """Its columns say the least."""
    _, separator, rest = query.partition(" FROM ")
    return textwrap.shorten(f"SELECT ...{separator}{rest}" if rest and len(query) > _LONGEST else query, _LONGEST)
