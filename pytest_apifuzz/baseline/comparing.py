"""How the answers of one run differ from those that its scenario expects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pytest_apifuzz.baseline import placeholders
from pytest_apifuzz.baseline.answers import body_of, is_about_other_pages, meaningful_headers
from pytest_apifuzz.baseline.placeholders import ANY_ITEMS, OTHERS, expected_type, filled, fits, marker_in, type_name
from pytest_apifuzz.baseline.runs import PageSizes, ScenarioRun, id_of, longest_list
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.model.case import ABSENT, Pointer, dig, spell
from pytest_apifuzz.replay.drift import ignored_paths
from pytest_apifuzz.scenario.templates import json_path
from pytest_apifuzz.settings import Settings

Kind = Literal["status", "media type", "header", "gone", "new", "type", "value", "lacks item", "more items", "order"]
ABOUT_DATA = ("value", "lacks item", "more items", "order")
_OTHER_ITEMS_READ = 20


@dataclass(frozen=True)
class Difference:
    number: int
    """Of the step, from 0, counting the set-up."""
    kind: Kind
    at: Pointer = ()
    """In the live answer's JSON. For a header, its name."""
    before: Any = ABSENT
    after: Any = ABSENT

    @property
    def key(self) -> object:
        """Equal if two runs differ in the same way."""
        return self.number, self.kind, spell(self.at), self.after if self.kind == "status" else None


