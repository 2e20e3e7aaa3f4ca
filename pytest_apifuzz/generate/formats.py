"""Strings of a known format. IP addresses are those reserved for documentation (RFC 5737, 3849)."""

from __future__ import annotations

import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from functools import cache
from typing import Any, NamedTuple

from pytest_apifuzz.generate.addresses import NOWHERE, disarmed
from pytest_apifuzz.model.case import map_leaves
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.messages import is_json


class Format(NamedTuple):
    numbered: Callable[[int], str]
    """A different value for each number; 0 gives the most ordinary one."""
    edges: tuple[str, ...] = ()
    """Valid, and hard on real code."""
    shape: str = ""
    """What every value matches, for a format that JSON Schema does not define and whose spelling is beyond dispute."""


def _moment(number: int) -> datetime:
    return datetime(2024, 1, 15, 10) + timedelta(seconds=number * 100_003 % 10**9)


def _numbered(template: str) -> Callable[[int], str]:
    return lambda number: template.format(number or "")


def _uuid(version: int) -> Callable[[int], str]:
    return lambda number: f"3fa85f64-5717-{version}562-b3fc-{(0x2C963F66AFA6 + number) % 16**12:012x}"


def _one_of(*texts: str) -> Callable[[int], str]:
    return lambda number: texts[number % len(texts)]


def _whole(low: int, high: int) -> Format:
    edges = dict.fromkeys(map(str, (0, max(low, -1), high, low)))
    return Format(lambda number: str(number % high + 1), tuple(edges), r"[+-]?\d+")


