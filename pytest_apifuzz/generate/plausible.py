"""The value that a server is most likely to accept. It does not depend on the seed."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache
from random import Random
from typing import Any, Protocol, TypeVar

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.addresses import DOCUMENTATION, NOWHERE
from pytest_apifuzz.generate.builder import Builder, Effort, Numbered, Trail, conforms, optional_names
from pytest_apifuzz.generate.formats import ADDRESS_FORMATS, FORMATS, ends_in, format_of, with_reserved_hosts
from pytest_apifuzz.generate.places import Place, carries, is_binary
from pytest_apifuzz.generate.scalars import fitted_texts, length_range, nearest_number
from pytest_apifuzz.lexicon.fields import NAME_LIKE
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.positions import branch_for, child_of
from pytest_apifuzz.spec.schema import Schema

_T = TypeVar("_T")
_FULL_DEPTH, _FULL_SIZE = 3, 120
_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
_PICTURES = "image|avatar|photo|picture|logo|icon|thumbnail"
_WHEN = "(_(at|on|date|time|datetime|timestamp))?"


def _day(day: str) -> tuple[str, ...]:
    return f"{day}T10:00:00Z", day


# The last words of a field's name, and the values to try. The first row that matches and fits the schema wins.
GUESSES: dict[str, tuple[Any, ...]] = {
    "password|passwd|passphrase|pwd|secret|password_?(1|2|confirm|confirmation)": ("Xk7!mQ2#vLp9zR4w", "Xk7mQ2vL"),
    f"(due|deadline|expir[a-z]+|scheduled|valid_until|not_after){_WHEN}": _day(f"{date.today().year + 1}-12-01"),
    f"(end|ended|finish|finished|until|before){_WHEN}|to_date|date_to|check_?out": _day("2024-01-16"),
    "birthday|birth_?date|date_of_birth|dob": ("1990-01-15", "1990-01-15T10:00:00Z"),
    "date|day": _day("2024-01-15")[::-1],
    "at|since|after|start|time|datetime|timestamp": _day("2024-01-15"),
    "time_?zone|tz": ("UTC",),
    "cron|cron_expression|crontab": ("0 0 * * *",),
    "alg|algorithm": ("sha256", "hmac-sha256", "HS256", "RS256"),
    "rrule": ("FREQ=DAILY",),
    "duration|interval|timeout|ttl|period": (3600, "3600s", "PT1H", "1h"),
    "colou?r": ("#00aabb", "00aabb"),
    "phone|phone_number|mobile|telephone|tel|fax": ("+12025550123", "2025550123"),
    "country|country_code": ("US", "USA"),
    "currency|currency_code": ("USD",),
    "lang|language|language_code|locale": ("en", "en-US"),
    "zip|zip_code|postal_code|postcode": ("12345",),
    "mime_?type|content_type|media_type": ("text/plain",),
    "file_?name|file_?path": ("example.txt",),
    "version": ("1.0.0", "1"),
    "cidr|subnet": ("192.0.2.0/24",),
    "mac|mac_address": ("00:00:5e:00:53:01",),
    "uuid|guid": ("3fa85f64-5717-4562-b3fc-2c963f66afa6",),
    "json": ("{}",),
    "port": (8080,),
    "year": (2024,),
    "age": (30,),
    "limit|per_page|page_size|max_results": (10,),
    "offset|skip": (0,),
    "amount|price|quantity|count|number|page": (1, "1"),
}
# For fields whose name says nothing: words in the description.
DESCRIBED: dict[str, tuple[Any, ...]] = {
    r"base[ -]?64": (b64encode(b"example").decode(),),
    r"rfc ?3339|iso[ -]?8601": _day("2024-01-15"),
    r"yyyy-mm-dd": ("2024-01-15",),
}


class ValueProvider(Protocol):
    def __call__(self, name: str, schema: Schema) -> Iterable[Any]:
        """Candidates for a field, the best first. Those that the schema refuses are skipped."""


def fresh_names(name: str, schema: Schema) -> Iterator[Any]:
    """Before the examples, which would collide the second time."""
    if schema.flat.get("default") or "enum" in schema.flat or any(map(schema.accepts, _guesses(name))):
        return
    if re.search(r"\bssh\b", f"{name.replace('_', ' ')} {schema.flat.get('description', '')}".lower()) and ends_in(
        name, "key"
    ):
        yield Unique(prefix="ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA", alphabet="A-Za-z", length=42)
    named = "string" in schema.types and (ends_in(name, NAME_LIKE) or format_of(schema, name) == "email")
    if (named or name.lower() == "id") and (unique := unique_for(schema, name)):
        yield unique


def documented(name: str, schema: Schema) -> Iterator[Any]:
    """Examples, then the default. A blank one is what the server has without us, and often refuses from us."""
    given = (*schema.flat.get("examples", ()), schema.flat.get("default"))
    if str((members := schema.flat.get("enum") or [""])[0]).endswith("_UNSPECIFIED"):  # protobuf's blank
        given = (*schema.flat.get("examples", ()), *members[1:2])
    return (with_reserved_hosts(value, schema, name) for value in given if value not in (None, "", [], {}))


def guessed(name: str, schema: Schema) -> Iterator[Any]:
    if not schema.types or schema.content or format_of(schema, name) in ADDRESS_FORMATS:
        return
    description = schema.flat.get("description", "").lower()
    if format_of(schema, name) == "unixtime":
        yield int(FORMATS["unixtime"].numbered(0))
    if ends_in(name, _PICTURES) and ("base64" in description or format_of(schema, name) == "byte"):
        yield _PNG
    if format_of(schema, name) in (None, "date", "date-time") or "string" not in schema.types:
        yield from _guesses(name)
        yield from (value for words, values in DESCRIBED.items() if re.search(words, description) for value in values)


@cache
def _guesses(name: str) -> list[Any]:
    return [value for words, values in GUESSES.items() if ends_in(name, words) for value in values]


BUILT_IN_PROVIDERS: tuple[ValueProvider, ...] = (fresh_names, documented, guessed)


def provided(schema: Schema, name: str, place: Place, providers: Sequence[ValueProvider]) -> Iterator[Any]:
    """The providers' candidates that can be sent here."""
    if is_binary(schema, place):
        pictured = ends_in(name, _PICTURES) or schema.flat.get("contentMediaType", "").startswith("image/")
        yield from (content for content in [b64decode(_PNG) if pictured else b"example\n"] if conforms(schema, content))
        return
    for provider in providers:
        yield from (value for value in provider(name, schema) if sendable(schema, place, value))


