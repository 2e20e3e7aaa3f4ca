import json
from html.parser import HTMLParser
from pathlib import Path

import pytest

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.report.page import forest, render
from pytest_apifuzz.report.records import OperationRecord, Results
from pytest_apifuzz.report.writers import prepare_folder, write_results
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.wire.messages import Crash, Response
from pytest_apifuzz.wire.redaction import Redactor
from tests.report.examples import finding, results

EVERY_OUTPUT = "html,markdown,sarif,dot,restler,trace,har,restassured,okhttp"


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_report_json_keeps_its_format(tmp_path):
    ignored = finding(
        oracle="content-type", state="ignored", excuse="a proxy's page", response=Response(500, (), b"\xff")
    )
    write_results(results(finding(), ignored), load_settings({"out": tmp_path}))
    sample = Path(__file__).with_name("report-1.json")
    written = json.loads((tmp_path / "report.json").read_text())
    (cause,) = written.pop("causes")
    assert written["findings"][0].pop("cause") == cause["id"] != written["ignored"][0].pop("cause")
    assert [operation.pop("root") for operation in written["operations"]] == [None]
    assert written == json.loads(sample.read_text()) | {
        "code": None,
        "verdict": None,
        "access": {"operations": {}, "rules_to_paste": []},
        "changes": [],
        "baseline": {"lacks": [], "operations": {}},
    }
    assert cause == {
        "id": finding().cause,
        "oracle": "server-error",
        "title": '500 when "id" is left out',
        "severity": "high",
        "state": "new",
        "operations": ["PUT /posts/{id}"],
        "site": None,
        "replay": finding().file,
    }
    assert files_in(tmp_path / "bugs") == [Path(finding().file).name]


def test_a_run_replaces_only_the_files_of_operations_that_it_fuzzed(tmp_path):
    settings, mended, elsewhere = load_settings({"out": tmp_path}), finding(), finding("GET /users")
    write_results(results(mended, elsewhere), settings)
    (tmp_path / "bugs" / "draft.replay.yaml").write_text("steps: [")
    second = results(fuzzed=[mended.operation])
    second.operations[elsewhere.operation] = OperationRecord({"200": 1}, reached=True)
    write_results(second, settings)
    assert files_in(tmp_path / "bugs") == ["draft.replay.yaml", Path(elsewhere.file).name]


def test_known_bugs_are_never_deleted_even_from_the_output_folder(tmp_path):
    settings = load_settings({"out": tmp_path, "known": tmp_path / "bugs"})
    write_results(results(finding()), settings)
    write_results(results(fuzzed=[finding().operation]), settings)
    assert (tmp_path / finding().file).exists()


def test_a_writer_takes_back_what_it_no_longer_writes(tmp_path):
    settings, classes = load_settings({"out": tmp_path, "write": "okhttp"}), tmp_path / "java/apifuzz/okhttp"
    write_results(results(finding(group="a"), finding(group="b")), settings)
    (classes / "MyTest.java").touch()
    write_results(results(finding(group="b")), settings)
    assert files_in(classes) == ["MyTest.java", "ServerErrorPutpostsidbTest.java"]


def test_only_a_folder_of_our_own_is_hidden_from_git(tmp_path):
    prepare_folder(tmp_path / "out")
    prepare_folder(tmp_path)
    assert (tmp_path / "out" / ".gitignore").read_text() == "*\n"
    assert not (tmp_path / ".gitignore").exists()


def test_trouble_with_the_output_is_a_usage_error(tmp_path):
    (tmp_path / "report.json").mkdir()
    with pytest.raises(UsageError, match=r"cannot write .*report\.json"):
        write_results(results(), load_settings({"out": tmp_path}))
    assert files_in(tmp_path) == ["report.json"]
    with pytest.raises(UsageError, match="did you mean 'html'"):
        write_results(results(), load_settings({"out": tmp_path / "out", "write": "htm"}))


def test_a_secret_that_the_server_echoes_is_in_no_file(tmp_path):
    redactor, secret = Redactor(), "s3cr3t-t0ken-value"
    redactor.learn(secret)
    echo = Response(500, (("X-Echo", secret),), secret.encode(), crash=Crash("KeyError in view", f"KeyError: {secret}"))
    run = results(finding(summary=f"500 for {secret}", group="g", response=echo, redactor=redactor))
    write_results(run, load_settings({"out": tmp_path, "write": EVERY_OUTPUT}))
    written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) > 10
    assert not any(secret in text for text in [*written, run.to_json()])


def test_any_finding_crosses_between_processes_unchanged():
    odd = Response(500, (("X", "\xff"),), bytes(range(256)), crash=Crash("Error in view", "\ud800\n"))
    run = results(finding(summary="\0 \U0001f600", response=odd), edges=[("GET /a", "POST /a", "id")])
    assert run.to_json().isascii()
    assert Results.from_json(run.to_json()) == run


def test_merging_lists_a_finding_once_and_prefers_the_confirmed_sighting():
    merged = results(finding(reproduced=False))
    for sighting in finding(), finding(reproduced=False):
        merged.merge(results(sighting))
    assert merged.findings == [finding()]


def test_text_from_the_api_stays_text_in_the_page():
    hostile = '"><script>alert(1)</script><img src=x onerror=alert(1)>'
    label = f"GET /{hostile}"
    run = results(finding(label, summary=hostile, response=Response(500, (("X", hostile),), hostile.encode())))
    run.title, run.notes, run.leftovers, run.edges = (
        hostile,
        [hostile],
        [hostile],
        [(label, f"PUT /{hostile}", hostile)],
    )
    run.operations[f"PUT /{hostile}"] = OperationRecord(blocker=hostile, parameters={hostile: 0})
    tags, words, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *(name for name, _ in attributes)])
    parser.handle_data = words.append
    parser.feed(render(run, Path("out")))
    assert not tags & {"script", "img", "onerror", "link", "src"}
    assert sum(hostile in text for text in words) > 10


def test_the_graph_shows_each_operation_once_beneath_those_that_fill_its_path():
    teams, team = "POST /{org}/teams", "GET /{org}/{team}"
    edges = [
        (team, "POST /orgs", "org"),
        (team, teams, "team"),
        (teams, "POST /orgs", "org"),
        (teams, "GET /orgs", "org"),
    ]
    edges += [("POST /mail", teams, "to"), ("PUT /{a}", "PUT /{b}", "a"), ("PUT /{b}", "PUT /{a}", "b")]

    def shape(branches):
        return {branch.operation: shape(branch.children) for branch in branches}

    trees = shape(forest(edges))
    assert trees.pop("POST /orgs") == {teams: {team: {}}}
    assert trees.pop("POST /mail") == {}
    assert trees in ({"PUT /{a}": {"PUT /{b}": {}}}, {"PUT /{b}": {"PUT /{a}": {}}})
