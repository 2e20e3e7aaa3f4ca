"""What turns a baseline red, what must not, and how it is told."""

import json
from fnmatch import fnmatchcase

import pytest

from pytest_apifuzz.formats import native
from tests.baseline.shop import shop

_RECORDED = {}


@pytest.fixture
def recorded(gate):
    if not _RECORDED:
        assert gate.record(shop()).ret == 0
        _RECORDED.update(gate.files())
    gate.restore(_RECORDED)
    return gate


@pytest.mark.parametrize(
    ("change", "title"),
    [
        ("field gone", "breaking: *: `note` is gone (3 operations)"),
        ("field renamed", "breaking: *: `note` is now called `remark` (3 operations)"),
        ("field new", "additive: *: `colour` is new (3 operations)"),
        ("type", "breaking: *: `price` is now text (3 operations)"),
        ("formula", "breaking: *: `gross` is now 3, not 2 (3 operations)"),
        ("limit", 'breaking: P* now accepts a request in which "title" has 256 characters'),
        ("status", "breaking: P* now answers 400, not 422 (2 operations)"),
        ("access", "breaking: the second user can now read GET /items/{id}"),
        ("broken", "breaking: PATCH /items/{id} no longer succeeds: it answers 405, not 204"),
        ("header", "breaking: POST /items: the header `location` is gone"),
        ("wipe", 'breaking: GET /items*: after PATCH /items/{id}, `note` is now "", not *'),
        ("filter", 'breaking: GET /items: when "sold" is *, `items` has an item that it did not have'),
        ("order", 'breaking: GET /items: when "sort" is *, `items` has other items, or another order'),
        ("paging", "breaking: GET /items: on a small page, `items` has other items, or another order"),
    ],
)
def test_a_change_is_told_by_its_cause(recorded, change, title):
    service = shop(change)
    assert recorded.check(service).ret == pytest.ExitCode.TESTS_FAILED
    assert fnmatchcase(recorded.changes()[0], title), recorded.changes()
    assert len(recorded.changes()) <= 3
    assert service.items == {}


@pytest.mark.parametrize(
    "server", [{}, {"first_id": 70_000}, {"older": 3}, {"older": 130}, {"years": 1}], ids=lambda given: str(given)
)
def test_unchanged_code_is_green_on_any_server_and_leaves_it_as_it_was(recorded, server):
    service = shop(**server)
    before = json.dumps(service.items)
    recorded.check(service).assert_outcomes(passed=6)
    assert json.dumps(service.items) == before


def test_a_recording_from_a_used_server_holds_on_an_empty_one(gate):
    assert gate.record(shop(older=130, first_id=500), "-k", "GET").ret == 0
    assert "older" not in str(gate.files())
    gate.check(shop()).assert_outcomes(passed=3)


def test_the_number_of_pages_follows_the_data(gate):
    gate.record(shop("pages"), "--apifuzz-include=GET /items$")
    gate.check(shop("pages", older=9)).assert_outcomes(passed=1)


def test_additive_changes_can_be_allowed_and_are_still_reported(recorded):
    assert recorded.check(shop("field new"), "--apifuzz-allow-additive").ret == 0
    assert [change["fails"] for change in recorded.report()["changes"]] == [False]
    assert recorded.check(shop("field gone"), "--apifuzz-allow-additive").ret == 1


def test_a_field_can_be_loosened(recorded):
    assert recorded.check(shop("formula"), "--apifuzz-ignore-drift=$..gross").ret == 0


def test_a_change_shows_both_answers_once_and_its_command_accepts_it(recorded, monkeypatch):
    result = recorded.check(shop("formula"), "--apifuzz-write=html,markdown,sarif")
    result.stdout.fnmatch_lines(
        ["  Recorded:  20*", '*"gross":-2*', "  Now:  *", '*"gross": -3*', "Meant? Accept it: *"]
    )
    result.stdout.fnmatch_lines(["breaking change: *; see * /items*", "Baseline: 1 change in * of 6 operations"])
    out = recorded.path / ".apifuzz"
    assert all("`gross` is now 3" in (out / f"report.{kind}").read_text() for kind in ("html", "md", "sarif"))
    (change,) = recorded.report()["changes"]
    assert native.parse((out / change["replay"]).read_bytes(), "").steps[-1].recorded.json["gross"] == 2
    assert not any("alice-token" in path.read_text() for path in out.rglob("*") if path.is_file())

    command = next(line for line in result.outlines if line.startswith("To accept these changes"))
    assert command.endswith("--apifuzz-baseline=baseline --apifuzz-record")
    assert recorded.record(shop("formula")).ret == 0
    assert recorded.check(shop("formula")).ret == 0
    assert not list(out.glob("changes/*"))


def test_what_the_document_has_and_the_recording_lacks_is_pointed_out(recorded):
    service = shop()
    service.on("GET /health", lambda call: {})
    service.document["paths"]["/tags"]["get"]["parameters"] = [{"name": "q", "in": "query", "schema": {}}]
    result = recorded.check(service)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["The recording lacks GET /health, query.q of GET /tags"])


def test_recording_again_changes_only_what_has_changed(recorded):
    recorded.record(shop(first_id=40, older=2)).stdout.fnmatch_lines(["Baseline: * 0 files changed*"])
    assert recorded.files() == _RECORDED
    recorded.record(shop("field new"), "-k", "DELETE or tags")
    changed = {name: text for name, text in recorded.files().items() if text != _RECORDED[name]}
    assert list(changed) == ["items-id.delete.baseline.yaml"]
    for name, text in changed.items():
        assert {line.strip() for line in {*text.splitlines()} ^ {*_RECORDED[name].splitlines()}} == {"colour: red"}


def test_workers_share_a_check(recorded):
    recorded.deploy(shop("field gone"))
    result = recorded.pytester.runpytest_subprocess("-n2", "-p", "no:asyncio", *recorded.options())
    assert (result.ret, len(recorded.changes())) == (1, 1), recorded.changes()
