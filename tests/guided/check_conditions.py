import os
from unittest import mock

import pytest

from tests.guided.conditions import TEXT, Service
from tests.guided.guiding import guide, replays

MOST_REQUESTS = 1000
"""For one fault, with all set-up, shrinking and confirming. In process, that is about two seconds' worth."""
FAULTS = {
    "POST /equality": '"mode" is "legacy-import"',
    "POST /computed": '"voucher" has the app\'s own `season`',
    "GET /affixes": '"name" is "tmp::aaaaaaaaaaa.bak1"',
    "POST /notes/search": "the body is application/vnd.notes.v1+json",
    "POST /table": '"plan" is "enterprise-2031"',
    "POST /set": '"region" has the app\'s own `regions`',
    "POST /split": '"reference" is "urn::8128"',
    "POST /pattern": '"licence" is "NZ-9991-aaa"',
    "POST /match": '"command" is "export/archive"',
    "POST /enum": '"tier" is "gold-2" and "upgrade" is "platinum-2"',
    "POST /dataclass": '"land" is "norway" and "town" is "tromso"',
    "POST /free-form": '"options.export.layout" is "ledger"',
    "POST /free-list": '"parcel.contents[*].kind" is "battery"',
    "POST /loop": '"lines[*]" is "void-"',
    "POST /dispatch": '"report" is "overdue"',
    "POST /left-out": '"insurer" is "public-fund"',
    "GET /undocumented": '"X-Render" is "compact"',
    "POST /secret": '"phrase" has the app\'s own `MASTER_PASSWORD.encode()`',
    "GET /environment": '"door" has the app\'s own `os.environ.get(',
    "POST /arithmetic": '"amount" is 123456',
    "POST /remainder": '"serial" is 28316',
    "POST /range": '"weight" is 7313.42',
    "POST /money": '"price" is 249.5',
    "POST /equations": '"width" is 5117 and "height" is 3883',
    "POST /several": '"colour" is "vermilion" and "size" is 4400 and "tags[*]" is "fragile"',
    "GET /products/{id}/price": '"category" is "clearance-b" and it has been stored',
    "GET /parcels/{id}/label": '"carrier" is "pigeon-post" and it has been stored',
    "POST /orders/{id}/refund": "after POST /orders/{id}/return",
    "POST /articles/{id}/events": '"action" is "publish"',
    "POST /confirmations": '"code" has the app\'s own `pending[email]`',
    "POST /guests/accept": '"token" has the app\'s own `secrets.token_urlsafe(16)`',
    "POST /accounts/reset-password": '"token" has the app\'s own `secrets.token_urlsafe(18)`',
}


@pytest.fixture(autouse=True)
def _side_door():
    with mock.patch.dict(os.environ, SIDE_DOOR="k7Qp2xVb9LmZ4tRw"):
        yield


@pytest.mark.parametrize("operation", FAULTS)
def test_the_fault_behind_a_condition_is_found_and_replays_until_it_is_mended(operation):
    result = guide(Service(mended=False), only=[operation])
    (finding,) = result.findings
    assert (finding.claim.operation, finding.reproduced) == (operation, True)
    assert FAULTS[operation] in finding.claim.summary
    assert len(result.exchanges) <= MOST_REQUESTS
    assert replays(finding, Service(mended=False))
    assert not replays(finding, Service(mended=True))


def test_a_code_that_an_earlier_test_left_is_made_anew_by_the_replay():
    (finding,) = guide(Service(mended=False), only=["POST /alerts/subscribe", "POST /alerts/confirm"]).findings
    assert [one.operation.partition("/alerts/")[2] for one in finding.exchanges] == ["subscribe", "confirm", "confirm"]
    assert replays(finding, Service(mended=False))


def test_a_helper_that_many_operations_share_is_passed_for_each_of_them():
    service = Service(mended=True, parts=())

    def one_of(value, allowed):
        return value if value in allowed else None

    def add(name, allowed):
        @service.route(f"POST /{name}", mode=TEXT)
        def handle(mode):
            return {"share": 1 / allowed[mode]} if one_of(mode, allowed) else ({"error": "no"}, 400)

    for name in "apples", "beans", "cherries", "dates", "endives", "figs", "grapes":
        add(name, {"fresh": 1, "frozen": 1})
    add("olives", {"fresh": 1, "pickled": 0})
    assert guide(service).found == [("POST /olives", "server-error")]


def test_the_twin_gives_no_finding():
    result = guide(Service(mended=True), phases="reach,sweep,sequences,fuzz,guided", cases=40)
    assert result.found == []
    assert all(outcome.reached for outcome in result.outcomes.values())


def test_a_seed_repeats_its_requests():
    def sent():
        only = ["POST /several", "POST /orders/{id}/refund", "POST /pattern"]
        return [
            (one.operation, one.origin, one.response.status) for one in guide(Service(mended=True), only=only).exchanges
        ]

    assert sent() == sent()


def test_nothing_is_watched_without_the_phase():
    result = guide(Service(mended=False), only=["POST /equality"], phases="reach,sweep")
    assert (result.found, {one.inside for one in result.exchanges}) == ([], {None})