def sendable(schema: Schema, place: Place, value: Any, *, documented: bool = False) -> bool:
    return (
        carries(place, value, documented=documented)
        and conforms(schema, value)
        and without_read_only(schema, value) == value
    )


def without_read_only(schema: Schema, value: Any) -> Any:
    if isinstance(value, list):
        return [without_read_only(schema.main.items, item) for item in value]
    if not isinstance(value, dict):
        return value
    members = ((key, child_of(branch_for(schema, value), key)) for key in value)
    return {key: without_read_only(one, value[key]) for key, one in members if not one.flat.get("readOnly")}


def plausible(
    schema: Schema,
    name: str = "",
    place: Place = "json",
    *,
    full: bool = False,
    providers: Sequence[ValueProvider] = BUILT_IN_PROVIDERS,
) -> Any:
    """With the required properties only, or if `full` the optional ones too. Raises `DocumentDefect`."""
    return _Plausible(place, full, providers).build(schema, name)


class _Plausible(Builder):
    def __init__(
        self, place: Place, full: bool, providers: Sequence[ValueProvider], effort: Effort | None = None
    ) -> None:
        super().__init__(place, effort)
        self.full, self.providers = full, providers
        self.trusts_tags = not full  # so one of the two suits either kind of server

    def offers(self, schema: Schema, name: str) -> Iterable[Any]:
        if self.full and "boolean" in schema.types and schema.accepts(True):
            return [True]
        if not name and not schema.data and self.place == "json":  # a body of which nothing is said
            return [{}]
        # An example of a whole object is neither minimal nor full, and its names are not fresh.
        custom = [provider for provider in self.providers if provider not in BUILT_IN_PROVIDERS]
        built = schema.main.properties or schema.main.items.main.properties
        return provided(schema, name, self.place, custom if built else self.providers)

    def arrange(self, options: Sequence[_T]) -> Sequence[_T]:
        return options

    def scalars(self, schema: Schema, kind: str, name: str, trail: Trail) -> Iterable[Any]:
        return ()

    def optional(self, schema: Schema, trail: Trail) -> Iterable[str]:
        for key in optional_names(schema) if self.full and len(trail) <= _FULL_DEPTH else ():
            name = schema.properties[key].main.name
            if (len(trail) == 1 or self.size < _FULL_SIZE) and not (name and name in trail):
                yield key

    def entry_count(self, schema: Schema, trail: Trail) -> int:
        if "array" in schema.types:
            name = schema.items.main.name
            return int(not (name and name in trail[:-1]))
        return int(self.full and len(trail) <= _FULL_DEPTH and any(values.main.types for _, values in schema.maps))

    def last_resorts(self, schema: Schema, name: str, trail: Trail) -> Iterator[Any]:
        if self.full:  # optional properties may exclude each other
            with suppress(DocumentDefect):
                yield _Plausible(self.place, False, self.providers, self.effort).build(schema, name, trail)
        for number in range(1, 6):  # or be what tells a union's branches apart
            with suppress(DocumentDefect):
                yield Numbered(self.place, number, self.effort).build(schema, name, trail)
        yield from super().last_resorts(schema, name, trail)


