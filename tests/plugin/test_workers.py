"""Several processes, and what may never leave any of them."""

import json
import os
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import pytest

from pytest_apifuzz.engine.run import Run
from pytest_apifuzz.plugin.configuration import Source
from pytest_apifuzz.plugin.merging import ResultsUpdate
from pytest_apifuzz.report.records import Results
from tests.plugin.notes import DOCUMENT

ROOT = Path(__file__).parents[2]
SECRET = "s3cr3t-Zq8Lw0planted"


def run_pytest(folder, *arguments):
    plugins = ["-p", "xdist.plugin", "-p", "pytest_apifuzz.plugin"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", *plugins, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


def test_marked_tests_on_two_workers_give_one_report(project):
    project.service.buggy, project.service.token = True, SECRET
    marker = f"spec='openapi.json', url='<URL>', header='Authorization: Bearer {SECRET}', write='trace', out='results'"
    project.write("test_api.py", f"import pytest\n@pytest.mark.apifuzz({marker})\ndef test_notes(): ...")
    done = run_pytest(project.path, "-n2", "--apifuzz-phases=reach,sweep", "--apifuzz-min-reached=100")
    assert "1 failed, 3 passed, 1 skipped" in done.stdout
    assert "4 of 5 operations succeeded" in done.stdout
    report = project.report("results")
    assert [finding["operation"] for finding in report["findings"]] == ["POST /notes"]
    trace = (project.path / "results/trace_data.ndjson").read_text()
    assert report["requests"] == len(project.service.seen) == len(trace.splitlines()) / 2
    assert SECRET not in done.stdout + trace


SPY = """
import json
from pytest_apifuzz.engine.run import Run
init, test = Run.__init__, Run.test

def spying_init(run, api, settings, *arguments, deadline, **more):
    run.facts = {"seed": settings.seed, "deadline": deadline}
    init(run, api, settings, *arguments, **more)

def spying_test(run, operation, env):
    with open("facts.ndjson", "a") as file:
        print(json.dumps(run.facts | {"rate": env.runner.settings.rate_limit}), file=file)
    return test(run, operation, env)

Run.__init__, Run.test = spying_init, spying_test
"""


def test_workers_share_the_seed_the_deadline_and_the_rate_and_destroy_nothing_in_bulk(project):
    paths = DOCUMENT["paths"] | {"/notes": {"delete": {"responses": {"204": {}}}}}
    project.write("openapi.json", json.dumps(DOCUMENT | {"paths": paths}))
    assert project.collected("--apifuzz-spec=openapi.json")[-1] == "apifuzz::DELETE /notes"
    project.write("conftest.py", SPY)
    options = ["spec=openapi.json", f"url={project.url}", "time=600", "rate-limit=1000", "phases=reach", "disposable"]
    done = run_pytest(project.path, "-n2", "-rs", "apifuzz", *(f"--apifuzz-{option}" for option in options))
    facts = [json.loads(line) for line in (project.path / "facts.ndjson").read_text().splitlines()]
    assert {(fact["seed"], fact["rate"]) for fact in facts} == {(project.report()["seed"], 500)}
    assert [fact["deadline"] for fact in facts] == pytest.approx([facts[0]["deadline"]] * 5, abs=1)
    assert f"apifuzz: seed {facts[0]['seed']}" in done.stdout
    assert "destroys in bulk" in done.stdout
    assert ("DELETE", "/notes", b"") not in project.service.seen


def test_a_report_carries_none_of_a_markers_secrets():
    packed = ResultsUpdate(Results()).pack(Source("test_a.py::test_a", ".", {"header": SECRET, "out": Path("results")}))
    assert json.loads(packed)["source"]["keywords"] == {"out": "results"}


def test_the_traceback_of_a_broken_extension_shows_no_secret(project):
    hook = "def pytest_apifuzz_extend(extensions): extensions.adjusters.append(broken)"
    broken = "def broken(request, token=os.environ['TOKEN']): raise KeyError(token)"
    project.write("conftest.py", f"import os\n{broken}\n{hook}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKEN", SECRET)
        result = project.fuzz("--apifuzz-header=Authorization: Bearer ${TOKEN}", "-k", "ping", "--showlocals")
    result.stdout.fnmatch_lines(["*KeyError: '[[]redacted]'"])
    assert SECRET not in str(result.stdout)


@pytest.mark.parametrize("source", ["option", "fixture", "command"])
def test_a_planted_secret_is_in_no_output(project, source):
    """The service repeats the credentials in its errors."""
    project.service.buggy, project.service.token = True, SECRET
    given = {"fixture": [], "option": [f"--apifuzz-header=Authorization: Bearer {SECRET}"]}
    given["command"] = [f"--apifuzz-auth-command=echo 'Authorization: Bearer {SECRET}'"]
    if source == "fixture":
        fixture = f"@pytest.fixture\ndef apifuzz_auth(): return {{'Authorization': 'Bearer {SECRET}'}}"
        project.write("conftest.py", f"import pytest\n{fixture}")
    loud = [*given[source], "-vv", "--showlocals", "--apifuzz-log-level=debug", "--apifuzz-out=out"]
    writers = ["--apifuzz-write=restler,trace,har,html,dot,restassured,okhttp", "--apifuzz-write-passing"]
    fuzzed = project.fuzz(*loud, *writers, "--junitxml=out/fuzz.xml", "--apifuzz-phases=fuzz,sequences")
    fuzzed.assert_outcomes(passed=3, failed=1, skipped=1)
    replayed = project.run(*loud, "--apifuzz-replay=out/bugs", "--junitxml=out/replay.xml")
    replayed.assert_outcomes(failed=1)

    files = [path for folder in ("out", ".pytest_cache") for path in (project.path / folder).rglob("*.*")]
    assert {path.suffix for path in files} >= {".yaml", ".json", ".txt", ".ndjson", ".har", ".html", ".java", ".log"}
    outputs = {path: path.read_text(errors="replace") for path in files if path.is_file()}
    outputs["terminal"] = "\n".join(fuzzed.outlines + fuzzed.errlines + replayed.outlines + replayed.errlines)
    assert "[redacted]" in outputs["terminal"]
    spellings = SECRET, b64encode(SECRET.encode()).decode()
    assert not [name for name, text in outputs.items() if any(spelling in text for spelling in spellings)]


def test_a_bad_marker_is_a_usage_error_on_workers_too(project):
    project.write("test_api.py", "import pytest\n@pytest.mark.apifuzz(spek='openapi.json')\ndef test_notes(): ...")
    done = run_pytest(project.path, "-n1")
    assert (done.returncode, "spek" in done.stdout) == (pytest.ExitCode.USAGE_ERROR, True)


def test_a_configured_value_that_is_a_secret_is_sent_but_not_shown(project):
    parameters = [{"name": name, "in": "query", "required": True, "schema": {}} for name in ("api_key", "tenant_id")]
    paths = {"/health": {"get": {"parameters": parameters, "responses": {"204": {}}}}}
    project.write("openapi.json", json.dumps(DOCUMENT | {"paths": paths}))
    project.write("pyproject.toml", f"[tool.apifuzz]\npinned = {{api_key = '{SECRET}', tenant_id = 'acme-corp'}}")
    fuzzed = project.fuzz("--apifuzz-write=trace")
    replayed = project.run("--apifuzz-replay=.apifuzz/bugs")
    replayed.stdout.fnmatch_lines(["the bug is still there (undocumented-status*"])
    assert project.service.environs[-1]["QUERY_STRING"] == f"api_key={SECRET}&tenant_id=acme-corp"
    written = "".join(path.read_text() for path in (project.path / ".apifuzz").rglob("*.*") if path.is_file())
    assert "tenant_id=acme-corp" in str(fuzzed.stdout)
    assert SECRET not in f"{fuzzed.stdout}{replayed.stdout}{written}"


def test_a_token_in_the_documents_url_is_not_shown(project):
    project.service.buggy = True
    result = project.quickly(f"--apifuzz-spec={project.url}/openapi.json?token={SECRET}", "-k", "createNote")
    result.stdout.fnmatch_lines(["  Replay: *openapi.json?token=[[]redacted]*"])
    assert SECRET not in str(result.stdout)


def test_a_worker_with_the_only_item_has_the_server_to_itself(project, monkeypatch):
    shares, init = [], Run.__init__
    monkeypatch.setattr(
        Run, "__init__", lambda *given, **more: shares.append(more["processes"]) or init(*given, **more)
    )
    worker = "def pytest_configure(config): config.workerinput = {'workerid': 'gw0', 'workercount': 4}"
    project.write("conftest.py", f"import pytest\n{worker}\n@pytest.fixture\ndef apifuzz_target(): return '<URL>'")
    for spec in "/openapi.json", "openapi.json":
        project.run(f"--apifuzz-spec={spec}", "--apifuzz-phases=reach")
    assert shares == [1, 4]


CONTROLLER = """
from pytest_apifuzz.plugin.configuration import Source
from pytest_apifuzz.plugin.merging import ResultsUpdate
from pytest_apifuzz.report.records import Results

def pytest_runtestloop(session):
    notice = ResultsUpdate(Results(seed=5), is_notice=True).pack(Source())
    session.config.pluginmanager.get_plugin("apifuzz-session").receive("gw0", notice)
    raise {error}
"""


@pytest.mark.parametrize(("error", "seed"), [("KeyboardInterrupt", 5), ("session.Interrupted", 4)])
def test_only_ctrl_c_replaces_the_last_report_before_a_worker_has_delivered(project, error, seed):
    project.write(".apifuzz/report.json", '{"seed": 4}')
    project.write("conftest.py", CONTROLLER.format(error=error))
    project.fuzz()
    assert project.report()["seed"] == seed
