"""Settings, from the command line and from files."""

import json

import pytest

from tests.plugin.notes import DOCUMENT


@pytest.mark.parametrize(
    ("option", "table", "message"),
    [
        ("--apifuzz-cases=many", "", "cases: Input should be a valid integer*"),
        ("--apifuzz-spec=missing.json", "", "cannot read *missing.json*"),
        ("--apifuzz-url=http://127.0.0.1/?key=1", "", "can have no [?] or #"),
        ("--apifuzz-timeout=inf", "", "timeout: Input should be a finite number"),
        ("-q", "ignore.oracle = 'server-error'", "ignore: reason: Field required"),
        ("--apifuzz-exclude=.", "", "no operation to test*"),
        ("--apifuzz-disable=content-typ", "", "unknown oracle 'content-typ'; did you mean 'content-type'?"),
        ("--apifuzz-strategy=mass-asignment", "", "did you mean 'mass-assignment'?"),
        ("--apifuzz-sorter=dinamic", "", "did you mean 'dynamic'?"),
        ("--apifuzz-write=htlm", "", "did you mean 'html'?"),
        ("--apifuzz-replay=nowhere", "", "nowhere*"),
        ("-q", "exlude = 'a'", "unknown key 'exlude'; did you mean 'exclude'?"),
        ("-q", "header = 'Authorization: ${NO_SUCH_VARIABLE}'", "NO_SUCH_VARIABLE*is not set"),
        ("-q", "operations.'POST /note'.cases = 1", "did you mean 'POST /notes'?"),
        ("-q", "ignore = [{oracle = 'server-eror', reason = 'r'}]", "did you mean 'server-error'?"),
    ],
)
def test_a_bad_setting_is_a_short_usage_error(project, option, table, message):
    project.write("pyproject.toml", f"[tool.apifuzz]\n{table}")
    result = project.fuzz(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: apifuzz: *{message}"])
    assert len(result.errlines) < 5
    assert not project.service.seen


def test_a_file_that_names_another_host_needs_a_url(project):
    project.write("openapi.json", json.dumps(DOCUMENT | {"servers": [{"url": "https://api.example.invalid"}]}))
    result = project.run("--apifuzz-spec=openapi.json")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*Pass --apifuzz-url*"])
    assert not (project.path / ".apifuzz/report.json").exists()


def test_a_spec_in_the_settings_fuzzes_only_on_request(project):
    project.write("pyproject.toml", '[tool.apifuzz]\nspec = "openapi.json"')
    assert not project.collected()
    assert len(project.collected("--apifuzz")) == 5
    project.run("--apifuzz-cases=5").stdout.fnmatch_lines(["apifuzz: nothing is fuzzed without --apifuzz*"])


def test_the_command_line_wins_over_a_named_file_which_wins_over_the_project(project, monkeypatch):
    project.service.token = "from-the-environment"
    monkeypatch.setenv("TOKEN", "from-the-environment")
    project.write("pyproject.toml", "[tool.apifuzz]\nheader = 'Authorization: Bearer ${TOKEN}'\nout = 'a'\nseed = 5")
    project.write("ci/nightly.toml", "spec = '../openapi.json'\nurl = '<URL>'\nout = 'b'\nseed = 6")
    project.quickly("--apifuzz-config=ci/nightly.toml", "-k", "ping").assert_outcomes(passed=1)
    assert project.report("ci/b")["seed"] == 1


def test_resttestgens_settings(project, capfd):
    project.service.token = "from-the-command"
    credentials = {"name": "Authorization", "value": "Bearer from-the-command", "in": "header", "duration": 600}
    project.write("token.json", json.dumps(credentials))
    settings = {
        "logVerbosity": "DEBUG",
        "testingSessionName": "monday",
        "outputPath": "output/",
        "specificationFileName": "openapi.json",
        "authCommand": "cat token.json",
        "strategyName": "NominalAndErrorStrategy",
        "qualifiableNames": ["id"],
        "odgFileName": "notes.dot",
    }
    project.write("rtg_config.json", json.dumps(settings))
    assert not project.collected()
    result = project.quickly("--apifuzz-config=rtg_config.json", f"--apifuzz-url={project.url}")
    result.assert_outcomes(passed=4, skipped=1)
    assert "/health -> 200" in capfd.readouterr().out
    assert project.report("output/monday")["requests"]
    assert "digraph" in (project.path / "output/monday/notes.dot").read_text()


@pytest.mark.parametrize("option", ["--apifuzz-config=ci/login.toml", "--apifuzz-auth-command=cat ci/header"])
def test_the_auth_command_runs_where_it_was_given_whatever_a_fixture_does(project, option):
    project.service.token = "from-the-command"
    project.write("ci/header", "Authorization: Bearer from-the-command")
    project.write("ci/login.toml", "auth-command = 'cat header'")
    fixture = "@pytest.fixture(autouse=True)\ndef elsewhere(monkeypatch, tmp_path): monkeypatch.chdir(tmp_path)"
    project.write("conftest.py", f"import pytest\n{fixture}")
    project.fuzz(option, "-k", "ping").assert_outcomes(passed=1)


def test_a_value_whose_name_is_nowhere_in_the_document_is_pointed_out(project):
    table = "pinned = {nte_id = 1}\nvalues = {text = 'a'}\noperations.'GET /health'.values = {text = 'b'}"
    project.write("pyproject.toml", f"[tool.apifuzz]\n{table}")
    warnings = [line for line in project.run("--apifuzz-spec=openapi.json", "--co").outlines if "matches no" in line]
    assert warnings == [
        "apifuzz: 'nte_id' in `pinned` matches no parameter or field of the document; did you mean 'noteId'?",
        "apifuzz: 'text' in `values` matches no parameter or field of GET /health",
    ]


@pytest.mark.parametrize("option", ["replay", "known", "out", "ca-bundle"])
def test_an_empty_path_does_not_stand_for_the_working_folder(project, option):
    result = project.fuzz(f"--apifuzz-{option}=")
    assert (result.ret, project.service.seen) == (pytest.ExitCode.USAGE_ERROR, [])
    result.stderr.fnmatch_lines([f"*bad setting: {option}: the path is empty*"])
