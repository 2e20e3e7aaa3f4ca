from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import combinations, islice, product
from operator import or_
from typing import NamedTuple

from pytest_apifuzz import Accepted, Case, Exceeds, Field, Lists, Plan, Resource, Status, Unavailable
from pytest_apifuzz.checks.common.effects import all_of
from pytest_apifuzz.checks.common.filters import Filter, Question, filters_of, is_filtered_by, may_filter
from pytest_apifuzz.checks.common.pages import SMALL_PAGE, Walk, list_plan
from pytest_apifuzz.checks.common.sample import Sample
from pytest_apifuzz.lexicon import lists

_MOST_FILTERS, _MOST_PAIRS = 12, 6


class _Asked(NamedTuple):
    field: Field
    question: Question
    walk: Walk
    kept: set[int]


class Filtering:
    """A filter keeps an item that it should drop, or drops one that it should keep.

    Only our own items count. Not reported for free-text search, for an item on a bound that the document does not
    settle, or for a filter that may mean "at least" or "as well" and behaves so.
    """

    name, strategy = "filtering", "lists"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role != "query" or not may_filter(resource):
            return
        found: list[Plan] = []
        with resource.trial() as trial:
            sample = Sample(resource, trial, lambda name: is_filtered_by(resource, name))
            # Pages that skip items would make any filter seem to drop them.
            judge, sound = _Judge(sample, judges_drops=not resource.has_finding("paging")), []
            for one in islice(filters_of(resource, sample), _MOST_FILTERS):
                with suppress(Unavailable):
                    asked = [judge.ask(one.field, question) for question in one.questions]
                    plan = judge.alone(one, asked) or judge.in_small_pages(asked)
                    found += [plan] if plan else []
                    sound += [asked] if asked and not plan else []
            said = f"{resource.operation.summary} {resource.operation.description}"
            pairs = () if lists.SAYS_CONDITIONAL.search(said) else combinations(sound, 2)
            for first, second in islice(filter(None, (_most_telling(*pair) for pair in pairs)), _MOST_PAIRS):
                with suppress(Unavailable):
                    if plan := judge.together(first, second):
                        found.append(plan)
                        break
        yield from found


def _most_telling(firsts: Sequence[_Asked], seconds: Sequence[_Asked]) -> tuple[_Asked, _Asked] | None:
    """Each filter should drop an item that the other keeps, and one item should pass both."""

    def worth(pair: tuple[_Asked, _Asked]) -> int:
        one, other = pair[0].kept, pair[1].kept
        return 2 * bool(one - other) + 2 * bool(other - one) + bool(one & other)

    best = max(product(firsts, seconds), key=worth)
    return best if worth(best) > 1 else None


class _Judge:
    def __init__(self, sample: Sample, *, judges_drops: bool) -> None:
        self._sample, self._pages, self._judges_drops = sample, sample.pages, judges_drops

    def ask(self, field: Field, question: Question, request: Case | None = None) -> _Asked:
        walk = self._pages.walk(field.put(request or self._pages.request, question.value), self._pages.long_size)
        return _Asked(field, question, walk, self._pages.shown(walk))

    def alone(self, one: Filter, asked: Sequence[_Asked]) -> Plan | None:
        for each in asked:
            if lost := (each.question.keeps & self._sample.visible) - each.kept:
                return self._dropped(
                    each, min(lost), [self._pages.whole], f"{one.field.label} drops an item that it should keep"
                )
        wrong = [(each.walk, min(kept)) for each in asked if (kept := each.kept & each.question.drops)]
        needed = 2 if one.needs_both else 1
        return self._kept(wrong[:needed], one.field, f"{one.field.label} keeps") if len(wrong) >= needed else None

    def in_small_pages(self, questions: Sequence[_Asked]) -> Plan | None:
        """A link to the next page may forget the filter, and a page may be cut before it is filtered."""
        pages, creates = self._pages, self._sample.creates
        # One that fills a small page with items which are not simply the oldest.
        asked = next((each for each in questions if len(each.kept) >= SMALL_PAGE and each.kept != {0, 1}), None)
        if not (pages.size and asked and asked.question.drops - asked.kept):
            return None
        walk = pages.walk(asked.field.put(pages.request, asked.question.value), SMALL_PAGE, most=2)
        first, whole, label = walk.pages[0], asked.walk.pages[0], asked.field.label
        if pages.shown(walk) & (dropped := asked.question.drops - asked.kept):
            # With one more to keep, a replay on an empty server has a second page.
            more = [*creates, creates[min(asked.kept)].copy()]
            is_kept = reduce(or_, (Lists(pages.rows, walk.pages[:2], creates[index]) for index in sorted(dropped)))
            summary = f"on the second page, {label} keeps an item that should be dropped"
            return list_plan(more, walk.pages[:2], is_kept, summary, asked.field.spelt)
        # Where a cursor leads on, a page may be short.
        if any(way.kind == "cursor" for way in pages.ways) or not len(pages.items(first)) < SMALL_PAGE <= len(
            pages.items(whole)
        ):
            return None
        bug_if = Accepted(first) & ~Exceeds(pages.rows, [first], 1) & Exceeds(pages.rows, [whole], 1)
        return list_plan(creates, [whole, first], bug_if, f"a page is cut before {label} filters it", asked.field.spelt)

    def together(self, first: _Asked, second: _Asked) -> Plan | None:
        """What each does alone is the measure, so it does not matter how they treat their bounds."""
        both = self.ask(second.field, second.question, first.field.put(self._pages.request, first.question.value))
        subject = f"{first.field.label} and {second.field.label} together"
        if lost := (first.kept & second.kept) - both.kept:
            return self._dropped(both, min(lost), [first.walk, second.walk], f"{subject} drop an item that each keeps")
        for each in first, second:
            if kept := (both.kept & each.question.drops) - each.kept:
                return self._kept([(both.walk, min(kept))], each.field, f"{subject} keep")
        return None

    def _kept(self, wrong: Sequence[tuple[Walk, int]], field: Field, subject: str) -> Plan:
        creates = [self._sample.creates[index] for _, index in wrong]
        listed = [Lists(self._pages.rows, walk.pages, create) for (walk, _), create in zip(wrong, creates, strict=True)]
        steps = [*dict.fromkeys(creates), *(page for walk, _ in wrong for page in walk.pages)]
        summary = f"{subject} an item that should be dropped"
        return Plan(steps, bug_if=all_of(listed), summary=summary, field=field.spelt, settle=True)

    def _dropped(self, asked: _Asked, index: int, controls: Sequence[Walk], summary: str) -> Plan | None:
        if asked.walk.end is None or not self._judges_drops:
            return None
        rows, create, pages = self._pages.rows, self._sample.creates[index], asked.walk.pages
        listed = [Lists(rows, control.pages, create) for control in controls]
        bug_if = all_of([*listed, *(Status(page, 200, 299) for page in pages), ~Lists(rows, pages, create)])
        steps = [create, *(page for control in controls for page in control.pages), *pages]
        return Plan(steps, bug_if=bug_if, summary=summary, field=asked.field.spelt, settle=True)
