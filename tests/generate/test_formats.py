import re
from datetime import time
from email.utils import parsedate_to_datetime

import pytest

from pytest_apifuzz.generate.formats import FORMATS
from pytest_apifuzz.generate.plausible import plausible
from pytest_apifuzz.generate.scalars import number_range
from tests.described import schema_of

REGISTRY = """base64url byte char date date-time date-time-local decimal decimal128 double double-int duration email
float hostname html http-date idn-email idn-hostname int8 int16 int32 int64 ipv4 ipv4-cidr ipv6 ipv6-cidr iri
iri-reference json-pointer language media-range regex relative-json-pointer sf-binary sf-boolean sf-decimal sf-integer
sf-string time time-local uint8 uint16 uint32 uint64 unixtime uri uri-reference uri-template uuid"""


def value_of(name):
    return plausible(schema_of({"type": "string", "format": name}), "p")


def test_no_format_of_the_registry_gets_a_plain_word():
    assert [name for name in REGISTRY.split() if value_of(name) == "example"] == []


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("http-date", parsedate_to_datetime),
        ("date-time-rfc1123", parsedate_to_datetime),
        ("time-local", lambda text: time.fromisoformat(text).tzinfo is None),
        ("LocalTime", time.fromisoformat),
        ("date-span", time.fromisoformat),
        ("uint64", int),
        ("sfixed32", int),
        ("google-duration", re.compile(r"\d+s").fullmatch),
        ("local_date_time", re.compile(r"[\d-]{10}T[\d:]{8}").fullmatch),
    ],
)
def test_a_format_is_known_by_any_of_its_names(name, read):
    assert read(value_of(name))


def test_each_value_has_its_formats_shape():
    for name, known in FORMATS.items():
        for value in [*map(known.numbered, (0, 1, 2**32)), *known.edges]:
            assert re.fullmatch(known.shape or "(?s:.*)", value), (name, value)


@pytest.mark.parametrize(("name", "limits"), [("fixed32", (0, 2**32 - 1)), ("sbyte", (-128, 127)), ("uint8", (0, 255))])
def test_a_format_limits_an_integer(name, limits):
    assert number_range(schema_of({"type": "integer", "format": name}), True)[:2] == limits
