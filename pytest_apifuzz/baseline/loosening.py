"""From the values that one place had in several runs to what is expected there."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from pytest_apifuzz.baseline.model import NEXT_YEAR
from pytest_apifuzz.baseline.placeholders import FORMATS, SOME_TEXT, any_of, as_text, type_name
from pytest_apifuzz.baseline.runs import SHORTEST_MARK, ScenarioRun, is_id, name_at
from pytest_apifuzz.lexicon import PEOPLE, Words, fields, unwrapped, words
from pytest_apifuzz.lexicon.secret_names import MASK, looks_random
from pytest_apifuzz.model.case import Pointer
from pytest_apifuzz.scenario.model import Configured, Expr, Template
from pytest_apifuzz.scenario.templates import write_text

_LONGEST_TEXT = 600
_YEARS = 3 * 365 * 86400
_MOMENT = (
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::|%3A)[\d:.%A]+(?:Z|[+-]\d\d:?\d\d)?)?|\d\d:\d\d:\d\d|\d\d?[./]\d\d?[./]\d{4}"
    r"|(?:[A-Z][a-z]+, )?(?:\d\d? [A-Z][a-z]+|[A-Z][a-z]+\.? \d\d?,) \d{4}"
)
_PIECES = rf"https?://[^/\s\"'<>]+|{re.escape(MASK)}|[\w.+-]+@[\w.-]+|{_MOMENT}"
_WORD = r"[\w.+~-]+"
_PERSONS = {*PEOPLE, *words("creator by sender")}
_Piece = str | Expr


class Loosener:
    """For the answers of one scenario, in order."""

    def __init__(self, runs: Sequence[ScenarioRun], varying: set[Words]) -> None:
        """`varying` has the names of the numbers that differed in some scenario. It gets those that differ here."""
        self._runs, self._scenario, self._varying = runs, runs[0].scenario, varying
        self._labels: dict[object, str] = {}
        self._just_saved: set[str] = set()
        self._number = 0

    def go_to(self, number: int) -> None:
        """The values that follow are from this step's answer."""
        self._number, self._just_saved = number, set(self._scenario.all_steps[number].step.save)

    def value(self, values: Sequence[Any], at: Pointer, *, in_list: bool = False) -> Any:
        """For scalars, one from each run."""
        name, first, is_steady = name_at(at), values[0], _all_equal(values)
        if variable := self._variable(values, at):
            if variable not in self._just_saved or in_list:
                return write_text(Expr(variable))
            self._just_saved.remove(variable)  # Here it comes from, so it would match anything.
            return typed(values)
        if name and all(type_name(value) == "number" for value in values) and not is_id(name):
            # Where a number is usually the time, one that is not was given to the server, and does not drift.
            self._varying.update([] if is_steady or all(map(is_about_now, values)) else [name])
            if name in self._varying and not _names_a_person(at):
                return typed(values)
        if is_steady and (first in (None, "") or self.was_sent(first, at)):
            return write_text(first) if isinstance(first, str) else first
        is_key = type(first) in (int, str) if is_id(name) else type(first) is int and _names_a_person(at)
        if (is_key and first != 0) or _kind(values) == "uuid":
            return self._labelled(values, at, in_list=in_list)
        if _depends_on_the_clock(name) or len({type_name(value) for value in values}) > 1:
            return typed(values)
        if isinstance(first, str):
            return self.text(values)
        return first if is_steady and not is_about_now(first) and first == first else typed(values)

    def birth(self, values: Sequence[Any], key: str, ids: Sequence[object]) -> str | None:
        """The time at which a record was made is compared with the other places that tell it."""
        if words(key)[:1] != words("created") or _kind(values) not in ("time", "local time"):
            return None
        return typed(values, label=self._labels.setdefault(repr((values, ids)), f"id_{len(self._labels) + 1}"))

    def was_sent(self, value: Any, at: Pointer) -> bool:
        return (name_at(at), as_text(value)) in self._inputs

    @cached_property
    def _inputs(self) -> set[tuple[Words, str]]:
        """Those that stand in the requests as they are, and not as a variable."""
        return {(name_at(at), as_text(value)) for one in self._scenario.all_steps for at, value in one.inputs}

    @cached_property
    def _sent_text(self) -> str:
        """What stands in the requests as it is, and not as a variable."""
        return unquote(repr([(one.step.target, one.step.headers, one.step.body) for one in self._scenario.all_steps]))

    def _known(self) -> list[str]:
        """The variables that exist by now."""
        steps = self._scenario.all_steps[: self._number + 1]
        names = dict.fromkeys(name for one in steps for name in (*one.needs, *sorted(one.step.save)))
        return [name for name in names if name != NEXT_YEAR and all(name in run.variables for run in self._runs)]

    def _variable(self, values: Sequence[Any], at: Pointer) -> str | None:
        """One that has this value in each run. For a small number that may be chance, so the names must agree too."""
        for name in self._known():
            theirs = [run.variables[name] for run in self._runs]
            if theirs == [*values] and type(theirs[0]) is type(values[0]):
                is_named = self._is_named_for(name, at) and (not _all_equal(values) or self._is_declared(name))
                if is_named or len(as_text(values[0])) >= SHORTEST_MARK:
                    return name
        return None

    def _is_declared(self, name: str) -> bool:
        return name in self._scenario.variables

    def _is_named_for(self, variable: str, at: Pointer) -> bool:
        said, name = words(variable), name_at(at)
        if not is_id(name):
            return bool(name) and name in (said[-len(name) :], said[:-1] if is_id(said) else None)
        return set(_kind_of_id(at)) <= set(said)

    def _labelled(self, values: Sequence[Any], at: Pointer, *, in_list: bool) -> str:
        """An id is compared with the other places that have it. The items of a list have no order to name them by."""
        kind = _kind_of_id(at) if is_id(name_at(at)) else name_at(at)
        key = (repr(values), kind or self._number) if len(as_text(values[0])) < 12 else repr(values)
        if key not in self._labels and not in_list:
            self._labels[key] = f"id_{len(self._labels) + 1}"
        return typed(values, label=self._labels.get(key, ""))

    def text(self, values: Sequence[str]) -> str:
        """With variables where they explain it, and with `any text` for each word that differs or may differ."""
        pieces = [self._pieces(value, run) for value, run in zip(values, self._runs, strict=True)]
        if len({*map(len, pieces)}) > 1:
            return typed(values)
        merged: list[_Piece] = []
        for column in zip(*pieces, strict=True):
            for piece in self._piece(column, in_path=merged[-1:] == ["/"]):
                if piece != SOME_TEXT or merged[-1:] != [SOME_TEXT]:
                    merged.append(piece)
        says_something = any(p != SOME_TEXT and (isinstance(p, Expr) or re.search(r"\w", p)) for p in merged)
        written = write_text(Template(tuple(merged)))
        if (SOME_TEXT in merged and not says_something) or len(written) > _LONGEST_TEXT:
            return typed(values)
        return '{{ "" }}' * (len(merged) == 1 and isinstance(merged[0], Expr)) + written

    def _pieces(self, text: str, run: ScenarioRun) -> list[_Piece]:
        names = {str(run.variables[name]): name for name in reversed(self._known()) if self._is_distinctive(name)}
        year = str(run.variables[NEXT_YEAR])
        known = [*map(re.escape, sorted(names, key=len, reverse=True)), rf"{year}(?=-\d\d-\d\d)"]
        pieces: list[_Piece] = []
        for number, part in enumerate(re.split(f"({'|'.join(known)})", text)):
            is_sent_date = part == year and repr(Expr(NEXT_YEAR)) in self._sent_text
            if number % 2 and (part in names or is_sent_date):
                pieces.append(Expr(names.get(part, NEXT_YEAR)))
            elif number % 2:
                return [SOME_TEXT]
            else:
                pieces += re.findall(rf"{_PIECES}|{_WORD}|.", part, re.DOTALL)
        return pieces

    def _is_distinctive(self, name: str) -> bool:
        least = 4 if isinstance(self._scenario.variables.get(name), Configured) else SHORTEST_MARK
        return all(len(str(run.variables[name])) >= least for run in self._runs)

    def _piece(self, column: Sequence[_Piece], *, in_path: bool) -> Sequence[_Piece]:
        first = column[0]
        if _all_equal(column):
            return [SOME_TEXT if isinstance(first, str) and self._may_differ_elsewhere(first, in_path) else first]
        for name in self._known() if all(isinstance(piece, str) for piece in column) else ():
            splits = [
                re.split(rf"(?<![^\W_]){re.escape(str(run.variables[name]))}(?![^\W_])", str(piece), maxsplit=1)
                for piece, run in zip(column, self._runs, strict=True)
            ]
            if _all_equal(splits) and not any(self._may_differ_elsewhere(rest, False) for rest in splits[0]):
                # Numbers of different kinds may grow in step, so only a sole candidate is believed.
                rivals = [other for other in self._known() if self._agree(name, other)]
                return [splits[0][0], Expr(name), splits[0][1]] if len(rivals) == 1 else [SOME_TEXT]
        return [SOME_TEXT]

    def _agree(self, name: str, other: str) -> bool:
        return all(str(run.variables[name]) == str(run.variables[other]) for run in self._runs)

    def _may_differ_elsewhere(self, word: str, in_path: bool) -> bool:
        """The same in all runs, but not on another day, with another test user, or on another server."""
        if word.isdecimal() and in_path:
            return True
        if (word[:10] if re.match(_MOMENT, word) else word) in self._sent_text:
            return False
        is_now = any(is_about_now(int(digits)) for digits in re.findall(r"\d{4,19}", word))
        is_mixed = len(word) >= 8 and len(re.findall(r"\d", word)) >= 3 and bool(re.search("[A-Za-z]", word))
        return bool(re.fullmatch(_PIECES, word)) or is_now or is_mixed or looks_random(word, uuid=True)


