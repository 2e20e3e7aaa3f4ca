from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pytest_apifuzz import (
    Accepted,
    Case,
    Exceeds,
    Lacks,
    Lists,
    Miscounts,
    Plan,
    Played,
    Relation,
    Repeats,
    Resource,
    SameItems,
    Trial,
    Unavailable,
)
from pytest_apifuzz.checks.effects import all_of
from pytest_apifuzz.checks.filters import filters_of, is_filtered_by
from pytest_apifuzz.checks.pages import SMALL_PAGE, Pages, Walk, Way, bare_request, is_paged
from pytest_apifuzz.checks.places import Pointer, name_of
from pytest_apifuzz.checks.sample import Sample
from pytest_apifuzz.lexicon import lists, words

_ITEMS = 5
_TO_FILL_A_PAGE = (11, 21, 31)
Total = Pointer | str
"""A place in the answer, or the name of a header."""


class Paging:
    """Pages skip an item, repeat one or exceed their size, or a total disagrees with them.

    Small pages are compared with one long page, so the list may hold other data, be in any order and have a cap. The
    long page is read before and after them. If it has changed meanwhile, nothing is reported.
    """

    name, strategy = "paging", "lists"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role != "query":
            return
        found: list[Plan | None] = []
        totals: list[Total] = []
        creates, deletion = _creates(resource)
        with resource.trial() as trial:
            if not (before := trial.send(bare_request(resource, creates))).succeeded:
                return
            if not (is_paged(resource) or _totals(before)):
                return
            pages = _filled(resource, trial, creates)
            found.append(
                next((plan for plan in _of_pages(resource, trial, pages, creates) if trial.holds(plan.bug_if)), None)
            )
            totals = [] if found[0] else _counters(pages, before, len(creates))
            found.append(_wrong_total(trial, pages, pages.whole, totals, creates[:3]))
            if totals and deletion and not any(found):
                trial.send(deletion)
                walk = pages.walk(pages.request, pages.long_size)
                found.append(_wrong_total(trial, pages, walk, totals, [*creates[:2], deletion], " after a delete"))
        yield from filter(None, found)
        if totals and not any(found):
            yield from _total_under_filter(resource, totals)


def _creates(resource: Resource) -> tuple[list[Case], Case | None]:
    """A list that we cannot add to is checked with the items that it has."""
    creates, deletion = [], None
    with suppress(Unavailable):
        item = resource.item()
        creates = [item.create(), *(item.create().copy() for _ in range(1, _ITEMS))]
        deletion = item.delete()
    return creates, deletion


def _filled(resource: Resource, trial: Trial, creates: list[Case]) -> Pages:
    """Where the server alone says how long a page is, `creates` grows until there is a second page."""
    creates[:] = [create for create in creates if trial.send(create).succeeded]
    pages = Pages(resource, trial, creates)
    for count in _TO_FILL_A_PAGE if len(creates) > 1 and not pages.size and is_paged(resource) else ():
        if pages.knows_ours and not pages.whole.pages[1:]:
            creates += [creates[0].copy() for _ in range(len(creates), count)]
            pages = Pages(resource, trial, creates)
    return pages


def _plan(creates: Sequence[Case], reads: Sequence[Case], bug_if: Relation, summary: str, field: str = "") -> Plan:
    """The relation names the creates, since a replay on an empty server needs them."""
    relation = all_of([*map(Accepted, creates), bug_if])
    return Plan([*creates, *reads], bug_if=relation, summary=summary, field=field or None, settle=True)


