from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pytest_apifuzz import (
    Accepted,
    Case,
    Exceeds,
    Lacks,
    Lists,
    Plan,
    Repeats,
    Resource,
    SameItems,
    Trial,
    Unavailable,
)
from pytest_apifuzz.checks.common.pages import SMALL_PAGE, Pages, Walk, Way, bare_request, is_paged, list_plan
from pytest_apifuzz.checks.common.places import name_of
from pytest_apifuzz.checks.common.totals import (
    Total,
    counters,
    too_few_pages,
    total_under_filter,
    totals_in,
    wrong_total,
)
from pytest_apifuzz.lexicon import ISSUED_KEYS, lists

_ITEMS = 5
_TO_FILL_A_PAGE = (11, 21, 31)


class Paging:
    """Pages skip an item, repeat one or exceed their size, or a total disagrees with them.

    Small pages are compared with one long page, so the list may hold other data, be in any order and have a cap. The
    long page is read before and after them. If it has changed meanwhile, nothing is reported.
    """

    name, strategy = "paging", "lists"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role != "query":
            return
        found: Plan | None = None
        totals: list[Total] = []
        creates, deletion = _creates(resource)
        with resource.trial() as trial:
            if not (before := trial.send(bare_request(resource, creates))).succeeded:
                return
            if not (is_paged(resource) or totals_in(before)):
                return
            # A total must not count what lies beneath another parent.
            if elsewhere := _create_elsewhere(resource) if totals_in(before) else []:
                before = trial.send(*elsewhere, before.case.copy())
            pages = _filled(resource, trial, creates)
            # Without a key, the longest list in the answer may not be that of the items.
            if not (pages.knows_ours or pages.rows.key):
                return
            made = creates if pages.knows_ours else []
            found = next((plan for plan in _of_pages(resource, trial, pages, made) if trial.holds(plan.bug_if)), None)
            if not found and (totals := counters(trial, pages, before, len(made))):
                found = wrong_total(
                    trial, pages, totals, made, deletion, [step for step in elsewhere if trial[step].succeeded]
                )
        if found:
            yield found
        elif totals:
            yield from total_under_filter(resource, totals)


def _creates(resource: Resource) -> tuple[list[Case], Case | None]:
    """A list that we cannot add to is checked with the items that it has."""
    creates, deletion = [], None
    with suppress(Unavailable):
        item = resource.item()
        creates = [item.create(), *(item.create().copy() for _ in range(1, _ITEMS))]
        # A sum of prices that are all 1 would pass for a count.
        for field in item.fields(creates[-1]):
            is_one = type(value := creates[-1].get(field.pointer)) in (int, float) and value == 1
            if is_one and field.schema.accepts(3) and not ISSUED_KEYS.intersection(name_of(field.pointer)):
                creates[-1] = field.put(creates[-1], 3)
        deletion = item.delete()
    return creates, deletion


def _create_elsewhere(resource: Resource) -> list[Case]:
    with suppress(Unavailable):
        item = resource.item()
        return [item.another(parent=item.parent().another()).create()]
    return []


def _filled(resource: Resource, trial: Trial, creates: list[Case]) -> Pages:
    """Where the server alone says how long a page is, `creates` grows until there is a second page."""
    creates[:] = [create for create in creates if trial.send(create).succeeded]
    pages = Pages(resource, trial, creates)
    for count in _TO_FILL_A_PAGE if len(creates) > 1 and not pages.size and is_paged(resource) else ():
        if pages.knows_ours and not pages.whole.pages[1:]:
            creates += [creates[0].copy() for _ in range(len(creates), count)]
            pages = Pages(resource, trial, creates)
    return pages


