"""Getting a comparison of numbers to tip, when the app has calculated with the input.

The gap between the two sides is measured for a few values of one input, and a line through them says where it closes.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pytest_apifuzz.generate.variants import with_count
from pytest_apifuzz.guided.looks import LONGEST, Input, Look
from pytest_apifuzz.guided.markers import word_for
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Ref
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.watch.model import Reading, Test

_MOST_TRIES, _MOST_VARIABLES, _MOST_LENGTHS = 16, 8, 3
_PATIENCE = 6
"""Tries in a row that come no closer."""
_LONGEST_LIST, _LARGEST = 120, 10**18
_FIRST_STEPS = (1, 1009)
"""The second is for a number that is divided and rounded."""
_DIGITS = re.compile(r"(?<![\d.])\d{1,18}(?![\d.])")


@dataclass(frozen=True)
class Variable:
    """A number in a request: an input, a run of digits in a text, or the length of a text or a list."""

    input: Input
    kind: int | str
    """`value`, `length`, or which run of digits."""
    value: float

    @property
    def key(self) -> object:
        return self.input.key, self.kind

    @property
    def is_whole(self) -> bool:
        field = self.input.field
        return self.kind != "value" or (
            not (field.schema.accepts(self.value + 0.5) if field else self.value % 1)
            and not isinstance(self.input.value, str)
        )

    def set_to(self, number: float) -> Any:
        """The input's new value, or None."""
        sent, field = self.input.value, self.input.field
        if self.kind == "value":
            return None if abs(number) >= _LARGEST else str(number) if isinstance(sent, str) else number
        if number < 0:
            return None
        if isinstance(self.kind, int):
            run = list(_DIGITS.finditer(sent))[self.kind]
            return f"{sent[: run.start()]}{int(number):0{len(run[0]) * (run[0] != sent)}}{sent[run.end() :]}"
        if isinstance(sent, str):
            return _resized(sent, int(number)) if number <= LONGEST else None
        items = self.input.symbol
        if number <= len(items) or number > _LONGEST_LIST:
            return items[: int(number)] if number <= len(items) else None
        more = with_count(field, field.schema.main, items, int(number)) if field else None
        return more or [*items, *map(word_for, range(len(items), int(number)))]


@lru_cache(maxsize=4)
def variables_of(look: Look) -> list[Variable]:
    numbers, lengths = list[Variable](), list[Variable]()
    for one in look.inputs:
        if one.is_key or isinstance(one.symbol, Ref) or (isinstance(one.symbol, Unique) and one.symbol.kind != "text"):
            continue
        if type(one.value) in (int, float) and math.isfinite(min(abs(one.value), _LARGEST)):
            numbers.append(Variable(one, "value", one.value))
        elif type(one.symbol) is str and _is_decimal(one):
            numbers.append(Variable(one, "value", float(one.value)))
        elif type(one.symbol) is str:
            runs = _DIGITS.findall(one.value)[:_MOST_LENGTHS]
            numbers += [Variable(one, number, int(run)) for number, run in enumerate(runs)]
        if isinstance(one.value, str | list) and not (one.field and "enum" in one.field.schema.main.flat):
            lengths.append(Variable(one, "length", len(one.value)))
    return [*numbers, *lengths]


def _is_decimal(place: Input) -> bool:
    """An amount that is sent as a text."""
    takes_numbers = bool(place.field and place.field.schema.accepts(0.5))
    return bool(re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,9})?", place.value)) and ("." in place.value or takes_numbers)


def is_numeric(reading: Reading) -> bool:
    numbers = [value for value in reading.values if type(value) in (int, float) and abs(value) < _LARGEST]
    return reading.test.kind in ("==", "<") and len(numbers) == 2


def direct_variables(look: Look, reading: Reading) -> list[Variable]:
    """Those that are one side of the comparison as they are."""
    found: list[tuple[bool, int, Variable]] = []
    for seen, snippet in zip(reading.values, reading.test.operands, strict=True):
        is_length = "len" in snippet.names
        for one in variables_of(look):
            if one.value == seen and (one.kind == "length") == is_length and snippet.names:
                is_named = one.input.is_called(snippet)
                found += [(not is_named, len(found), one)] if is_named or seen not in (0, 1) else []
    return [one for *_, one in sorted(found)][:2]


