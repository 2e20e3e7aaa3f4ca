"""Numbers and strings fitted to a schema's limits."""

from __future__ import annotations

import math
import string
import sys
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from random import Random
from typing import Any

from pytest_apifuzz.generate.addresses import stand_ins
from pytest_apifuzz.generate.formats import FORMATS, INTEGER_RANGES, declared_format, format_of
from pytest_apifuzz.generate.patterns import UNBOUNDED, matching, shortest_match
from pytest_apifuzz.generate.places import Place, carries
from pytest_apifuzz.spec.schema import Schema

LONGEST_TEXT = 1_000_000
_PLAIN = string.ascii_letters + string.digits
_FORMAT_RANGES: dict[Any, tuple[float, float]] = {
    **INTEGER_RANGES,
    "byte": (0, 127),  # signed in Java, unsigned in .NET
    "sf-integer": (1 - 10**15, 10**15 - 1),
}
_FLOAT_RANGE = (-3.4e38, 3.4e38)
_ANY_WIDTH = ("int", "integer", "bigint", "biginteger", "big-integer", "int-or-string")


@cache
def number_range(schema: Schema, integer: bool) -> tuple[float, float, Fraction | None]:
    """The lowest and highest valid numbers, and the step between valid ones if there is one."""
    flat = schema.flat
    step = Fraction(str(flat["multipleOf"])) if "multipleOf" in flat else None
    if integer:
        step = Fraction(step.numerator if step else 1)
    widest = 10**30 if step else sys.float_info.max
    # Without a width, `int` and `integer` say no more than the type does.
    known = None if flat.get("format", "").lower() in _ANY_WIDTH else declared_format(schema)
    low, high = _FLOAT_RANGE if flat.get("format") == "float" else _FORMAT_RANGES.get(known, (-widest, widest))
    low, high = max(low, flat.get("minimum", low)), min(high, flat.get("maximum", high))
    above, below = flat.get("exclusiveMinimum", -math.inf), flat.get("exclusiveMaximum", math.inf)
    if step:
        first = _exact(above) // step + 1 if above >= low else math.ceil(_exact(low) / step)
        last = math.ceil(_exact(below) / step) - 1 if below <= high else _exact(high) // step
        return _plain(first * step), _plain(last * step), step
    # Not the very next float: a server with less precision would round it onto the bound.
    gap = min(1e-3, (min(high, below) - max(low, above)) / 4)
    low = max(above + gap, math.nextafter(above, math.inf)) if above >= low else low
    high = min(below - gap, math.nextafter(below, -math.inf)) if below <= high else high
    return low, high, None


def nearest_number(schema: Schema, integer: bool, target: float) -> float:
    """The number in the schema's range and on its step that is closest to the target."""
    low, high, step = number_range(schema, integer)
    if step and low < target < high:
        target = round(target) if step == 1 else _plain(round(_exact(target) / step) * step)
    return min(max(target, low), high)


def _exact(number: float) -> Fraction:
    return Fraction(str(number))


def _plain(number: Fraction) -> float:
    return number.numerator if number.denominator == 1 else float(number)


def length_range(schema: Schema) -> tuple[int, int]:
    return schema.flat.get("minLength", 0), schema.flat.get("maxLength", UNBOUNDED)


def stretched(text: str, schema: Schema) -> str:
    """The text, cut or repeated to a length that the schema allows."""
    shortest, longest = length_range(schema)
    length = min(max(len(text), shortest), longest, LONGEST_TEXT)
    return ((text or "a") * (length // max(len(text), 1) + 1))[:length]


def fitted_texts(schema: Schema, name: str, place: Place, number: int = 0, alphabet: str = "") -> Iterator[str]:
    """Valid strings that follow the schema's format, pattern and length. Each number gives different ones."""
    return (text for text in _attempts(schema, name, number, alphabet) if carries(place, text) and schema.accepts(text))


def _attempts(schema: Schema, name: str, number: int, alphabet: str) -> Iterator[str]:
    shortest, longest = length_range(schema)
    if known := format_of(schema, name):
        ordinary = FORMATS[known].numbered(number)
        yield from (ordinary, FORMATS[known].numbered(0), *FORMATS[known].edges)
        yield from stand_ins(ordinary) if known in ("uri", "hostname") else ()
        yield from (ordinary.ljust(min(shortest, LONGEST_TEXT), "a"), ordinary.rjust(min(shortest, LONGEST_TEXT), "a"))
    pattern = schema.flat.get("pattern")
    if pattern is None:
        yield from (stretched(f"example{number or ''}", schema), stretched(f"{number}", schema))
    elif max(shortest, shortest_match(pattern)) <= LONGEST_TEXT:
        source = Random(number)
        # Lookaheads that demand a digit, a capital or a sign are met by chance, so the alphabet widens.
        for preferred, tries in ((alphabet or string.ascii_lowercase, 2), (_PLAIN, 8), (_PLAIN + "!@#$%&*_-." * 2, 60)):
            for attempt in range(tries):
                text = matching(pattern, min(max(shortest, 1 + attempt // 4), longest), longest, preferred, source)
                yield from stand_ins(text) if "." in text or "//" in text else (text,)
        yield ""