def _of_pages(resource: Resource, trial: Trial, pages: Pages, creates: list[Case]) -> Iterator[Plan]:
    """Each plan has been sent, and may or may not hold."""
    size, rows, whole = pages.size, pages.rows, pages.whole
    ways: Sequence[Way | None] = pages.ways or [None]
    for way in ways if size else ():
        with suppress(Unavailable):
            yield from _first_pages(trial, pages, creates[: 2 * SMALL_PAGE], way)
    count = len(pages.items(*whole.pages))
    for way in pages.ways if size and whole.end is not None and count > 2 * SMALL_PAGE else ():
        # A few pages, of which the last is not full.
        third = min(
            next(size for size in range(count // 3 + 1, count) if count % size), len(pages.items(whole.pages[0]))
        )
        with suppress(Unavailable):
            walk = pages.walk(pages.request, third, way)
            yield from _against(pages, creates, whole, walk, pages.walk(pages.request, pages.long_size), way)
            yield from too_few_pages(trial, pages, creates, walk) if way.kind == "number" else ()
    if creates and not rows.sent and pages.items(whole.pages[0]).count(pages.item_of(creates[0])) > 1:
        yield list_plan(creates[:1], whole.pages[:1], Repeats(rows, whole.pages[:1]), "an item is on one page twice")
    # A list without pages may show only the latest few.
    shown = pages.shown(whole) if creates and pages.ways and whole.end is not None else set()
    missing = [create for index, create in enumerate(creates) if index not in shown] if shown else []
    if missing or (whole.pages[1:] and not size and rows.key):
        again = pages.walk(pages.request, pages.long_size)
        steady, reads = SameItems(rows, whole.pages, again.pages), [*whole.pages, *again.steps]
        if not size and not rows.sent:
            yield list_plan(creates, reads, steady & Repeats(rows, again.pages), "an item is on two pages")
        if missing and again.end is not None:
            # A server may keep only the latest few.
            trial.send(read := resource.item().made_by(missing[0]).read())
            listed = Lists(rows, again.pages, creates[min(shown)]) & ~Lists(rows, again.pages, missing[0])
            bug_if = Accepted(read) & steady & again.end & listed
            yield list_plan(creates, [read, *reads], bug_if, "an item is on no page")


def _first_pages(trial: Trial, pages: Pages, creates: list[Case], way: Way | None) -> Iterator[Plan]:
    assert pages.size
    rows, before = pages.rows, pages.walk(pages.request, 2 * SMALL_PAGE, way, most=1)
    walk = pages.walk(pages.request, SMALL_PAGE, way, most=2)
    is_size = name_of(pages.size.pointer[1:]) in lists.SURE_PAGE_SIZES
    is_size = is_size or len(pages.items(walk.pages[0])) < len(pages.items(*before.pages))
    if is_size and not lists.SAYS_LEAST_SIZE.search(pages.size.description):
        for number, page in enumerate(walk.pages, 1):
            summary = f"a page has more items than {pages.size.label} allows"
            yield list_plan(creates[: 2 * number + 1], walk.pages[:number], Exceeds(rows, [page], SMALL_PAGE), summary)
    if way and not trial.holds(Exceeds(rows, walk.pages[:1], SMALL_PAGE)):
        yield from _against(pages, creates, before, walk, pages.walk(pages.request, 2 * SMALL_PAGE, way, most=1), way)


def _against(pages: Pages, creates: list[Case], before: Walk, walk: Walk, after: Walk, way: Way) -> Iterator[Plan]:
    """`before` and `after` read the same items as `walk`, in longer pages."""
    rows, by = pages.rows, way.field.label if way.field else "the link to the next page"
    reads, steady = [*before.pages, *walk.pages, *after.pages], SameItems(rows, before.pages, after.pages)
    repeats = Repeats(rows, walk.pages) & ~Repeats(rows, after.pages)
    yield list_plan(creates, reads, steady & repeats, f"an item is on two pages, when paging by {by}")
    summary = f"an item is skipped, when paging by {by}"
    yield list_plan(creates, reads, steady & Lacks(rows, after.pages, walk.pages[:1]), summary)
    lacks = steady & Lacks(rows, walk.pages, after.pages)
    # A page that a cursor leads to may be short, and then the pages have not got as far.
    is_as_far = len(pages.items(*walk.pages)) >= len(pages.items(*after.pages))
    if walk.end is not None:
        yield list_plan(creates, [*before.pages, *walk.steps, *after.pages], lacks & walk.end, summary)
    elif is_as_far or (before.end is None and way.kind in ("number", "offset") and walk.pages[1:]):
        yield list_plan(creates, reads, lacks, summary)