@cache
def unique_for(schema: Schema, name: str = "") -> Unique | None:
    """A `Unique` whose values the schema accepts, and that are too improbable to exist already."""
    schema = schema.main
    for unique in () if "enum" in schema.flat else _uniques(schema, name):
        source = Random(0)
        if all(schema.accepts(unique.new(source)) for _ in range(12 if "pattern" in schema.flat else 2)):
            return unique
    return None


def _uniques(schema: Schema, name: str) -> Iterator[Unique]:
    if "string" in schema.types or not schema.types:
        yield from _unique_texts(schema, name)
    if {"integer", "number"} & set(schema.types):
        # Nine digits fit the 32 bits that many servers assume.
        lengths = (9, 8, 7, 6, *range(10, 19))
        ends = {length: (10 ** (length - 1), 10**length - 1) for length in lengths}
        fitting = [n for n in lengths if all(nearest_number(schema, True, end) == end for end in ends[n])]
        yield from (Unique("integer", length=length) for length in fitting)


def _unique_texts(schema: Schema, name: str) -> Iterator[Unique]:
    shortest, longest = length_range(schema)
    known = format_of(schema, name)
    if known == "uuid" or ends_in(name, "uuid|guid"):
        yield Unique("uuid")
    shapes: dict[str | None, Unique] = {
        None: Unique(),
        "email": Unique(suffix="@example.com"),
        "hostname": Unique(suffix=f".{NOWHERE}"),
        "uri": Unique(prefix=f"https://{NOWHERE}/"),
        **{width: Unique(alphabet="1-9", length=9) for width in ("int32", "uint32")},
        **{width: Unique(alphabet="1-9") for width in ("int64", "uint64", "int128", "uint128", "double-int")},
        "object-id": Unique(alphabet="a-f0-9", length=24),
        "ulid": Unique(alphabet="0-9", length=16, prefix="01HM6AQH20"),
        "sf-token": Unique(),
    }
    if shape := shapes.get(known):
        fixed = len(shape.prefix + shape.suffix)
        length = min(max(shape.length, shortest - fixed), longest - fixed)
        alphabets = (shape.alphabet, "A-Z", "a-f0-9", "1-9") if 5 <= length <= 1000 else ()
        yield from (replace(shape, alphabet=alphabet, length=length) for alphabet in alphabets)
    if "pattern" in schema.flat:
        yield Unique("uuid")
        # Vary the longest run of one kind of character in a string that matches.
        for number in range(8):
            text = next(fitted_texts(schema, name, "json", number), "")
            for alphabet in ("a-z", "A-Z", "a-f", "0-9", "a-f0-9"):
                runs = re.finditer(f"[{alphabet}]{{5,}}", text.replace(DOCUMENTATION, " " * len(DOCUMENTATION)))
                run = max(runs, key=lambda match: len(match[0]), default=None)
                if run:
                    yield Unique("text", alphabet, len(run[0]), text[: run.start()], text[run.end() :])
