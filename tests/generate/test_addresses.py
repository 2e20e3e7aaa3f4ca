"""Made-up hosts are checked as text: nothing here resolves or fetches one."""

import re

import pytest

from pytest_apifuzz.generate.addresses import disarmed, keeps_hosts
from pytest_apifuzz.generate.drawing import draw_many
from pytest_apifuzz.generate.fields import apply
from pytest_apifuzz.generate.plausible import plausible
from pytest_apifuzz.generate.requests import answer_to_refusal, cases_for, concrete, plausible_case
from pytest_apifuzz.generate.sweep import sweep
from tests.described import schema_of
from tests.one_operation import STRING, answer, record, with_body


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("postgres://ann:p%40ss@db.vendor.com:5432/shop", "postgres://example.invalid/shop"),
        ("see http://[::1]:80/a, or //b", "see http://example.invalid/a, or //b"),
        ("//cdn.vendor.com/a.js", "//example.invalid/a.js"),
        ("git@vendor.com:shop/api.git", "git@example.invalid:shop/api.git"),
        ("Ann <ann@vendor.com>", "Ann <ann@example.com>"),
        ("www.vendor.com/a", "example.invalid/a"),
        ("kafka.vendor.test:9092", "example.invalid:9092"),
        ("8.8.8.8:53", "192.0.2.1:53"),
        *((text, text) for text in ("report.pdf", "com.vendor.app", "255.255.255.0", "1.2.3", "12:30", "file:///a")),
    ],
)
def test_a_host_in_a_text_is_replaced(given, sent):
    assert disarmed(given) == sent


@pytest.mark.parametrize(
    "schema",
    [
        {"format": "uri"},
        {"format": "uri", "maxLength": 20},
        {"pattern": r"^https://[a-z]{3,9}\.[a-z]{2,}/\w*$"},
        {"pattern": r"^([a-z]+\.)+[a-z]{2,}$"},
        {"format": "hostname"},
        {"examples": ["vendor.com", "https://vendor.com/a"]},
    ],
)
def test_every_host_that_is_sent_lies_under_invalid(schema):
    operation = with_body(record(["source"], source=STRING | schema))
    base = plausible_case(operation)
    cases = [base, *(apply(base, change) for change in sweep(base)), *draw_many(cases_for(operation), 60, 1)]
    texts = [text.lower() for case in cases if isinstance(text := concrete(case).get(("body", "source")), str)]
    domains = {found for text in texts for found in re.findall(r"[a-z]\.([a-z]{2,})(?:[:/]|$)", text)}
    assert domains == {"invalid"}


@pytest.mark.parametrize(("ending", "host"), [("[a-z]{2,6}", "example.test"), ("(com|org)", "example.com")])
def test_a_pattern_that_refuses_invalid_gets_another_reserved_name(ending, host):
    schema = schema_of({"type": "string", "pattern": rf"^https://[a-z]+\.{ending}/"})
    assert plausible(schema).startswith(f"https://{host}/")


def test_a_cut_may_not_make_another_host():
    url = "https://example.invalid/a/b"
    assert [keeps_hosts(url, url[:end]) for end in (8, 18, 25)] == [True, False, True]
    assert keeps_hosts("a.b.c", "a.b")


@pytest.mark.parametrize(
    ("said", "tried"),
    [
        ("url must be a valid URL", ["https://example.com/"]),
        ("invalid url: cannot resolve example.invalid", []),
        ("the name is invalid", []),
    ],
)
def test_a_public_domain_is_tried_only_where_the_spelling_is_refused(said, tried):
    case = plausible_case(with_body(record(["url"], url=STRING)))
    assert [other.get(("body", "url")) for other in answer_to_refusal(case, answer(400, said))] == tried