class NumberSearch:
    """For the reading of this number among those of one test."""

    def __init__(self, send: Callable[[Case], Look | None], test: Test, number: int, *, may_mend: bool = True) -> None:
        self._send, self._test, self._number, self._may_mend = send, test, number, may_mend

    def sides(self, look: Look) -> list[Look]:
        """Looks on both sides of the limit, if there is one."""
        reading = self._reading(look)
        assert reading
        variable, closest = self.close_gap(look, direct_variables(look, reading))
        if not (variable and closest) or self._test.kind == "==":
            return []
        middle = _same_in(closest, variable)
        for step in (1,) if variable.is_whole else (0.01, 1e-6):
            near = [self._at(closest, middle, round(middle.value + sign * step, 9)) for sign in (-1, 1)]
            other = next((one for one in near if one and self._outcome(one) != self._outcome(closest)), None)
            if other and (variable.is_whole or step < 0.01 or other.is_new):
                return [closest, other]
        return []

    def close_gap(
        self, look: Look, direct: Sequence[Variable], besides: object = None
    ) -> tuple[Variable | None, Look | None]:
        """The look with the smallest gap, and the variable that gave it."""
        others = [one for one in variables_of(look) if one.key != besides]
        numbers = [one for one in others if one.kind != "length"][:_MOST_VARIABLES]
        lengths = [one for one in others if one.kind == "length"][:_MOST_LENGTHS]
        tries = [(one, 0) for one in direct] or [(one, _FIRST_STEPS[0]) for one in (*numbers, *lengths)]
        tries += [] if direct else [(one, _FIRST_STEPS[1]) for one in numbers]
        best: tuple[Variable | None, Look | None] = None, None
        for variable, step in tries:
            if found := self._along(look, variable, step):
                best = variable, found
                if self._gap(found) == 0 or self._test.kind == "<":
                    break
        return best

    def _along(self, look: Look, variable: Variable, step: int) -> Look | None:
        """None if the gap does not depend on the variable."""
        tried: dict[float, Look | None] = {variable.value: look}
        gaps = {variable.value: self._gap(look)}
        if step:
            guesses = [variable.value + step, variable.value - step]
        else:
            guesses = [side for side in self._values(look) if side != variable.value]
        while len(tried) <= _MOST_TRIES and 0 not in gaps.values():
            if min(gaps, key=lambda number: abs(gaps[number])) not in list(tried)[-_PATIENCE:]:
                break
            rounded = (round(guess) if variable.is_whole else round(guess, 9) for guess in guesses)
            if (number := next((guess for guess in rounded if guess not in tried), None)) is None:
                break
            tried[number] = found = self._at(look, variable, number)
            if found:
                gaps[number] = self._gap(found)
                # A limit that moves by itself, as the time does, is never met.
                if len({*gaps.values()}) == 1 or (not step and gaps[number] and number in self._values(found)):
                    return None
                guesses = list(_next_guesses(gaps, self._values(found), _moduli(found), len(tried)))
            elif len(gaps) > 1:  # An earlier check has refused it.
                guesses = [*guesses, (number + next(reversed(gaps))) / 2]
        return tried[min(gaps, key=lambda number: abs(gaps[number]))] if len(gaps) > 1 or 0 in gaps.values() else None

    def _at(self, look: Look, variable: Variable, number: float) -> Look | None:
        """None unless the test is evaluated."""
        value = variable.set_to(number)
        found = None if value is None else self._send(look.changed((variable.input, value)))
        if found and not self._reading(found) and self._may_mend:
            found = self._mended(found, look, variable)
        return found if found and self._reading(found) else None

    def _mended(self, broken: Look, whole: Look, moved: Variable) -> Look | None:
        """In `a + b == 100 and a - b == 20`, moving `a` breaks the first. Another input may make up for it."""
        for test, (before, *_) in whole.inside.by_test.items():
            now = broken.inside.by_test.get(test, [before])[0]
            is_equation = test.kind == "==" and is_numeric(before) and before.values[0] == before.values[1]
            if is_equation and is_numeric(now) and now.outcome != before.outcome and not direct_variables(broken, now):
                return NumberSearch(self._send, test, 0, may_mend=False).close_gap(broken, (), moved.key)[1]
        return None

    def _reading(self, look: Look) -> Reading | None:
        readings = look.inside.by_test.get(self._test, [])[self._number :]
        return readings[0] if readings and is_numeric(readings[0]) else None

    def _values(self, look: Look) -> list[Any]:
        return reading.values if (reading := self._reading(look)) else []

    def _outcome(self, look: Look) -> bool | None:
        return reading.outcome if (reading := self._reading(look)) else None

    def _gap(self, look: Look) -> Any:
        left, right = self._values(look)
        return left - right


def _next_guesses(gaps: dict[float, Any], sides: list[Any], moduli: list[int], tries: int) -> Iterator[float]:
    (first, first_gap), (second, second_gap), *_ = gaps.items()
    *_, (before, gap_before), (last, gap) = gaps.items()
    slope = (second_gap - first_gap) / (second - first)
    if all(type(value) is int for value in (first, last, first_gap, *sides)):
        for modulus in moduli:
            if abs(second - first) == 1 and math.gcd(int(slope), modulus) == 1:
                yield (first - first_gap * pow(int(slope), -1, modulus)) % modulus
    below = max((pair for pair in gaps.items() if pair[1] < 0), key=lambda pair: pair[1], default=None)
    above = min((pair for pair in gaps.items() if pair[1] > 0), key=lambda pair: pair[1], default=None)
    if gap != gap_before and not (below and above and tries % 3 == 0):
        yield last - gap * (last - before) / (gap - gap_before)
    if type(last) is type(sides[0]) is type(sides[1]) is int:
        yield last ^ sides[0] ^ sides[1]
    if below and above:
        yield (below[0] + above[0]) / 2
    yield from (last + 1, last - 1) if abs(gap) <= abs(slope) else ()


def _moduli(look: Look) -> list[int]:
    found = (reading.values[0] for reading in look.inside.readings if reading.test.kind == "%")
    return [*dict.fromkeys(value for value in found if type(value) is int and value > 1)][-3:]


def _same_in(look: Look, variable: Variable) -> Variable:
    return next((one for one in variables_of(look) if one.key == variable.key), variable)


def _resized(text: str, length: int) -> str:
    """Its longest run of small letters grows or shrinks, since its other parts may have passed a condition."""
    run = max(re.finditer("[a-z]+", text) if text else (), key=lambda found: len(found[0]), default=None)
    middle, lacking = (run.start() + run.end()) // 2 if run else len(text), length - len(text)
    if lacking >= 0:
        return text[:middle] + (text[middle - 1 : middle] or "a") * lacking + text[middle:]
    if run and len(run[0]) >= -lacking:
        start = run.start() + (len(run[0]) + lacking) // 2
        return text[:start] + text[start - lacking :]
    return text[:length]
