"""What gets into a recording, and what stays out."""

import itertools
import random

import pytest

from tests.baseline.shop import shop
from tests.services import TEXT, Refuse, Service, Table, members, resource


def notes(**options):
    service = resource(Service(), "/notes", table := Table(), **options)
    service.table = table
    return service


def test_a_bug_is_reported_and_its_mend_is_no_change(gate):
    def create(call):
        return (500, None) if len(call.body["name"]) > 100 else buggy.table.add(name=call.body["name"])

    buggy = notes(skip=("create", "delete"))
    buggy.on("POST /notes", create, body=members("name", name=TEXT), creates=True)
    buggy.on("DELETE /notes/{id}", lambda call, key: (204, buggy.table[key] and None))
    assert gate.record(buggy).ret == 1
    assert {finding["oracle"] for finding in gate.report()["findings"]} == {"server-error", "use-after-delete"}
    gate.check(notes())
    assert gate.changes() == []


def test_older_records_need_not_have_the_optional_fields_of_ours(gate):
    def documents(*older):
        service = notes(body=members("name", name=TEXT, colour=TEXT), skip=("list",))
        limit = {"name": "limit", "in": "query", "schema": {"type": "integer"}}
        service.on("GET /notes", lambda call: list(service.table.values()), parameters=[limit])
        for row in older:
            service.table.add(**row)
        return service

    gate.record(documents(), "--apifuzz-disable=paging,invalid-accepted")
    gate.check(documents({"name": "older", "pinned": True}))
    assert gate.changes() == []


def test_what_cannot_be_made_stable_is_left_out_and_counted(gate):
    service, turns = Service(), itertools.cycle([200, 202, 203])
    service.on("GET /dice", lambda call: {"value": random.random(), "sides": 6, "unit": "pips"})
    service.on("GET /moody", lambda call: (next(turns), {}))
    gate.record(service).stdout.fnmatch_lines(["Baseline: * of 1 operation recorded; 1 file changed; * as unstable"])
    assert gate.report()["baseline"]["operations"]["GET /moody"]["unstable"]
    (text,) = gate.files().values()
    assert "value: '{{ any number }}'" in text
    assert "unit: pips" in text


def test_what_an_exclusion_keeps_out_is_told_apart_from_what_is_unstable(gate):
    service = Service()
    service.on("GET /status/", lambda call: {"up": True})
    service.on("GET /ping", lambda call: {"up": True})
    gate.record(service, "--apifuzz-exclude=^/status$")  # A router may take /status/ for that.
    assert not gate.report()["baseline"]["operations"]["GET /status/"]["unstable"]
    assert "scenarios not recorded: `exclude` or `read-only` forbids GET /status/" in gate.report()["notes"][-1]


def test_secrets_stay_out_of_files_and_reports(gate):
    def keys(token):
        service = Service()
        service.on("GET /me", lambda call: {"seen": call.environ.get("HTTP_AUTHORIZATION", ""), "api_key": token()})
        return service

    gate.record(keys(lambda: "k-9f8e7d6c5b4a39281706"), "--apifuzz-disable=data-leak")
    result = gate.check(keys(lambda: ["k-0a1b2c3d4e5f60718293"]))
    written = [*gate.files().values(), result.stdout.str(), (gate.path / ".apifuzz/report.json").read_text()]
    assert result.ret == 1
    assert [secret for secret in ("alice-token", "9f8e7d6c5b4a", "0a1b2c3d4e5f") if secret in str(written)] == []


def test_what_only_a_disposable_server_may_get_is_not_recorded(gate):
    def dangerous():
        service, settings = notes(), {"name": "shop"}
        service.table.add(name="precious")
        service.on("DELETE /notes", lambda call: (204, service.table.clear()))
        service.on("GET /settings", lambda call: settings)
        service.on("PUT /settings", lambda call: settings.update(call.body) or settings, body=members(name=TEXT))
        service.settings = settings
        return service

    gate.record(dangerous(), "--apifuzz-disposable")
    assert gate.check(service := dangerous()).ret == 0
    assert ([*service.table.values()], service.settings) == ([{"id": 1, "name": "precious"}], {"name": "shop"})


def test_a_renamed_resource_is_deleted_under_its_new_name(gate):
    service, roles = Service(), {}

    def found(name):
        if name not in roles:
            raise Refuse(404)
        return roles[name]

    def put(role):
        if role["name"] in roles or not role["name"].isalnum():
            raise Refuse(409)
        return roles.setdefault(role["name"], {"name": role["name"]})

    def rename(call, name):
        return found(name) if call.body["name"] == name else (found(name), put(call.body), roles.pop(name))[1]

    service.on("POST /roles", lambda call: put(call.body), body=members("name", name=TEXT), creates=True)
    service.on("GET /roles/{name}", lambda call, name: found(name))
    service.on("PUT /roles/{name}", rename, body=members("name", name=TEXT))
    service.on("DELETE /roles/{name}", lambda call, name: (204, found(name) and roles.pop(name) and None))
    gate.record(service)
    roles.clear()
    gate.check(service).assert_outcomes(passed=4)
    assert roles == {}


def test_the_file_of_a_removed_operation_fails_and_is_removed_by_recording(gate):
    gate.record(notes(), "-k", "PATCH")
    assert gate.check(notes(skip=["update"])).ret == 1
    assert gate.changes()[0].startswith("breaking: PATCH /notes/{id} no longer succeeds")
    gate.record(notes(skip=["update"]), "-k", "DELETE").stdout.fnmatch_lines(["removed *: the document has no PATCH*"])
    assert list(gate.files()) == ["notes-id.delete.baseline.yaml"]


def test_a_gate_without_a_recording_is_red(gate):
    result = gate.check(notes())
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["there is no recording in baseline; make one with --apifuzz-record"])


def test_recording_needs_a_folder(gate):
    gate.deploy(notes())
    result = gate.fuzz("--apifuzz-record")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--apifuzz-record needs a folder*"])


def test_a_marked_test_records_and_checks_with_its_own_fixtures_and_isolation(gate):
    gate.deploy(shop())
    gate.write(
        "test_api.py",
        """
import contextlib, os, pytest
from tests.baseline.shop import shop

@pytest.fixture
def apifuzz_target():
    return shop(os.environ.get("CHANGE", ""))

@pytest.fixture
def apifuzz_auth():
    return {"Authorization": "Bearer alice-token"}

@pytest.fixture
def apifuzz_isolate(apifuzz_target):
    @contextlib.contextmanager
    def rolled_back():
        yield
        apifuzz_target.items.clear()
    return rolled_back

@pytest.mark.apifuzz_baseline("recorded", spec="openapi.json", phases="reach", include="GET /items/")
def test_behaviour(): ...
""",
    )
    gate.run("--apifuzz-record").assert_outcomes(passed=1)
    gate.run().assert_outcomes(passed=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHANGE", "type")
        gate.run().stdout.fnmatch_lines(["Meant? Accept it: pytest test_api.py::test_behaviour --apifuzz-record"])


def test_the_setting_adds_the_check_to_a_plain_run(gate):
    gate.record(notes(), "-k", "DELETE")
    gate.write("pyproject.toml", '[tool.apifuzz]\nbaseline = "baseline"\nurl = "<URL>"\n')
    gate.run().assert_outcomes(passed=1)
