"""`@pytest.mark.apifuzz` in a test file."""

import pytest

from tests.plugin.notes import LABELS

TARGET = """
import pytest
from tests.plugin.notes import Notes

@pytest.fixture(scope="module")
def apifuzz_target():
    return Notes(buggy=True)
"""


def test_items_have_the_functions_markers_fixtures_and_body(project):
    project.write(
        "tests/test_api.py",
        TARGET
        + """
@pytest.mark.filterwarnings("error")
@pytest.mark.apifuzz(spec="../openapi.json", exclude="/vault")
def test_notes(request, tmp_path):
    assert request.node.get_closest_marker("filterwarnings") and tmp_path.is_dir()
    print("body of", request.node.name)
""",
    )
    assert project.collected() == [f"tests/test_api.py::test_notes::{label}" for label in LABELS[:4]]
    result = project.quickly()
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["apifuzz: seed 1", "body of GET /health"])
    assert len(project.report()["findings"]) == 1
    project.quickly("tests/test_api.py::test_notes::GET /health").assert_outcomes(passed=1)


def test_the_printed_command_replays_with_the_tests_own_fixtures(project):
    project.write("test_api.py", TARGET + "@pytest.mark.apifuzz(spec='openapi.json')\ndef test_notes(): ...")
    [line] = [line for line in project.quickly().outlines if line.startswith("  Replay:")][:1]
    project.run(*line.split()[2:]).assert_outcomes(failed=1)


def test_methods_and_parameters(project):
    project.write(
        "test_api.py",
        """
import pytest

class TestNotes:
    @pytest.fixture
    def apifuzz_target(self): return "<URL>"

    @pytest.mark.parametrize("role", ["a", "b"])
    @pytest.mark.apifuzz(spec="openapi.json", include="/health")
    def test_notes(self, role):
        assert isinstance(self, TestNotes)
""",
    )
    result = project.quickly()
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["PASSED test_api.py::TestNotes::test_notes::GET /health[[]b]"])


def test_each_document_has_its_own_results(project):
    project.write(
        "test_api.py",
        TARGET
        + """
@pytest.mark.apifuzz(spec="openapi.json")
def test_old(): ...

@pytest.mark.apifuzz(spec="openapi.json", url="<URL>")
def test_new(): ...
""",
    )
    result = project.quickly()
    result.assert_outcomes(passed=7, failed=1, skipped=2)
    result.stdout.fnmatch_lines(["*: apifuzz accept --known=* .apifuzz/test_old/bugs"])
    assert [len(project.report(f".apifuzz/{name}")["findings"]) for name in ("test_old", "test_new")] == [1, 0]


def test_a_document_that_the_fixture_serves_runs_as_subtests(project):
    project.write("test_api.py", TARGET + "@pytest.mark.apifuzz(spec='/openapi.json')\ndef test_notes(): ...")
    assert project.collected() == ["test_api.py::test_notes::/openapi.json"]
    result = project.quickly("-v")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    subtests = ["*SUBPASSED?GET /health?*", "*SUBFAILED?POST /notes?*"] if pytest.version_tuple >= (9,) else []
    result.stdout.fnmatch_lines([*subtests, "*server-error in POST /notes*", "4 of 5 operations reached*"])


@pytest.mark.parametrize(
    ("include", "outcome", "shown"),
    [
        (".", "failed", "*server-error in POST /notes*"),
        ("health|vault", "passed", "1 of 2 operations reached*"),
        ("vault", "skipped", "*GET /vault never succeeded*"),
    ],
)
def test_without_subtests_such_a_document_is_one_test(project, monkeypatch, include, outcome, shown):
    monkeypatch.setattr("pytest_apifuzz.plugin.documents.HAS_SUBTESTS", False)
    project.write("test_api.py", TARGET + "@pytest.mark.apifuzz(spec='/openapi.json')\ndef test_notes(): ...")
    result = project.quickly(f"--apifuzz-include={include}")
    result.assert_outcomes(**{outcome: 1})
    result.stdout.fnmatch_lines([shown])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "*no document*"),
        ("spec='missing.yaml'", "*cannot read*missing.yaml*"),
        ("spec='/openapi.json'", "*no such file, and no target*"),
        ("spec='openapi.json', case=3", "*unknown key 'case'; did you mean 'cases'?"),
        ("spec='openapi.json', disable='server-eror'", "*did you mean 'server-error'?"),
        ("spec='openapi.json', app=lambda environ, start_response: []", "*from the apifuzz_target fixture"),
        ("'openapi.json'", "*keywords only*"),
    ],
)
def test_a_bad_marker_is_a_usage_error(project, arguments, message):
    project.write("test_api.py", f"import pytest\n@pytest.mark.apifuzz({arguments})\ndef test_notes(): ...")
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    pytest.LineMatcher(result.outlines + result.errlines).fnmatch_lines([message])
    result.stdout.no_fnmatch_line("*pytest_apifuzz/*")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class Test(unittest.TestCase):\n @fuzz\n def test_it(self): ...", "*not in a unittest.TestCase*"),
        ("@pytest.mark.parametrize('n', [pytest.param(1, marks=fuzz), 2])\ndef test_it(n): ...", "*one pytest.param"),
        ("pytestmark = pytest.mark.apifuzz(read_only=True)\n@fuzz\ndef test_it(): ...", "*one apifuzz marker*"),
    ],
)
def test_a_marker_that_would_have_no_effect_is_a_usage_error(project, source, message):
    marker = "fuzz = pytest.mark.apifuzz(spec='openapi.json', url='<URL>')"
    project.write("test_api.py", f"import pytest, unittest\n{marker}\n{source}")
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines([message])
    assert not project.service.seen


ASYNC_SUITE = """
import asyncio, pytest, pytest_asyncio

@{fixture}
async def apifuzz_target():
    home = asyncio.get_running_loop()

    async def app(scope, receive, send):
        if scope["type"] == "http":
            assert asyncio.get_running_loop() is home
            await send({{"type": "http.response.start", "status": 200, "headers": []}})
            await send({{"type": "http.response.body", "body": b""}})

    yield app
"""


@pytest.mark.parametrize(
    ("plugin", "fixture", "mode"),
    [("asyncio", "pytest_asyncio.fixture", "strict"), ("anyio", "pytest.fixture", "auto")],
)
def test_requests_run_on_the_loop_of_async_fixtures(project, plugin, fixture, mode):
    project.write("conftest.py", ASYNC_SUITE.format(fixture=fixture))
    project.write(
        "test_api.py",
        f"import pytest\n@pytest.mark.{plugin}\n@pytest.mark.apifuzz(spec='openapi.json')\nasync def test_notes(): ...",
    )
    other = {"asyncio": "anyio", "anyio": "asyncio"}[plugin]
    options = ["--apifuzz-spec=openapi.json", "--apifuzz-include=/health|/vault", "--apifuzz-phases=reach"]
    options += ["-oasyncio_default_fixture_loop_scope=function"] * (plugin == "asyncio")
    result = project.pytester.runpytest_inprocess(f"-pno:{other}", f"-o{plugin}_mode={mode}", "-knot trio", *options)
    assert (result.ret, result.parseoutcomes()["passed"]) == (0, 4)