def _of_pages(resource: Resource, trial: Trial, pages: Pages, creates: list[Case]) -> Iterator[Plan]:
    """Each plan has been sent, and may or may not hold."""
    size, rows, whole = pages.size, pages.rows, pages.whole
    ways: Sequence[Way | None] = pages.ways or [None]
    for way in ways if size else ():
        with suppress(Unavailable):
            yield from _first_pages(trial, pages, creates[: 2 * SMALL_PAGE], way)
    count = len(pages.items(*whole.pages))
    for way in pages.ways if size and whole.end is not None and count > 2 * SMALL_PAGE else ():
        # Three pages, of which the last is not full.
        third = max(SMALL_PAGE, min(count // 3 + 1, len(pages.items(whole.pages[0]))))
        with suppress(Unavailable):
            walk = pages.walk(pages.request, third, way)
            yield from _against(pages, creates, whole, walk, pages.walk(pages.request, pages.long_size), way)
    shown = pages.shown(whole) if pages.knows_ours and whole.end is not None else set()
    missing = [create for index, create in enumerate(creates) if index not in shown] if shown else []
    if missing or (whole.pages[1:] and not size and rows.key):
        again = pages.walk(pages.request, pages.long_size)
        steady, reads = SameItems(rows, whole.pages, again.pages), [*whole.pages, *again.steps]
        if not size:
            yield _plan(creates, reads, steady & Repeats(rows, again.pages), "an item is on two pages")
        if missing and again.end is not None:
            # A server may keep only the latest few.
            trial.send(read := resource.item().made_by(missing[0]).read())
            listed = Lists(rows, again.pages, creates[min(shown)]) & ~Lists(rows, again.pages, missing[0])
            bug_if = Accepted(read) & steady & again.end & listed
            yield _plan(creates, [read, *reads], bug_if, "an item is on no page")


def _first_pages(trial: Trial, pages: Pages, creates: list[Case], way: Way | None) -> Iterator[Plan]:
    assert pages.size
    rows, before = pages.rows, pages.walk(pages.request, 2 * SMALL_PAGE, way, most=1)
    walk = pages.walk(pages.request, SMALL_PAGE, way, most=2)
    is_size = name_of(pages.size.pointer[1:]) in lists.SURE_PAGE_SIZES
    is_size = is_size or len(pages.items(walk.pages[0])) < len(pages.items(*before.pages))
    if is_size and not lists.SAYS_LEAST_SIZE.search(pages.size.description):
        for number, page in enumerate(walk.pages, 1):
            summary = f"a page has more items than {pages.size.label} allows"
            yield _plan(creates[: 2 * number + 1], walk.pages[:number], Exceeds(rows, [page], SMALL_PAGE), summary)
    if way and not trial.holds(Exceeds(rows, walk.pages[:1], SMALL_PAGE)):
        yield from _against(pages, creates, before, walk, pages.walk(pages.request, 2 * SMALL_PAGE, way, most=1), way)


def _against(pages: Pages, creates: list[Case], before: Walk, walk: Walk, after: Walk, way: Way) -> Iterator[Plan]:
    """`before` and `after` read the same items as `walk`, in longer pages."""
    rows, by = pages.rows, way.field.label if way.field else "the link to the next page"
    reads, steady = [*before.pages, *walk.pages, *after.pages], SameItems(rows, before.pages, after.pages)
    repeats = Repeats(rows, walk.pages) & ~Repeats(rows, after.pages)
    yield _plan(creates, reads, steady & repeats, f"an item is on two pages, when paging by {by}")
    # A page that a cursor leads to may be short, and then the pages have not got as far.
    is_as_far = walk.end is not None or len(pages.items(*walk.pages)) >= len(pages.items(*after.pages))
    skips: Relation = Lacks(rows, after.pages, walk.pages[:1])
    if is_as_far or (before.end is None and way.kind in ("number", "offset") and walk.pages[1:]):
        skips |= Lacks(rows, walk.pages, after.pages)
    yield _plan(creates, reads, steady & skips, f"an item is skipped, when paging by {by}")


def _totals(page: Played) -> dict[Total, int]:
    found: dict[Total, int] = {}
    for at, leaf in page.shown.items():
        if type(leaf) is int and all(isinstance(key, str) for key in at) and name_of(at[-1:]) in lists.TOTALS:
            schema = page.schema_at(at)
            if not lists.SAYS_ROUGH_TOTAL.search(schema.flat.get("description", "") if schema else ""):
                found[at] = leaf
    for name, text in page.response.headers:
        if tuple(word for word in words(name) if word not in ("x", "pagin")) in lists.TOTALS and text.isdecimal():
            found[name] = int(text)
    return found


def _counters(pages: Pages, before: Played, added: int) -> list[Total]:
    """The totals that count items: they grew by what we added, or they are the length of each page."""
    old, count = _totals(before), len(pages.items(pages.small.case))
    counters: list[Total] = []
    for at, total in _totals(pages.small).items():
        is_total = "total" in name_of(at if isinstance(at, tuple) else (at,))
        is_length = total == count and old.get(at) != count and bool(pages.size)
        if is_total if is_length else added and total - old.get(at, total) == added:
            counters.append(at)
    return counters if pages.rows.key else []


def _wrong_total(
    trial: Trial, pages: Pages, walk: Walk, totals: Sequence[Total], writes: Sequence[Case], when: str = ""
) -> Plan | None:
    """One total that agrees is enough, since another may count the items before they are filtered."""
    if not totals or walk.end is None:
        return None
    # A small page tells the total from the length of the page.
    counted = walk.pages if when else [pages.small.case, *walk.pages]
    wrong = [Miscounts(pages.rows, counted, *(((), at) if isinstance(at, str) else (at, ""))) for at in totals]
    name = totals[0] if isinstance(totals[0], str) else ".".join(map(str, totals[0]))
    summary = f'"{name}" is not the number of items in the list{when}'
    plan = _plan(writes, [*counted, *walk.beyond], all_of([*wrong, walk.end]), summary, name)
    return plan if trial.holds(plan.bug_if) else None


def _total_under_filter(resource: Resource, totals: Sequence[Total]) -> Iterator[Plan]:
    found = None
    if not any(
        is_filtered_by(resource, words(field.name)) for field in resource.inputs(resource.item().create(), "body")
    ):
        return
    with resource.trial() as trial:
        sample = Sample(resource, trial, lambda name: is_filtered_by(resource, name))
        asked = (
            (one, question) for one in filters_of(resource, sample) for question in one.questions if question.drops
        )
        for one, question in asked:
            with suppress(Unavailable):
                walk = sample.pages.walk(one.field.put(sample.pages.request, question.value), sample.pages.long_size)
                found = _wrong_total(
                    trial, sample.pages, walk, totals, sample.creates, f" that {one.field.label} filters"
                )
                break
    yield from [found] if found else ()
