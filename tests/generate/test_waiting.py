import pytest

from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.oracles.responses import examine
from pytest_apifuzz.wire.messages import Response
from tests.one_operation import BOOLEAN, INTEGER, STRING, case_of, observed, operation, parameter, record, with_body

POLLS = "Long-polls for news."


def asking(name, schema, description="", **keys):
    return operation(parameter("query", schema, name, required=False, description=description), method="get", **keys)


def is_reported(found, failure="timeout", **values):
    return bool(examine(observed(case_of(found, **values), Response(0, seconds=10, failure=failure))))


@pytest.mark.parametrize(
    "description",
    [
        POLLS,
        "Blocks until a container stops, then returns the exit code.",
        "The server holds the connection open\nfor up to a minute.",
        "Waits for the next message.",
        "Does not return until the job has finished.",
    ],
)
def test_an_operation_that_says_it_waits_may_time_out(description):
    found = operation(description=description)
    assert not is_reported(found)
    assert is_reported(found, "closed")


@pytest.mark.parametrize("description", ["", "Lists the waiting jobs.", "Does not wait for the job.", "Blocks a user."])
def test_any_other_may_not(description):
    assert is_reported(operation(description=description))


@pytest.mark.parametrize(
    ("name", "schema", "long", "short"),
    [
        ("timeoutSeconds", INTEGER, 30, 1),
        ("wait_ms", INTEGER, 30_000, 300),
        ("wait", STRING, "5m", "1s"),
        ("watch", BOOLEAN, True, False),
    ],
)
def test_a_time_out_is_no_fault_if_the_request_asked_for_that_long(name, schema, long, short):
    found = asking(name, schema)
    assert [is_reported(found, query=query) for query in ({name: long}, {name: short}, {})] == [False, True, True]


def test_a_default_a_description_and_a_stream_count_too():
    assert not is_reported(asking("timeout", INTEGER | {"default": 30}))
    assert not is_reported(asking("index", INTEGER, "Blocks until the index has changed."), query={"index": 1})
    assert not is_reported(operation(responses={"200": {"content": {"text/event-stream": {}}}}))
    assert is_reported(asking("timeout", INTEGER, summary=POLLS), query={"timeout": 1})


def test_a_time_out_is_no_fault_if_the_request_names_a_host_that_may_be_silent():
    found = with_body(STRING)
    for silent in ("192.0.2.1", "2001:db8::1", "https://vendor.test/a", "host.example.com"):
        assert not is_reported(found, body=silent)
    for harmless in ("https://a:b@example.invalid:80/a", "ann@example.com", "1.0.0"):
        assert is_reported(found, body=harmless)


@pytest.mark.parametrize(
    ("found", "values"),
    [
        (asking("timeout", INTEGER | {"default": 30}, summary=POLLS), {"query": {"timeout": 0}}),
        (asking("timeout", INTEGER, "0 waits forever.", summary=POLLS), {"query": {"timeout": 1}}),
        (asking("wait", STRING | {"default": "5m"}, "How long to wait."), {"query": {"wait": "1s"}}),
        (asking("timeout", INTEGER), {}),
        (with_body(record(["timeout"], timeout=INTEGER)), {"body": {"timeout": 3600}}),
        (with_body(record(timeout=INTEGER | {"minimum": 2}), summary=POLLS), {"body": {"timeout": 2}}),
    ],
)
def test_the_plainest_request_asks_for_the_briefest_wait(found, values):
    assert plausible_case(found).values == values
