"""The part of `paging` that compares a list's total with its items."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pytest_apifuzz import Case, Exceeds, Miscounts, Plan, Played, Resource, Shows, Trial, Unavailable
from pytest_apifuzz.checks.common.effects import all_of
from pytest_apifuzz.checks.common.filters import filters_of, is_filtered_by
from pytest_apifuzz.checks.common.list_answers import beside_items
from pytest_apifuzz.checks.common.pages import Pages, Walk, list_plan
from pytest_apifuzz.checks.common.places import Pointer, name_of
from pytest_apifuzz.checks.common.sample import Sample
from pytest_apifuzz.lexicon import lists, plain_words, words

Total = Pointer | str
"""A place in the answer, or the name of a header."""


def totals_in(page: Played) -> dict[Total, int]:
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


def counters(trial: Trial, pages: Pages, before: Played, added: int) -> list[Total]:
    """The totals that count items: they grew by what we added, or are called a total and are each page's length."""
    small, long = pages.small, trial[pages.whole.pages[0]]
    lengths = [len(pages.items(page.case)) for page in (small, long)]
    found: list[Total] = []
    for at, total in totals_in(small).items():
        if [total, totals_in(long).get(at)] == lengths and lengths[0] < lengths[1]:
            found += [at] * ("total" in name_of(at if isinstance(at, tuple) else (at,)))
        elif added and total - totals_in(before).get(at, total) == added:
            found.append(at)
    is_cut_short = not pages.ways and len(pages.shown(pages.whole)) < added
    return [] if is_cut_short else found


def wrong_total(
    trial: Trial,
    pages: Pages,
    totals: Sequence[Total],
    creates: Sequence[Case],
    deletion: Case | None,
    elsewhere: Sequence[Case],
) -> Plan | None:
    """`deletion` deletes the first of the creates."""
    whole = pages.whole
    # A small page tells the total from the length of the page.
    found = _plan(
        trial,
        pages,
        Walk([pages.small.case, *whole.pages], whole.end, whole.beyond),
        totals,
        [*elsewhere, *creates[:3]],
    )
    with suppress(Unavailable):
        if creates and deletion and trial.send(deletion).succeeded:
            walk = pages.walk(pages.request, pages.long_size)
            is_gone = len(pages.items(*walk.pages)) < len(pages.items(*whole.pages))
            # Then the deletions of earlier tests are the cause, and a replay needs one of its own.
            if is_gone and totals_in(trial[walk.pages[0]]) == totals_in(trial[whole.pages[0]]):
                return _plan(trial, pages, walk, totals, [*creates[:2], deletion], " after a delete") or found
    return found


def too_few_pages(trial: Trial, pages: Pages, creates: Sequence[Case], walk: Walk) -> Iterator[Plan]:
    """A client that believes the number of pages would never ask for the last."""
    first = trial[walk.pages[0]]
    for at, count in beside_items(first):
        is_current = plain_words(str(at[-1:])) == ["page"]  # It has the same stem as `pages`.
        if (
            name_of(at[-1:]) in lists.PAGE_COUNTS
            and not is_current
            and type(count) is int
            and 0 < count < len(walk.pages)
        ):
            bug_if = Shows(first.case, at, count) & Exceeds(pages.rows, [walk.pages[count]], 0)
            summary = f'there are more pages than "{".".join(map(str, at))}" says'
            yield list_plan(creates, [first.case, walk.pages[count]], bug_if, summary)


def total_under_filter(resource: Resource, totals: Sequence[Total]) -> Iterator[Plan]:
    found, fields = None, resource.inputs(resource.item().create(), "body")
    if not any(is_filtered_by(resource, name_of(field.pointer[1:])) for field in fields):
        return
    with resource.trial() as trial:
        sample = Sample(resource, trial, lambda name: is_filtered_by(resource, name))
        pages = sample.pages
        for one in filters_of(resource, sample):
            for question in [question for question in one.questions if question.drops][:1]:
                with suppress(Unavailable):
                    walk = pages.walk(one.field.put(pages.request, question.value), pages.long_size)
                    found = found or _plan(
                        trial, pages, walk, totals, sample.creates, f" that {one.field.label} filters"
                    )
    yield from [found] if found else ()


def _plan(
    trial: Trial, pages: Pages, walk: Walk, totals: Sequence[Total], writes: Sequence[Case], when: str = ""
) -> Plan | None:
    """One total that agrees is enough, since another may count the items before they are filtered."""
    if walk.end is None:
        return None
    wrong = [Miscounts(pages.rows, walk.pages, *(((), at) if isinstance(at, str) else (at, ""))) for at in totals]
    name = totals[0] if isinstance(totals[0], str) else ".".join(map(str, totals[0]))
    summary = f'"{name}" is not the number of items in the list{when}'
    plan = list_plan(writes, walk.steps, all_of([*wrong, walk.end]), summary, name)
    return plan if trial.holds(plan.bug_if) else None
