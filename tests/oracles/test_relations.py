import json
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_apifuzz import Accepted, AcceptedCopies, Differs, Mentions, Refused, Same, Shows, Status
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import native
from pytest_apifuzz.oracles.relations import Relation, holds
from pytest_apifuzz.oracles.verdict import bug_is_there
from pytest_apifuzz.scenario.model import Claim, Exchange, Execution
from pytest_apifuzz.wire.messages import Request, Response

ANSWERS = [(201, {"n": 1, "ok": True}), (202, {}), (404, {"n": 1}), (200, {"n": 1, "all": ["ann"]}), (200, {"n": 2})]
SENT = Request("POST", "", "/", body=b'{"name": "ann", "age": 7}')
EXCHANGES = tuple(Exchange(SENT, Response(status, body=json.dumps(body).encode())) for status, body in ANSWERS)
EXCHANGES += (replace(EXCHANGES[0], statuses=(0, 200, 201, 202, 409, 500)),)


@pytest.mark.parametrize(
    ("relation", "expected"),
    [
        *[(Accepted(1), True), (Accepted(2), False), (Status(2, 200, 299), True), (Refused(3), True)],
        *[(Shows(1, ("n",), 1.0), True), (Shows(1, "$.ok", 1), False), (Shows(3, "$.n", 1), False)],
        *[(Same(1, 4, "$.n"), True), (Same(1, 4), False), (Same(1, 3, "$.n"), False), (Same(1, 4, "$.none"), False)],
        *[(Differs(4, 5, "$.n"), True), (Differs(4, 5, "$.all"), True), (Differs(5, 4, "$.all"), False)],
        *[(Differs(5, 3, "$.n"), False), (Mentions(4, 1, ("name",)), True), (Mentions(4, 1, "$.age"), False)],
        *[(Accepted(1) & Refused(1), False), (Refused(1) | Refused(2) | Refused(3), True), (~Refused(1), True)],
        *[(AcceptedCopies(6, 2), True), (AcceptedCopies(6, 3), False), (AcceptedCopies(1, 1), True)],
    ],
)
def test_a_relation_holds_the_same_once_it_has_been_stored(relation, expected):
    stored = Relation.read(json.loads(json.dumps(relation.stored())))
    assert (holds(relation, EXCHANGES), holds(stored, EXCHANGES)) == (expected, expected)


@pytest.mark.parametrize(
    "stored", [{"accepted": {"step": 9}}, {"accepted": {"step": 0}}, {"odd": {}}, {"same": 1}, {"all": 3}, [], None]
)
def test_a_malformed_relation_is_a_clear_error(stored):
    with pytest.raises(UsageError, match=r"finding\.check does not fit the steps"):
        bug_is_there(Claim("own", "GET /", "", {"bug_if": stored}), Execution(EXCHANGES, {}), None)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Accepted(1) and Refused(2), "combine relations with &"),
        (lambda: not (Accepted(1) | Refused(2)), "combine relations with &"),
        (lambda: Shows(1, "title[", 1), r"in the relation Shows, 'title\[' is not a JSONPath"),
        (lambda: Relation.read({"same": {"step": 1, "other": 2, "at": "$.["}}), "is not a JSONPath"),
    ],
)
def test_a_relation_that_would_silently_mean_something_else_is_an_error(mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake()


def test_the_sample_of_format_2_opens():
    path = Path(__file__).parents[1] / "replay/samples/format-2.replay.yaml"
    scenario = native.parse(path.read_bytes(), path.name)
    recorded = tuple(Exchange(SENT, step.recorded) for step in scenario.steps)
    assert bug_is_there(scenario.claim, Execution(recorded, {}), None)
    assert [step.copies for step in scenario.steps] == [1, 1, 2, 1]