INTEGER_RANGES = {
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64, 128)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64, 128)},
    "double-int": (1 - 2**53, 2**53 - 1),
}
_DAY, _CLOCK = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3]):[0-5]\d(:([0-5]\d|60)(\.\d+)?)?"
_DATES = ("0001-01-01", "9999-12-31", "1969-12-31", "2024-02-29", "2038-01-20")
_MOMENTS = (
    *("0001-01-01T00:00:00Z", "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59Z", "9999-12-31T23:59:59-12:00"),
    *("1970-01-01T00:00:00Z", "2038-01-19T03:14:08Z", "2024-02-29T23:59:59.999999999+05:45"),
)
_URLS = (
    *(f"http://{NOWHERE}", f"https://user:word@{NOWHERE}:65535/a%20b?c=%00#d"),
    *(f"HTTP://XN--BCHER-KVA.{NOWHERE.upper()}/", "http://a.invalid", f"https://{NOWHERE}/" + "a" * 2100),
)
FORMATS: dict[str, Format] = {
    "date": Format(lambda n: f"{_moment(n):%Y-%m-%d}", _DATES),
    "date-time": Format(lambda n: f"{_moment(n):%Y-%m-%dT%H:%M:%S}Z", _MOMENTS),
    "date-time-local": Format(
        lambda n: _moment(n).isoformat(), ("0001-01-01T00:00:00", "9999-12-31T23:59:59"), f"{_DAY}[Tt]{_CLOCK}"
    ),
    "http-date": Format(
        lambda n: format_datetime(_moment(n).replace(tzinfo=UTC), usegmt=True),
        ("Thu, 01 Jan 1970 00:00:00 GMT", "Fri, 31 Dec 9999 23:59:59 GMT", "Mon, 01 Jan 0001 00:00:00 GMT"),
        rf"[A-Z][a-z]+,? [\w -]+ {_CLOCK} (GMT|\d{{4}})",
    ),
    "unixtime": Format(
        lambda n: f"{_moment(n).replace(tzinfo=UTC).timestamp():.0f}", ("0", "-1", "253402300800"), r"-?\d+(\.\d+)?"
    ),
    "year": Format(lambda n: str(2024 + n % 70), ("0001", "9999")),
    "year-month": Format(lambda n: f"{_moment(n):%Y-%m}", ("0001-01", "9999-12")),
    "month-day": Format(lambda n: f"{_moment(n):--%m-%d}", ("--02-29",)),
    "time-local": Format(lambda n: f"{_moment(n):%H:%M:%S}", ("00:00:00", "23:59:59.999999"), _CLOCK),
    "time-span": Format(
        lambda n: f"{n // 60 % 23 + 1:02}:{n % 60:02}:00", ("00:00:00", "-00:00:01", "10675199.02:48:05.4775807")
    ),
    "google-duration": Format(
        lambda n: f"{n + 3600}s", ("0s", "-1s", "0.000000001s", "315576000000s"), r"-?\d+(\.\d{1,9})?s"
    ),
    "period": Format(lambda n: f"P{n + 1}D", ("P0D", "P1Y2M3D", "P2147483647Y")),
    "time-zone": Format(_one_of("UTC", "Europe/Paris", "Asia/Tokyo"), ("Pacific/Kiritimati", "Asia/Kathmandu")),
    "time": Format(lambda n: f"{_moment(n):%H:%M:%S}Z", ("00:00:00+14:00", "23:59:59.999999Z")),
    "duration": Format(lambda n: f"PT{n + 1}H", ("PT0S", "P1Y2M3DT4H5M6S", "P99999999999D")),
    "email": Format(_numbered("user{}@example.com"), ("o'a+b@example.org", "a" * 64 + "@example.net", "A@EXAMPLE.COM")),
    "hostname": Format(
        _numbered("host{}." + NOWHERE), (NOWHERE, NOWHERE.upper(), f"{'a' * 63}.{NOWHERE}", "a.invalid")
    ),
    "ipv4": Format(lambda n: f"192.0.2.{n % 254 + 1}", ("198.51.100.0", "203.0.113.255")),
    "ipv6": Format(lambda n: f"2001:db8::{n % 0xFFFF + 1:x}", ("2001:db8::", "2001:DB8:0:0:0:0:192.0.2.1")),
    "cidr": Format(lambda n: f"192.0.2.{n % 256}/32" if n else "192.0.2.0/24", ("203.0.113.254/31",)),
    "ipv6-cidr": Format(lambda n: f"2001:db8:{n % 0xFFFF:x}::/48", ("2001:db8::/32", "2001:db8::1/128")),
    "uri": Format(_numbered(f"https://{NOWHERE}/{{}}"), _URLS),
    "uuid": Format(_uuid(4), ("00000000-0000-0000-0000-000000000000", "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF")),
    **{f"uuid{version}": Format(_uuid(version)) for version in (1, 3, 5, 6, 7, 8)},
    "json": Format(lambda n: f'{{"key":{n}}}' if n else "{}", ("[]", "null", '{"a":"\\u0000"}', "1e999")),
    "byte": Format(
        lambda n: b64encode(f"example{n or ''}".encode()).decode(), ("", "AA==", "//79"), r"[\w+/\s-]*=?=?\s*"
    ),
    "base64url": Format(lambda n: urlsafe_b64encode(f"example{n:05}".encode()).decode(), ("", "__79"), r"[\w-]*=?=?"),
    "json-pointer": Format(_numbered("/name{}"), ("", "/", "/a~0~1/0/-")),
    "relative-json-pointer": Format(lambda n: f"{n}/name", ("0", "1#")),
    "regex": Format(_numbered("^a{}.*$"), ("", "(a|b)*[^c]{2,}")),
    **{name: _whole(*limits) for name, limits in INTEGER_RANGES.items()},
    "decimal": Format(
        lambda n: f"{n + 1}.50",
        ("0", "-0.01", "99999999999999999999.99"),
        r"[+-]?(\d*\.?\d+\.?([eE][+-]?\d+)?|NaN|Infinity)",
    ),
    "boolean": Format(_one_of("true", "false")),
    "char": Format(_one_of(*"abcdefghijklmnopqrstuvwxyz"), ("\x00", " ", "\xe9"), r"(?s:.)"),
    "html": Format(_numbered("<p>example{}</p>"), ("<p", "<!-- -->", "&#0;")),
    "media-range": Format(
        _one_of("text/plain", "application/json"), ("*/*", 'text/plain; charset="utf-8"'), r"\S+/\S.*"
    ),
    "language": Format(_one_of("en", "fr", "de"), ("en-US", "zh-Hant-TW", "und")),
    "currency": Format(_one_of("USD", "EUR", "GBP"), ("JPY", "XXX")),
    "phone": Format(lambda n: f"+120255501{(n + 23) % 100:02}"),
    "credit-card": Format(_one_of("4111111111111111", "5555555555554444")),
    "isbn10": Format(_one_of("0306406152", "080442957X")),
    "isbn13": Format(_one_of("9780306406157", "9780804429573")),
    "color": Format(lambda n: f"#{(0xAABB + n) % 16**6:06x}", ("#000", "#FFFFFF")),
    "mac": Format(lambda n: f"00:00:5e:00:53:{(n + 1) % 256:02x}", ("00-00-5E-00-53-FF",)),
    "object-id": Format(lambda n: f"{0x65A50220F1D2C3B4A5968778 + n:024x}", ("0" * 24, "F" * 24), "[0-9a-fA-F]{24}"),
    "ulid": Format(lambda n: f"01HM6AQH20{n:016}", ("0" * 26, "7" + "Z" * 25), "[0-7][0-9A-Za-z]{25}"),
    "semver": Format(lambda n: f"1.0.{n}", ("0.0.0", "1.0.0-rc.1+build.5")),
    "field-mask": Format(_one_of("name", "description"), ("*", "a.b,c")),
    # Structured fields of HTTP (RFC 8941)
    "sf-string": Format(_numbered('"example{}"'), ('""', '"\\""'), r'"([ !#-\[\]-~]|\\["\\])*"'),
    "sf-token": Format(_numbered("example{}"), ("*", "a:b/c"), r"[A-Za-z*][\w!#$%&'*+.^`|~:/-]*"),
    "sf-binary": Format(lambda n: f":{FORMATS['byte'].numbered(n)}:", ("::",), ":[A-Za-z0-9+/=]*:"),
    "sf-boolean": Format(_one_of("?1", "?0"), ("?0",), r"\?[01]"),
    "sf-integer": _whole(1 - 10**15, 10**15 - 1),
    "sf-decimal": Format(lambda n: f"{n + 1}.5", ("0.0", "-999999999999.999"), r"-?\d{1,12}\.\d{1,3}"),
}
# What other tools call them. Letter case and punctuation do not count.
_OTHER_NAMES = {
    "date": "local-date date-only full-date plain-date",
    "date-time": "instant offset-date-time zoned-date-time date-time-offset google-datetime timestamp rfc3339",
    "date-time-local": "local-date-time naive-date-time plain-date-time partial-date-time",
    "http-date": "date-time-rfc1123 date-time-rfc7231 rfc1123 rfc7231",
    "unixtime": "unix-timestamp epoch",
    "time": "offset-time full-time iso-time",
    "time-local": "local-time partial-time time-only plain-time",
    "time-span": "date-span",
    "google-duration": "protobuf-duration go-duration",
    "time-zone": "zone-id",
    "email": "idn-email name-email",
    "hostname": "idn-hostname host domain fqdn",
    "ipv4": "ip ipvanyaddress ip-address",
    "cidr": "ipv4-cidr ipv4network ipv4interface ipvanynetwork ipvanyinterface",
    "ipv6-cidr": "ipv6network ipv6interface",
    "uri": "url iri uri-reference iri-reference uri-template uriref multi-host-uri image-url",
    "uuid": "guid uuid4",
    "json": "json-string",
    "byte": "base64 bytes",
    "int8": "sbyte",
    "int16": "short",
    "int32": "sint32 sfixed32 int integer int-or-string",
    "int64": "sint64 sfixed64 long bigint big-integer",
    "uint16": "ushort",
    "uint32": "fixed32",
    "uint64": "fixed64 uint ulong",
    "decimal": "float double number decimal128 big-decimal",
    "boolean": "bool",
    "media-range": "media-type mime-type",
    "language": "locale bcp47 language-tag",
    "currency": "iso4217",
    "phone": "tel phone-number e164",
    "isbn13": "isbn",
    "color": "hex-color",
    "mac": "mac-address",
    "object-id": "bson-object-id",
    "field-mask": "google-fieldmask",
}
_BY_SPELLING = {name.replace("-", ""): key for key in FORMATS for name in (key, *_OTHER_NAMES.get(key, "").split())}
_ADDRESS_NAMES = {
    "email": r"e_?mail(_address(es)?)?",
    "uri": r"url|uri|href|link|website|homepage|endpoint|webhook|callback|proxy|(clone|remote)_addr(ess)?",
    "hostname": r"host(_?name)?|domain(_name)?|fqdn|server",
    "ipv4": r"ip(v4)?(_addr(ess(es)?)?)?",
    "ipv6": r"ipv6(_addr(ess(es)?)?)?",
}
ADDRESS_FORMATS = frozenset(_ADDRESS_NAMES)
_BARE_HOST = re.compile(r"([\w-]+(\.[\w-]+)+|localhost)(:\d+)?|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*")


