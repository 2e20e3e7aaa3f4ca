"""Seeded properties: what we write we read back, and no text crashes a parser."""

import io
import json
from contextlib import suppress
from dataclasses import replace

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_apifuzz.errors import Unsendable, UsageError
from pytest_apifuzz.formats import har, native, restler, trace
from pytest_apifuzz.formats.masking import Masker
from pytest_apifuzz.replay import files
from pytest_apifuzz.replay.fields import fields_of
from pytest_apifuzz.replay.supplies import rehearse
from pytest_apifuzz.scenario import model
from pytest_apifuzz.scenario.computed import checked_text
from pytest_apifuzz.scenario.fill import fill
from pytest_apifuzz.scenario.model import Expr, Scenario, Step
from pytest_apifuzz.scenario.templates import joined
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.redaction import Redactor
from tests.replay.blog import SAMPLES, entry, write

seeded = settings(max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)

TRAPS = [
    "{{",
    "}}",
    "{",
    "\\",
    "\\n",
    "\r\n",
    "\n",
    " ",
    "\t",
    "'",
    '"',
    "1e3",
    "no",
    "\x85",
    "\u2028",
    "é",
    "😀",
    "\0",
]
literals = st.lists(st.sampled_from(TRAPS) | st.text(max_size=3), max_size=4).map("".join)
texts = st.lists(literals | st.just(Expr("v")), max_size=3).map(joined)
words = st.text("abc-", min_size=1, max_size=3)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts | st.just("\ud800")
json_values = st.recursive(
    scalars | st.just(Expr("v")), lambda inner: st.lists(inner) | st.dictionaries(literals, inner), max_leaves=5
)
contents = texts | st.binary(max_size=8)
bodies = st.one_of(
    st.none(),
    st.builds(model.JsonBody, json_values),
    st.builds(model.FormBody, st.lists(st.tuples(literals, literals | st.just(Expr("v"))), max_size=3).map(tuple)),
    st.builds(model.MultipartBody, st.tuples(st.builds(model.Part, words, contents, filename=st.none() | literals))),
    st.builds(model.RawBody, contents),
)
header_values = st.text(st.characters(min_codepoint=0x21, max_codepoint=0xFF), max_size=5)
headers = st.lists(st.tuples(words, header_values), max_size=2, unique_by=lambda pair: pair[0]).map(tuple)
steps = st.builds(
    Step,
    st.sampled_from(["PUT", "POST"]),
    st.text("/a%?=&'\"{\\n", max_size=6).map("/".__add__),
    headers,
    bodies,
    st.sampled_from(["user", "other", "anonymous", "wrong"]),
    wait=st.integers(0, 2),
    delay=st.integers(0, 2),
    recorded=st.builds(Response, st.integers(200, 599), headers, literals.map(str.encode) | st.binary(max_size=8)),
)
scenarios = st.builds(
    Scenario,
    st.lists(steps, min_size=1, max_size=2).map(tuple),
    st.just({"v": 7}),
    st.sampled_from(["http://127.0.0.1:8000", "http://localhost"]),
    st.none() | st.builds(model.Claim, words, literals, literals, st.just({"a": [1]}), words),
)


def on_the_wire(exchanges):
    return [(exchange.request, exchange.response, exchange.identity) for exchange in exchanges]


@seeded
@given(scenarios)
def test_yaml(scenario):
    text = native.dump(scenario, Redactor())
    assert native.parse(text.encode(), "x") == scenario
    assert yaml.safe_load(text) == yaml.load(text, native.Yaml12)


@seeded
@given(scenarios)
def test_restler_text(scenario):
    exchanges = rehearse(scenario, {})
    again = restler.parse(restler.dump(scenario, exchanges).encode().decode(), "x")

    def by_meaning(exchange):
        # JSON escapes that RESTler would garble are spelled another way.
        request, is_json = exchange.request, exchange.request.media_type == "application/json"
        return replace(exchange, request=replace(request, body=json.dumps(request.json))) if is_json else exchange

    assert on_the_wire(map(by_meaning, rehearse(again, {}))) == on_the_wire(map(by_meaning, exchanges))
    assert [(step.wait, step.delay) for step in again.steps] == [(step.wait, step.delay) for step in scenario.steps]
    assert again.claim == scenario.claim


@seeded
@given(scenarios)
def test_trace(tmp_path, scenario):
    exchanges, writer = rehearse(scenario, {}), trace.TraceWriter(tmp_path / "t.ndjson", Redactor())
    for exchange in exchanges:
        writer(exchange)
    writer.close()
    assert on_the_wire(trace.exchanges(tmp_path / "t.ndjson")) == on_the_wire(exchanges)


@seeded
@given(scenarios)
def test_har(scenario):
    exchanges = rehearse(scenario, {})
    har.write(file := io.StringIO(), exchanges)
    (again,) = har.parse(file.getvalue(), "x")
    assert on_the_wire(rehearse(again, {})) == on_the_wire(exchanges)


GOOD = {
    "x.replay.yaml": (SAMPLES / "format-1.replay.yaml").read_text(),
    "x.replay.txt": (SAMPLES / "use-after-delete.replay.txt").read_text(),
    "x.ndjson": (SAMPLES / "format-1.ndjson").read_text(),
    "x.har": json.dumps({"log": {"entries": [entry("POST", "http://localhost/a?b=1", body={"c": 1})]}}),
}
junk = literals | st.sampled_from(["null", "[]", "{}", "1e999", "-1", ":", "\\ud800", "\\U99", "!!int x", "[", "@"])


@pytest.mark.parametrize("name", GOOD)
@seeded
@given(st.randoms(use_true_random=False), st.text(), st.lists(junk, min_size=4, max_size=4))
def test_any_text_is_read_or_refused_with_the_files_name(name, random, text, insertions):
    good = GOOD[name]
    places = [random.randrange(len(good)) for _ in insertions]
    damaged = [good[:at] + new + good[at + random.randrange(9) :] for at, new in zip(places, insertions, strict=True)]
    for content in (text, *damaged):
        try:
            outcome = [scenario.steps for scenario in files.read(write(name, content))]
        except UsageError as error:
            outcome = [str(error).startswith(name)]
        assert all(outcome)


@seeded
@given(st.lists(st.sampled_from([*'()+|;=:,"', "{{ ", " }}", "sha1", "body", "n", "skip:1", "header:a"]) | literals))
def test_any_field_is_evaluated_or_refused(pieces):
    with suppress(ValueError, Unsendable):
        step = Step("POST", "/", (("a", "b"),), model.RawBody(checked_text("{{ " + "".join(pieces) + " }}")))
        assert fill(step, {"n": 1}, "").method == "POST"


@seeded
@given(
    st.sampled_from(["application/json", "text/html", "text/xml", "text/csv", "application/x-www-form-urlencoded"]),
    st.lists(st.sampled_from(["<a>", "</a>", "<![", "<!", "&#", "=", ",", "[", '"token":']) | literals).map("".join),
)
def test_any_body_has_fields_or_none(media_type, text):
    response = Masker().response(Response(200, (("Content-Type", media_type),), text.encode()))
    assert all(isinstance(path, str) for path in fields_of(response) or {})
