"""A whole run: its exit code, its fixtures, its clean-up and what it keeps when cut short."""

import json
import re
import time

import pytest

from pytest_apifuzz.engine.run import Run
from pytest_apifuzz.errors import RunStopped
from tests.plugin.notes import DOCUMENT

SERVER_FIXTURE = """
import pytest
from tests.plugin.notes import Notes
from tests.servers import serve

@pytest.fixture(scope="{scope}")
def apifuzz_target():
    service = Notes(buggy=True)
    with serve(service) as url:
        yield url
    with open("left.txt", "a") as file:
        print(len(service.notes), file=file)
"""


def spy_on_items(monkeypatch, spy):
    test = Run.test
    monkeypatch.setattr(Run, "test", lambda run, operation, env: spy(operation, env) or test(run, operation, env))


def test_a_clean_run_exits_zero_and_leaves_nothing(project):
    assert project.fuzz().ret == pytest.ExitCode.OK
    report = project.report()
    assert report["requests"] == len(project.service.seen)
    assert [entry["reached"] for entry in report["operations"]] == [True, True, True, True, False]
    assert (project.path / ".apifuzz/.gitignore").read_text() == "*\n"
    assert not project.service.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-k", "vault"], "no operation succeeded*"),
        (["--apifuzz-min-reached=81"], "4 of 5 operations succeeded (80%); min-reached is 81%"),
        (["--apifuzz-min-reached=80"], None),
    ],
)
def test_a_run_that_tested_too_little_fails(project, options, message):
    result = project.fuzz(*options)
    assert result.ret == bool(message)
    result.stdout.fnmatch_lines([f"FAILED: {message}"] if message else [])


def test_a_run_whose_credentials_are_refused_fails(project):
    paths = DOCUMENT["paths"] | {"/openapi.json": {"get": {"security": [], "responses": {"200": {}}}}}
    project.write("openapi.json", json.dumps(DOCUMENT | {"paths": paths, "security": [{"token": []}]}))
    project.service.token = "the-right-one"
    result = project.fuzz("--apifuzz-header=Authorization: Bearer a-wrong-one")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*credentials*"])


def test_fixtures_give_credentials_values_and_isolation(project):
    project.service.token = "open-sesame-123"
    project.service.notes["4711"] = {"id": 4711, "text": "known"}
    project.write(
        "conftest.py",
        """
import contextlib, pytest

@pytest.fixture(scope="session")
def apifuzz_auth(apifuzz_target):
    assert apifuzz_target == "<URL>"
    return lambda: {"Authorization": "Bearer open-sesame-123"}

@pytest.fixture
def apifuzz_values():
    return {"path.noteId": 4711}

@pytest.fixture
def apifuzz_isolate():
    @contextlib.asynccontextmanager
    async def transaction():
        print("begin")
        yield
        print("roll back")
    return transaction
""",
    )
    result = project.fuzz("--apifuzz-read-only", "-k", "readNote", "-s")
    result.assert_outcomes(passed=1)
    assert ("GET", "/notes/4711", b"") in project.service.seen
    assert str(result.stdout).count("begin\n") == str(result.stdout).count("roll back\n") > 1


@pytest.mark.parametrize(
    ("fixture", "lasting"),
    [
        ("", True),
        ("@pytest.fixture(scope='session', autouse=True)\ndef start_server(): pass", True),
        ("@pytest.fixture(autouse=True)\ndef _empty_the_database(): pass", False),
        ("@pytest.fixture(scope='session')\ndef apifuzz_isolate(): return contextlib.nullcontext", False),
    ],
)
def test_data_lasts_only_if_no_fixture_could_reset_it(project, monkeypatch, fixture, lasting):
    seen = []
    spy_on_items(monkeypatch, lambda operation, env: seen.append(env.lasting))
    project.write("conftest.py", f"import contextlib, pytest\n{fixture}")
    project.fuzz("-k", "ping")
    assert seen == [lasting]


@pytest.mark.parametrize(("scope", "options"), [("session", []), ("session", ["-x"]), ("function", [])])
def test_clean_up_comes_before_the_server_goes(project, scope, options):
    project.write("conftest.py", SERVER_FIXTURE.format(scope=scope))
    result = project.quickly("--apifuzz-spec=openapi.json", *options)
    assert result.parseoutcomes()["failed"] == 1
    assert set((project.path / "left.txt").read_text().split()) == {"0"}


@pytest.mark.parametrize(
    ("error", "status"),
    [(KeyboardInterrupt(), pytest.ExitCode.INTERRUPTED), (RunStopped("the server is gone"), 1)],
)
def test_a_run_that_is_cut_short_cleans_up_and_keeps_its_results(project, monkeypatch, error, status):
    def stop(operation, env):
        if operation.label == "GET /notes/{noteId}":
            assert len(project.bugs()) == 1
            raise error

    spy_on_items(monkeypatch, stop)
    project.write("conftest.py", SERVER_FIXTURE.format(scope="session"))
    result = project.quickly("--apifuzz-spec=openapi.json")
    assert result.ret == status
    result.stdout.no_fnmatch_line("*::GET /vault*")
    assert [finding["oracle"] for finding in project.report()["findings"]] == ["server-error"]
    assert (project.path / "left.txt").read_text() == "0\n"


def test_the_time_budget_counts_from_the_start_of_the_session(project, monkeypatch):
    deadlines = []
    init = Run.__init__

    def without_deadline(run, *arguments, deadline, **more):
        deadlines.append(deadline)
        init(run, *arguments, **more)

    monkeypatch.setattr(Run, "__init__", without_deadline)
    project.write("test_slow.py", "import time\nopen('collected', 'w').write(str(time.monotonic()))")
    before = time.monotonic()
    project.fuzz("--apifuzz-time=1000", "-k", "ping")
    assert before + 990 < deadlines[0] < float((project.path / "collected").read_text()) + 999


