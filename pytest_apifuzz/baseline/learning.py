"""From several runs of a scenario to the answers that it is expected to get on any server."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from pytest_apifuzz.baseline import placeholders
from pytest_apifuzz.baseline.answers import body_of, header_name, is_about_other_pages, meaningful_headers
from pytest_apifuzz.baseline.loosening import Loosener, typed
from pytest_apifuzz.baseline.model import RecordedScenario
from pytest_apifuzz.baseline.orders import in_steady_order, is_order_promised
from pytest_apifuzz.baseline.placeholders import ANY_ITEMS, OTHERS, SOME_TEXT, any_of, type_name
from pytest_apifuzz.baseline.runs import PageSizes, ScenarioRun, id_of, inputs_of, longest_list, name_at
from pytest_apifuzz.baseline.sparing import ignoring
from pytest_apifuzz.engine.server.provenance import is_fresh
from pytest_apifuzz.lexicon import Words, fields, lists, words
from pytest_apifuzz.model.case import Pointer, dig, leaves, map_leaves
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.scenario.templates import write_text
from pytest_apifuzz.wire.redaction import Redactor

_MOST_ITEMS, _DEEPEST = 40, 12
_OF_THE_DATA = ("etag", "last-modified", "access-control-expose-headers")
"""The last may name a header that only a list with more pages has."""
_LETTER = re.compile("[a-z]")
_LABEL = re.compile(r"(?<=\w) as id_\d+(?= \}\}$)")


def learn(
    runs: Sequence[ScenarioRun],
    sizes: PageSizes,
    redactor: Redactor,
    volatile: Collection[str],
    description: str,
    varying: set[Words],
) -> RecordedScenario:
    """The runs are complete, and agree in their statuses. `description` is that of the operation."""
    scenario, loosener, steps = runs[0].scenario, Loosener(runs, varying), []
    for number, one in enumerate(scenario.steps, len(scenario.setup)):
        loosener.go_to(number)
        answer = _Answer(runs, number, loosener, sizes, description).expected(redactor, volatile)
        answer |= {"mistyped": one.answer["mistyped"]} if "mistyped" in one.answer else {}
        steps.append(ignoring(replace(one, answer=answer), *one.answer.get("ignore", ())))
    if borrowed := runs[0].borrowed:
        is_same = all(run.borrowed == borrowed for run in runs)
        steps[0] = replace(steps[0], answer={**steps[0].answer, "borrowed": borrowed if is_same else "varies"})
    texts = [leaf for one in steps for _, leaf in leaves(one.answer) if isinstance(leaf, str)]
    uses = Counter(label for text in texts for label in _LABEL.findall(text))

    def without_idle_label(_: Pointer, leaf: Any) -> Any:
        return _LABEL.sub(lambda label: label[0] * (uses[label[0]] > 1), leaf) if isinstance(leaf, str) else leaf

    return replace(scenario, steps=tuple(replace(s, answer=map_leaves(s.answer, without_idle_label)) for s in steps))


class _Answer:
    """Each method takes the values of one place, one from each run. A place that is `open` tells of all the data."""

    def __init__(
        self, runs: Sequence[ScenarioRun], number: int, loosener: Loosener, sizes: PageSizes, description: str
    ) -> None:
        self._runs, self._loosener, self._sizes, self._description = runs, loosener, sizes, description
        self._exchanges, step = [run.exchanges[number] for run in runs], runs[0].scenario.all_steps[number]
        self._step, self._succeeded = step, step.status < 300
        self._traits = step.traits if self._succeeded else ()
        self._wholes = [run.whole_list(number) for run in runs]
        self._lengths = [longest_list(exchange.response.json) for exchange in self._exchanges]
        self._inputs = [name for name, _ in inputs_of(self._exchanges[0]) if name not in lists.PAGING]
        self._is_ordered = False

    def expected(self, redactor: Redactor, volatile: Collection[str]) -> dict[str, Any]:
        responses, is_open = [redactor.response(seen.response) for seen in self._exchanges], "open" in self._traits
        answer: dict[str, Any] = {}
        if all(response.media_type == responses[0].media_type for response in responses):
            answer["type"] = responses[0].media_type
        if self._succeeded and not self._step.writes and self._may_match_by_chance():
            return answer
        bodies = [body_of(response) for response in responses]
        if all("json" in body for body in bodies):
            answer["json"] = self._value([body["json"] for body in bodies], (), is_open=is_open)
        elif all("text" in body for body in bodies) and not is_open:
            answer["text"] = self._loosener.text([body["text"] for body in bodies])
        headers = self._headers([meaningful_headers(response, volatile) for response in responses], is_open=is_open)
        return answer | ({"headers": headers} if headers else {}) | ({"ordered": True} if self._is_ordered else {})

    def _may_match_by_chance(self) -> bool:
        """A search for a letter, or for a few random ones, finds whichever random names happen to have them."""
        made_up = map(self._runs[0].scenario.variables.get, self._step.needs)
        is_short = any(isinstance(one, Unique) and one.kind == "text" and not is_fresh(one) for one in made_up)
        texts = (value for _, value in inputs_of(self._exchanges[0]) if isinstance(value, str))
        return is_short or (any(map(_LETTER.fullmatch, texts)) and self._runs[0].most_of_a_kind > 0)

    def _headers(self, tables: list[dict[str, str]], *, is_open: bool) -> dict[str, str]:
        expected = {}
        for name in (name for name in tables[0] if all(name in table for table in tables)):
            values, said = [table[name] for table in tables], header_name(name)
            if is_open and (is_about_other_pages(said) or name in _OF_THE_DATA):
                continue
            if is_open and all(value.isdecimal() for value in values) and self._counts_items([*map(int, values)], said):
                expected[name] = placeholders.ITEM_COUNT
            elif is_about_other_pages(said) or (is_open and re.search(r"\d", values[0])):
                expected[name] = write_text(SOME_TEXT)
            else:
                expected[name] = self._loosener.text(values)
        return expected

    def _value(self, values: list[Any], at: Pointer, *, is_open: bool) -> Any:
        kinds = {type_name(value) for value in values}
        if len(at) > _DEEPEST:
            return any_of("value")
        if kinds == {"object"}:
            return self._object(values, at, is_open=is_open)
        if kinds == {"list"} or (is_open and kinds == {"list", "null"}):
            return self._list([value or [] for value in values], at, is_open=is_open)
        if kinds & {"object", "list"}:
            return any_of("value")
        if is_open:
            return self._about_all_data(values, at)
        return self._loosener.value(values, at, in_list=any(isinstance(key, int) for key in at))

    def _are_own(self, values: Sequence[Any]) -> bool:
        return all(run.is_own(value) for run, value in zip(self._runs, values, strict=True))

    def _object(self, values: list[dict[str, Any]], at: Pointer, *, is_open: bool) -> Any:
        ids = [id_of(value) for value in values]
        if "settable" in self._traits and not at and not any(self._lengths):
            return self._shape(values, at)
        if self._succeeded and ids[0] and (at or is_open):
            if self._are_own(values):
                is_open = False
            elif is_open or ids.count(ids[0]) == len(ids):  # It was there before us, and others may change it.
                return self._shape(values, at)
        is_tally = all(type_name(member) == "number" for value in values for member in value.values())
        if is_open and (not all(values) or (is_tally and not any(self._lengths) and (at or "map" in self._traits))):
            return {OTHERS: True}
        expected: dict[str, Any] = {}
        keys = [self._keys(value, run) for value, run in zip(values, self._runs, strict=True)]
        for written, key in sorted(keys[0].items()):
            if is_open and is_about_other_pages(words(key)) and "inner-page" not in self._traits:
                continue
            if all(written in table for table in keys):
                members = [value[table[written]] for value, table in zip(values, keys, strict=True)]
                expected[written] = self._value(members, (*at, key), is_open=is_open)
                if all(ids) and not is_open and not any(isinstance(part, int) for part in at):
                    expected[written] = self._loosener.birth(members, key, ids) or expected[written]
        named = [key for value in values for key in value if not (is_open and is_about_other_pages(words(key)))]
        covered = {table[written] for table in keys for written in expected}
        return expected if covered.issuperset(named) else {**expected, OTHERS: True}

    def _keys(self, value: dict[str, Any], run: ScenarioRun) -> dict[str, str]:
        """Each as it is written, without those that are ids or times."""
        names = {str(given): name for name, given in run.variables.items() if str(given)[:40] in run.marks}
        return {
            f"{{{{ {names[key]} }}}}" if key in names else write_text(key): key
            for key in value
            if key in names or self._is_name(key)
        }

    def _is_name(self, key: str) -> bool:
        return not key.isdecimal() and self._loosener.text([key] * len(self._runs)) == write_text(key)

    def _about_all_data(self, values: list[Any], at: Pointer) -> Any:
        name, first = name_at(at), values[0]
        if "inner-page" in self._traits and is_about_other_pages(name) and type_name(first) in ("boolean", "null"):
            return self._loosener.value(values, at)
        if first is None:
            return any_of("value")
        if any(type_name(value) != "number" for value in values):
            is_paging = any(self._lengths) and (isinstance(first, bool) or re.search(r"\d", str(first)))
            return typed(values) if is_paging or is_about_other_pages(name) else self._loosener.value(values, at)
        if "inner-page" in self._traits and name in lists.TOTALS and values == [dig(all_, at) for all_ in self._wholes]:
            return placeholders.AS_IN_WHOLE_LIST
        if self._counts_items(values, name):
            return placeholders.ITEM_COUNT
        is_setting = name in lists.PAGING and name not in lists.TOTALS and not {*values} & {*self._lengths} - {0}
        if name in lists.PAGE_NUMBERS and str(at[-1]).endswith("s"):  # `pages` counts them.
            return typed(values)
        return self._loosener.value(values, at) if is_setting or self._is_result(first, name) else typed(values)

    def _is_result(self, number: float, name: Words) -> bool:
        """It is worked out from the inputs, or it counts only those of our items that an input names."""
        if not self._inputs or any(self._lengths):
            return False
        made, said = self._runs[0].most_of_a_kind, (*name, *words(self._step.operation))
        sent = [value for _, value in inputs_of(self._exchanges[0])]
        is_tally = made or not fields.TALLIES.isdisjoint(said)
        return bool(number and not is_tally) or (number < made and self._runs[0].is_own(sent))

    def _counts_items(self, numbers: list[Any], name: Words) -> bool:
        """A filter that every item passed does not show that the total heeds it."""
        is_shown = not self._inputs or self._lengths[0] < self._runs[0].most_of_a_kind
        return (
            name in lists.TOTALS
            and numbers == self._lengths
            and is_shown
            and {"page", "full-page"}.isdisjoint(self._traits)
        )

    def _list(self, values: list[list[Any]], at: Pointer, *, is_open: bool) -> list[Any]:
        is_outer, count = not any(isinstance(key, int) for key in at), len(values[0])
        if is_outer and "inner-page" in self._traits and (places := self._places_in_whole_list(values, at)):
            return list(map(placeholders.item_of_whole_list, places))
        is_even = all(len(value) == count for value in values) and count <= _MOST_ITEMS
        is_counted = "full-page" in self._traits or ("page" in self._traits and not is_open)
        if is_outer and is_counted and count == self._lengths[0] and all(len(value) == count for value in values):
            return [any_of("value")] * count
        own = [[item for item in value if run.is_own(item)] for run, value in zip(self._runs, values, strict=True)]
        strangers = [
            [id_of(item) for item in value if item not in mine] for value, mine in zip(values, own, strict=True)
        ]
        has_older = self._succeeded and any(key and all(key in keys for keys in strangers) for key in strangers[0])
        if is_even and not is_open and not has_older:
            return self._items(values, at)
        shape = self._shape([item for value in values for item in value[:_MOST_ITEMS]], (*at, 0))
        if isinstance(shape, dict) and (self._runs[0].most_of_a_kind or not has_older):
            # These may all be records of ours, and other people's need not have the same optional fields.
            shape = {key: part for key, part in shape.items() if words(key) == ("id",)} | {OTHERS: True}
        is_cut = is_open and any(
            self._sizes.may_be_full(exchange, len(value)) and len(mine) < run.most_of_a_kind
            for exchange, value, mine, run in zip(self._exchanges, values, own, self._runs, strict=True)
        )
        if is_cut or "page" in self._traits or len({*map(len, own)}) > 1 or len(own[0]) > _MOST_ITEMS:
            return [{ANY_ITEMS: shape}]
        return [
            *self._items(own, at),
            {OTHERS: None if own[0] or any(own) or self._runs[0].most_of_a_kind > 1 else shape},
        ]

    def _items(self, values: list[list[Any]], at: Pointer) -> list[Any]:
        steady = [in_steady_order(value, run) for value, run in zip(values, self._runs, strict=True)]
        orders = [[value.index(item) for item in items] for value, items in zip(values, steady, strict=True)]
        is_outer = not any(isinstance(key, int) for key in at)
        is_steady = is_outer and orders.count(orders[0]) == len(orders)
        if is_steady and is_order_promised(self._exchanges[0], self._description, values):
            self._is_ordered, steady = True, values
        return [self._value([*column], (*at, 0), is_open=False) for column in zip(*steady, strict=True)]

    def _places_in_whole_list(self, values: list[list[Any]], at: Pointer) -> list[int]:
        places = []
        for value, whole in zip(values, self._wholes, strict=True):
            listed = dig(whole, at)
            keys = [id_of(item) or item for item in listed] if isinstance(listed, list) else []
            places.append([keys.index(key) if (key := id_of(item) or item) in keys else -1 for item in value])
        return places[0] if places.count(places[0]) == len(places) and -1 not in places[0] else []

    def _shape(self, values: list[Any], at: Pointer) -> Any:
        """Only the names and types, for data that is not ours."""
        given = [value for value in values if value is not None]
        kinds = {type_name(value) for value in given}
        is_inside_item = 0 in at[:-1]  # Such an object may be a map, whose keys are data.
        if (
            kinds == {"object"}
            and all(given)
            and len(given) == len(values)
            and len(at) < _DEEPEST
            and not is_inside_item
        ):
            names = sorted(key for key in given[0] if all(key in value for value in given) and self._is_name(key))
            shape = {write_text(key): self._shape([value[key] for value in given], (*at, key)) for key in names}
            return shape if all(len(value) == len(names) for value in given) else {**shape, OTHERS: True}
        is_one_value = len({json.dumps(value) for value in values}) == 1 and not kinds & {"object", "list"}
        if is_one_value and 0 not in at and self._loosener.was_sent(values[0], at):
            return self._loosener.value(values, at)
        return any_of(kinds.pop() if kinds in ({"text"}, {"number"}, {"boolean"}) else "value", or_null=True)