def typed(values: Sequence[Any], *, or_null: bool = False, label: str = "") -> str:
    """The narrowest placeholder that fits them all."""
    given = [value for value in values if value is not None]
    kind = _kind(given)
    if kind == "number" and label and all(isinstance(value, int) for value in given):
        kind = "integer"
    return any_of(kind, or_null=or_null or len(given) < len(values), label=label * (kind != "value"))


def _kind(values: Sequence[Any]) -> str:
    names = {type_name(value) for value in values}
    if names == {"text"}:
        return next((name for name, form in FORMATS.items() if all(map(form.fullmatch, values))), "text")
    return names.pop() if names in ({"number"}, {"boolean"}) else "value"


def _all_equal(values: Sequence[Any]) -> bool:
    return all(value == values[0] and type(value) is type(values[0]) for value in values[1:])


def _kind_of_id(at: Pointer) -> Words:
    """`owner` for `owner_id` and for `owner.id`. Nothing for the id of the answer's own record."""
    names = [words(key) for key in at if isinstance(key, str)]
    return names[-1][:-1] or (unwrapped(names[-2]) if names[1:] else ())


def _names_a_person(at: Pointer) -> bool:
    """`owner` and `created_by`, but not `members`, which may be their number."""
    key, name = next((key for key in reversed(at) if isinstance(key, str)), ""), name_at(at)
    return not _PERSONS.isdisjoint(name[-1:]) and (not key.endswith("s") or isinstance(at[-1], int))


def _depends_on_the_clock(name: Words) -> bool:
    is_span = not fields.SPANS_OF_TIME.isdisjoint(name) and not fields.FROM_NOW.isdisjoint(name)
    return is_span or not fields.BY_THE_CLOCK.isdisjoint(name)


def is_about_now(number: Any) -> bool:
    """This year, a recent day such as 20240115, or a time since 1970 in any common unit."""
    if type(number) not in (int, float) or abs(number) > 1e20:
        return False
    years = (number, number // 100, number // 10000)
    is_recent = any(abs(number / unit - time.time()) < _YEARS for unit in (1, 1e3, 1e6, 1e9))
    return is_recent or any(0 <= year - date.today().year <= 1 for year in years)