def test_the_gate_sends_the_same_cases_on_any_seed(project):
    project.service.buggy = True
    sent = []
    for seed in 1, 2:
        project.service.__init__(buggy=True)
        project.fuzz(f"--apifuzz-seed={seed}")
        # Unique values are new in each run.
        sent.append([(*line, re.sub(rb"[a-z]{12}", b"unique", body)) for *line, body in project.service.seen])
    assert len(sent[0]) > 30
    assert sent[0] == sent[1]


def test_an_apps_output_is_short_and_free_of_secrets(project):
    project.write(
        "myapp.py",
        """
from tests.plugin.notes import Notes
notes = Notes()

def app(environ, start_response):
    print("called by", environ.get("HTTP_AUTHORIZATION"))
    return notes(environ, start_response)
""",
    )
    options = (
        "--apifuzz-spec=openapi.json",
        "--apifuzz-app=myapp:app",
        "--apifuzz-header=Authorization: Bearer x1y2z3w4",
    )
    project.quickly(*options, "-k", "ping").stdout.fnmatch_lines(["called by *[[]redacted]"])
    project.quickly(*options, "-k", "createNote").stdout.fnmatch_lines(["(* lines left out*"])


def test_a_finding_fails_the_run_even_if_its_own_test_is_skipped(project):
    answer = project.service.answer

    def crashing_reads(method, *request):
        status, body = answer(method, *request)
        return (500, {}) if method == "GET" and body.get("stars") == 5 else (status, body)

    project.service.answer = crashing_reads
    project.write("conftest.py", "import pytest\ndef pytest_runtest_setup(item): 'GET' in item.name and pytest.skip()")
    result = project.fuzz("-k", "createNote or readNote", "--apifuzz-phases=sweep,sequences")
    result.assert_outcomes(passed=1, skipped=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["FAILED: the test of GET /notes/{noteId} did not run*"])


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ([], None),
        (["-v"], "  apifuzz: reached 1 of 1"),
        (["-v", "--apifuzz-log-level=warning"], None),
        (["--apifuzz-log-level=debug"], "/health -> 200"),
    ],
)
def test_progress_gets_past_the_capture(project, capfd, options, shown):
    result = project.fuzz("-k", "ping", *options)
    result.stdout.no_fnmatch_line("  apifuzz: *")
    terminal = capfd.readouterr().out
    assert shown in terminal if shown else "  apifuzz: " not in terminal


RERUN = """
def pytest_collection_modifyitems(items):
    items[:] = [item for item in items for _ in range(2)]
"""


def test_an_item_that_is_run_again_fails_again(project):
    project.service.buggy = True
    project.write("conftest.py", RERUN)
    project.fuzz("-k", "createNote").assert_outcomes(failed=2)


PARAMETRIZED = """
import pytest
from tests.plugin.notes import Notes
from tests.servers import serve

@pytest.fixture(scope="{scope}", params=["old", "new", "locked"])
def apifuzz_target(request):
    service = Notes(buggy=True, token=request.param == "locked" and "unknown")
    with serve(service) as url:
        yield url
    assert not service.notes
"""


@pytest.mark.parametrize("scope", ["session", "function"])
def test_each_parameter_of_a_fixture_is_judged_and_cleaned_up_by_itself(project, scope):
    project.write("conftest.py", PARAMETRIZED.format(scope=scope))
    result = project.quickly("--apifuzz-spec=openapi.json", "-k", "createNote or ping")
    result.assert_outcomes(passed=2, failed=2, skipped=2)
    assert len(project.report()["findings"]) == 1


def test_a_server_that_replaces_the_suites_app_is_cleaned_up_and_not_rolled_back(project):
    fixtures = {"target": "lambda environ, start_response: []", "isolate": "contextlib.nullcontext"}
    lines = [f"@pytest.fixture\ndef apifuzz_{name}(): return {value}" for name, value in fixtures.items()]
    project.write("conftest.py", "\n".join(["import contextlib, pytest", *lines]))
    project.fuzz("-k", "createNote").assert_outcomes(passed=1)
    assert not project.service.notes


def test_known_values_may_be_python_objects(project):
    key = "00000000-0000-0000-0000-000000000007"
    project.service.notes[key] = {"text": "known"}
    fixture = "@pytest.fixture\ndef apifuzz_values(): return {'noteId': uuid.UUID(int=7), 'text': datetime.date.min}"
    project.write("conftest.py", f"import datetime, pytest, uuid\n{fixture}")
    project.fuzz("-k", "readNote or createNote", "--apifuzz-phases=reach").assert_outcomes(passed=2)
    assert ("GET", f"/notes/{key}", b"") in project.service.seen
    assert ("POST", "/notes", b'{"text":"0001-01-01"}') in project.service.seen


@pytest.mark.parametrize(
    ("fixture", "message"),
    [
        ("def apifuzz_auth(): return lambda: {}['token']", "KeyError: 'token'"),
        ("def apifuzz_isolate(): return lambda: (yield)", "*not a generator; is @contextmanager missing?"),
        ("def apifuzz_values(): return {'user': object()}", "apifuzz_values: 'user' is of type object*no form in JSON"),
    ],
)
def test_a_broken_fixture_ends_the_run_with_one_message(project, fixture, message):
    project.write("conftest.py", f"import pytest\n@pytest.fixture\n{fixture}")
    result = project.fuzz()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([message])
    result.stdout.no_fnmatch_line("*pytest_apifuzz/*")
