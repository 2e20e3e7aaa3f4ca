"""Rules that a refusal spells out, such as "must be one of a, b", as keywords of JSON Schema."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_apifuzz.generate.addresses import NOWHERE, disarmed
from pytest_apifuzz.generate.fields import Field, fields_of
from pytest_apifuzz.generate.formats import with_reserved_hosts
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.sentences import (
    LOWER_BOUND,
    NAMES_CHOICES,
    NAMES_PATTERN,
    QUOTED_WORD,
    SAYS_MISSING,
    UPPER_BOUND,
)
from pytest_apifuzz.model.case import Case, Change, Pointer
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.wire.styles import json_of

_MOST_CHOICES = 20


def limits_in(said: str, field: Field) -> Json:
    text, types = said.lower(), field.schema.main.types
    rule: Json = {}
    sized = "Items" if "array" in types else "Length" if "string" in types else None
    for side, pattern, step in (("min", LOWER_BOUND, 1), ("max", UPPER_BOUND, -1)):
        match = pattern.search(text.replace("no more than", "at most").replace("less than or equal to", "<="))
        if match and abs(limit := float(match[2])) < 1e9:
            strict = match[1].endswith("than") or match[1] in ("above", "below", "<", ">")
            bound = (math.ceil(limit) if step > 0 else math.floor(limit)) + step * strict
            rule[side + (sized or "imum")] = min(max(bound, 0), 5000) if sized else bound
    if (match := NAMES_PATTERN.search(said)) and "string" in types:
        rule["pattern"] = match[1]
    return rule


def choices_in(said: str, field: Field, case: Case) -> list[Any]:
    text, types = said.lower(), field.schema.main.types
    if not (match := NAMES_CHOICES.search(said)) or "object" in types:
        return []
    listed = re.findall(r"""["'`]([^"'`\s]+)["'`]""", match[1])
    if not listed and re.search("one of|allowed|supported|choices|valid values", text):
        listed = [word for word in re.findall(r"[\w./+-]*\w", match[1]) if word not in ("are", "is", "values", "or")]
    # "One of start or cursor must be given" lists fields, not values.
    names = {words(other.name) for other in fields_of(case)} if SAYS_MISSING.search(text) else set()
    listed = [word for word in listed if words(word) not in names and word != case.get(field.pointer)]
    choices = [int(word) if "integer" in types and word.isdecimal() else word for word in listed]
    values = [[choice] if "array" in types else choice for choice in choices]
    # The server's own list may be newer than the document's.
    return list(filter(field.schema.accepts, values)) or (values if "one of" in text else [])


def quoted_values(text: str, field: Field, case: Case, echo: str) -> Iterator[Any]:
    """The words in quotes that the field could hold. For a host or a name, a new value of the same form."""
    names, is_unique = {other.name for other in fields_of(case)}, isinstance(case.get(field.pointer), Unique)
    quoted = [word for word in QUOTED_WORD.findall(text) if word != echo and word not in names]
    for word in list(filter(field.schema.accepts, quoted))[:3]:
        if re.fullmatch(r"([\w-]+\.)+[A-Za-z]{2,}\.?", word) and disarmed(host := word.rstrip(".")) != host:
            yield Unique(suffix=f".{NOWHERE}{word.removeprefix(host)}")
            continue
        if is_unique and (form := re.fullmatch(r"(.*[^a-z])?[a-z]{2,}([^a-z].*)?", word)) and not word.isalpha():
            yield Unique(prefix=form[1] or "", suffix=form[2] or "")
        yield with_reserved_hosts(word, field.schema, field.name)


def broken_rule(said: str, field: Field, sent: Case) -> Json:
    """The keywords that explain the refusal: the document allows what was sent, and they do not."""
    value, rule = sent.get(field.pointer), limits_in(said, field)
    choices = choices_in(said, field, sent) if "array" not in field.schema.main.types else []
    rule |= {"enum": choices[:_MOST_CHOICES]} if choices[1:] else {}
    wrap = field.schema.family.wrap
    return {key: rule[key] for key in rule if field.schema.accepts(value) and not wrap({key: rule[key]}).accepts(value)}


def allowed_values(case: Case, rules: Mapping[Pointer, Json]) -> Iterator[Change]:
    """Each choice that the rules allow, and the last value within each limit."""
    for field in fields_of(case) if rules else ():
        rule = rules.get(field.pointer, {})
        for value in (*rule.get("enum", ()), *(rule[key] for key in ("minimum", "maximum") if key in rule)):
            if with_reserved_hosts(value, field.schema, field.name) == value:
                yield Change(field.pointer, value, "stated-rule", f"{field.label} is {json_of(value)}", False)