@cache
def snake(name: str) -> str:
    """`dueDate`, `Due-Date` and `due_date[]` are all `due_date`."""
    return "_".join(re.findall(r"[A-Z]+s?(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", name)).lower()


def ends_in(name: str, words: str) -> bool:
    """Whether the last words of a name, or their singular, match this regular expression."""
    return bool(re.search(f"(?:^|_)(?:{words})s?$", snake(name)))


@cache
def format_of(schema: Schema, name: str) -> str | None:
    """The key in `FORMATS`. A field that is only named like an address counts: the server may well contact it."""
    return declared_format(schema) or _format_named(name)


def declared_format(schema: Schema) -> str | None:
    flat = schema.flat
    spelled = flat.get("format", "json" if is_json(flat.get("contentMediaType", "")) else "")
    if flat.get("contentEncoding") in ("base64", "base64url"):
        spelled = flat["contentEncoding"]
    return _BY_SPELLING.get(re.sub("[^a-z0-9]", "", spelled.lower())) if spelled else None


@cache
def _format_named(name: str) -> str | None:
    return next((key for key, words in _ADDRESS_NAMES.items() if ends_in(name, words)), None)


def with_reserved_hosts(example: Any, schema: Schema, name: str) -> Any:
    """A document's example, with nobody's real host or mailbox in it."""

    def replace(pointer: tuple[str | int, ...], leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return leaf
        keys = [key for key in pointer if isinstance(key, str)]
        known = _format_named(keys[-1]) if keys else format_of(schema, name)
        if known in ADDRESS_FORMATS and _BARE_HOST.fullmatch(leaf):
            return FORMATS["hostname" if known == "uri" else known].numbered(0)
        return leaf if ends_in(keys[-1] if keys else name, "version") else disarmed(leaf)

    return map_leaves(example, replace)