def differences(run: ScenarioRun, sizes: PageSizes, settings: Settings, *, is_shared: bool) -> list[Difference]:
    """If the server `is_shared`, other data may have changed between two steps."""
    scenario, found, labels = run.scenario, list[Difference](), dict[str, Any]()
    ignored = ignored_paths(settings.ignore_drift)
    for number, (one, exchange) in enumerate(zip(scenario.all_steps, run.exchanges, strict=False)):
        status, is_setup = exchange.response.status, number < len(scenario.setup)
        if status != one.status and not (is_setup and status // 100 == one.status // 100):
            found.append(Difference(number, "status", (), one.status, status))
        if status == one.status or (exchange.response.ok and one.status < 300 and exchange.response.body):
            comparison = _Comparison(run, number, sizes, is_shared=is_shared)
            found += (
                difference
                for difference in comparison.of(one.answer, labels, settings)
                if (difference.kind in ("header", "media type") or not ignored.match(json_path(difference.at)))
                and not _may_be_a_mend(difference, one.answer)
            )
    if run.lacking and not any(difference.kind in ("gone", "status") for difference in found):
        found += _unsaved(run, run.lacking)
    if scenario.steps[0].answer.get("borrowed", run.borrowed) != run.borrowed:
        return [one for one in found if one.kind not in ABOUT_DATA and one.after not in (404, 409)]
    return found


def _may_be_a_mend(difference: Difference, expected: Mapping[str, Any]) -> bool:
    names = [key for key in difference.at if isinstance(key, str)]
    is_retyped = difference.kind in ("type", "gone") or None in (difference.before, difference.after)
    is_ignored = any(name in expected.get("ignore", ()) for name in names)
    return is_ignored or (is_retyped and any(name in expected.get("mistyped", ()) for name in names[-1:]))


def _unsaved(run: ScenarioRun, variable: str) -> Iterator[Difference]:
    for number, one in enumerate(run.scenario.all_steps):
        if save := one.step.save.get(variable):
            name = save.header or (save.json.rpartition(".")[2] if isinstance(save.json, str) else variable)
            yield Difference(number, "header" if save.header else "gone", (name,), "<any value>")


class _Comparison:
    def __init__(self, run: ScenarioRun, number: int, sizes: PageSizes, *, is_shared: bool) -> None:
        self._run, self._number, self._variables = run, number, run.variables
        self._step, self._response = run.scenario.all_steps[number], run.exchanges[number].response
        self._is_open = "open" in self._step.traits and self._response.ok
        self._is_busy = is_shared and self._is_open
        self._length = longest_list(self._response.json) if self._is_open else 0
        self._may_be_cut = self._is_open and sizes.may_be_full(run.exchanges[number], self._length)

    def of(self, expected: Mapping[str, Any], labels: dict[str, Any], settings: Settings) -> Iterator[Difference]:
        response = self._response
        is_retyped = expected.get("type", response.media_type) != response.media_type
        if is_retyped and "content-type" not in expected.get("ignore", ()):
            yield self._found("media type", (), expected["type"], response.media_type)
            return
        headers = meaningful_headers(response, settings.volatile_headers) if "headers" in expected else {}
        for name, pattern in expected.get("headers", {}).items():
            live: Any = headers.get(name, ABSENT)
            number = int(live) if pattern == placeholders.ITEM_COUNT and str(live).isdecimal() else live
            if name not in settings.volatile_headers and not self._fits(pattern, number, (), labels):
                yield self._found("header", (name,), pattern, live)
        if "json" in expected and not response.truncated:
            yield from self._value(expected["json"], response.json, (), labels)
        elif "text" in expected and not self._fits(expected["text"], response.text, (), labels):
            yield self._found("value", (), expected["text"], body_of(response).get("text", response.text[:200]))

    def _found(self, kind: Kind, at: Pointer, pattern: Any = ABSENT, live: Any = ABSENT) -> Difference:
        return Difference(self._number, kind, at, filled(pattern, self._variables), live)

    def _value(self, pattern: Any, live: Any, at: Pointer, labels: dict[str, Any]) -> Iterator[Difference]:
        if isinstance(pattern, dict) and isinstance(live, dict):
            yield from self._object(pattern, live, at, labels)
        elif isinstance(pattern, list) and (isinstance(live, list) or (live is None and _may_be_empty(pattern))):
            yield from self._list(pattern, live or [], at, labels)
        elif isinstance(pattern, dict | list) or not self._fits(pattern, live, at, labels):
            is_retyped = expected_type(pattern, self._variables) != type_name(live) and None not in (pattern, live)
            yield self._found(
                "type" if is_retyped else "value", at, placeholders.with_label_filled(pattern, labels), live
            )

    def _fits(self, pattern: Any, live: Any, at: Pointer, labels: dict[str, Any]) -> bool:
        if pattern == placeholders.ITEM_COUNT:
            is_count = type(live) is int
            return is_count and (live == self._length or self._is_busy or (live > self._length and self._may_be_cut))
        if pattern == placeholders.AS_IN_WHOLE_LIST:
            return self._is_busy or live == dig(self._run.whole_list(self._number), at)
        return fits(pattern, live, self._variables, labels)

    def _object(
        self, pattern: dict[str, Any], live: dict[str, Any], at: Pointer, labels: dict[str, Any]
    ) -> Iterator[Difference]:
        expected = {str(filled(key, self._variables)) if "{{" in key else key: part for key, part in pattern.items()}
        expected.pop("<others>", None)
        for key, part in expected.items():
            if key in live:
                yield from self._value(part, live[key], (*at, key), labels)
            elif not (isinstance(part, list) and _may_be_empty(part) and not _has_new_list(live, expected)):
                yield self._found("gone", (*at, key), part)
        is_envelope = self._is_open and not any(isinstance(key, int) for key in at) and not id_of(live)
        for key in () if OTHERS in pattern else (key for key in live if key not in expected):
            # Some servers leave out an empty list, and the link to a next page that does not exist.
            if not (is_envelope and (is_about_other_pages(words(key)) or isinstance(live[key], list))):
                yield self._found("new", (*at, key), live=live[key])

    def _list(self, pattern: list[Any], live: list[Any], at: Pointer, labels: dict[str, Any]) -> Iterator[Difference]:
        if pattern and placeholders.ITEM_OF_WHOLE_LIST.fullmatch(str(pattern[0])):
            yield from self._page(pattern, live, at)
            return
        marker = marker_in(pattern[-1]) if pattern else None
        keys = [*filter(None, map(id_of, filled(pattern, self._variables)))] if marker else []
        own = {
            n: item
            for n, item in enumerate(live)
            if not marker or (marker == OTHERS and (id_of(item) in keys or self._run.is_own(item)))
        }
        if marker and pattern[-1][marker] is not None:
            yield from self._in_all(pattern[-1][marker], {n: item for n, item in enumerate(live) if n not in own}, at)
        wanted = pattern[:-1] if marker else pattern
        pairs = self._pairs(wanted, own, at, labels)
        for index, item in enumerate(wanted):
            if index in pairs:
                yield from pairs[index][1]
            elif not (marker and self._may_be_cut and len(own) < len(live)):
                yield self._found("lacks item", (*at, len(live)), item)
        places = [pairs[index][0] for index in sorted(pairs)]
        yield from (self._found("more items", (*at, n), live=item) for n, item in own.items() if n not in places)
        if (
            self._step.answer.get("ordered")
            and not any(isinstance(key, int) for key in at)
            and places != sorted(places)
        ):
            yield Difference(self._number, "order", at, [live[place] for place in places], live)

    def _pairs(
        self, wanted: list[Any], live: Mapping[int, Any], at: Pointer, labels: dict[str, Any]
    ) -> dict[int, tuple[int, list[Difference]]]:
        """For each expected item, the place of the live one that is most like it, and how that differs."""
        options = []
        for index, pattern in enumerate(wanted):
            row = [(n, list(self._value(pattern, item, (*at, n), dict(labels)))) for n, item in live.items()]
            rivals = sum(not found for _, found in row)
            options += [(len(found), rivals, index, n, found) for n, found in row if not self._is_another(found)]
        pairs: dict[int, tuple[int, list[Difference]]] = {}
        for _, _, index, place, found in sorted(options, key=lambda option: option[:4]):
            if index not in pairs and all(place != taken for taken, _ in pairs.values()):
                pairs[index] = place, found
        return pairs

    def _is_another(self, found: list[Difference]) -> bool:
        """It has the name of another of our items."""
        marks = self._run.marks
        return any(str(one.before)[:40] in marks and str(one.after)[:40] in marks for one in found)

    def _in_all(self, shape: Any, items: Mapping[int, Any], at: Pointer) -> Iterator[Difference]:
        """Data that is not ours may be odd, so only what all of it shows is a difference."""
        first_few = [*items.items()][:_OTHER_ITEMS_READ]
        each = [{one.key: one for one in self._value(shape, item, (*at, n), {})} for n, item in first_few]
        for key, difference in each[0].items() if each else ():
            if difference.kind != "value" and all(key in found for found in each):
                yield difference

    def _page(self, pattern: list[Any], live: list[Any], at: Pointer) -> Iterator[Difference]:
        whole = dig(self._run.whole_list(self._number), at)
        numbers = [int(found[1]) for item in pattern if (found := placeholders.ITEM_OF_WHOLE_LIST.fullmatch(str(item)))]
        if isinstance(whole, list) and max(numbers) <= len(whole):
            wanted = [whole[number - 1] for number in numbers]
            is_same = [id_of(item) or item for item in wanted] == [id_of(item) or item for item in live]
            if len(wanted) != len(live) or not (is_same or self._is_busy):
                yield Difference(self._number, "order", at, wanted, live)


def _may_be_empty(pattern: list[Any]) -> bool:
    return len(pattern) == 1 and marker_in(pattern[0]) in (OTHERS, ANY_ITEMS)


def _has_new_list(live: Mapping[str, Any], expected: Mapping[str, Any]) -> bool:
    return any(isinstance(value, list) for key, value in live.items() if key not in expected)
