"""The items that options add behave as any test does."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.plugin.notes import DOCUMENT, LABELS

SPEC = "--apifuzz-spec=openapi.json"


def test_one_item_per_operation(project):
    assert project.collected(SPEC) == [f"apifuzz::{label}" for label in LABELS]
    assert not project.service.seen
    assert not (project.path / ".apifuzz").exists()


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (["-k", "readNote"], ["GET /notes/{noteId}"]),
        (["-k", "staff"], ["GET /vault"]),
        (["-m", "staff_only"], ["GET /vault"]),
        (["-m", "apifuzz and not notes"], ["GET /health", "GET /vault"]),
        (["--apifuzz-include=^POST", "--apifuzz-include=^/health$"], ["GET /health", "POST /notes"]),
        (["--apifuzz-exclude=notes"], ["GET /health", "GET /vault"]),
        (["--apifuzz-read-only"], ["GET /health", "GET /notes/{noteId}", "GET /vault"]),
        (["apifuzz::GET /vault", "apifuzz::POST /notes"], ["GET /vault", "POST /notes"]),
    ],
)
def test_selection(project, selection, expected):
    assert project.collected(SPEC, "--strict-markers", *selection) == [f"apifuzz::{label}" for label in expected]


def test_a_node_id_runs_alone_and_keeps_its_conftest(project):
    project.write("tests/test_other.py", "raise RuntimeError('must not even be imported')")
    project.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef apifuzz_target(): return '<URL>'")
    project.quickly(SPEC, "tests/apifuzz::GET /health").assert_outcomes(passed=1)
    assert project.quickly(SPEC, "tests/apifuzz::GET /nothing").ret == pytest.ExitCode.USAGE_ERROR


def test_an_error_while_collecting_is_reported_in_a_form_that_crosses_processes(project):
    project.write("conftest.py", "def pytest_generate_tests(): raise KeyError('oops')")
    recorder = project.pytester.inline_run("-pno:asyncio", SPEC)
    [report] = recorder.getfailedcollections()
    config = recorder.getcall("pytest_sessionstart").session.config
    assert "oops" in json.dumps(config.hook.pytest_report_to_serializable(config=config, report=report))


def test_outcomes(project):
    project.service.buggy = True
    result = project.fuzz("--junitxml=junit.xml")
    result.assert_outcomes(passed=3, failed=1, skipped=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(
        [
            "apifuzz: seed 1",
            "*_ POST /notes _*",
            "server-error in POST /notes: 500*",
            "*curl*",
            f"*Replay:*pytest -m apifuzz_replay *spec=openapi.json *url={project.url} *replay=.apifuzz/bugs/*",
            "4 of 5 operations reached*seed 1",
            "SKIPPED*apifuzz::GET /vault*403*staff only*",
        ]
    )
    result.stdout.no_fnmatch_line("*pytest_apifuzz/*")
    [finding] = project.report()["findings"]
    assert project.bugs() == [project.path / ".apifuzz" / finding["replay"]]
    cases = ElementTree.parse(project.path / "junit.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in cases] == ["POST /notes"]


def test_an_exclusion_that_holds_nothing_back_is_pointed_out_before_and_after(project):
    result = project.fuzz("-k", "ping", "--apifuzz-exclude=delete /notes", "--apifuzz-exclude=^/vault")
    warning = "exclude 'delete /notes' matches no path*"
    result.stdout.fnmatch_lines([f"apifuzz: {warning}", "collected*", warning])
    result.stdout.no_fnmatch_line("*exclude '^/vault'*")


def test_last_failed(project):
    project.write("tests/test_other.py", "def test_passes(): pass\ndef test_fails(): assert False")
    project.service.buggy = True
    project.fuzz()
    project.fuzz("--lf").assert_outcomes(failed=2)


def test_an_excluded_operation_is_never_sent(project):
    project.write("pyproject.toml", '[tool.apifuzz]\nexclude = ["^DELETE"]')
    project.fuzz("--apifuzz-exclude=/vault").assert_outcomes(passed=3)
    assert not [path for method, path, _ in project.service.seen if method == "DELETE" or path == "/vault"]


@pytest.mark.parametrize(
    ("folder", "testpaths", "arguments"),
    [
        ("tests", "", []),
        ("tests", "", ["."]),
        ("checks", '".", "checks"', []),
        ("checks/api", '"checks/api"', []),
        ("other", '"tests"', ["other"]),
    ],
)
def test_items_see_the_test_folders_conftest(project, folder, testpaths, arguments):
    project.write("pyproject.toml", f"[tool.pytest.ini_options]\ntestpaths = [{testpaths}]")
    project.write(
        f"{folder}/conftest.py",
        """
import pytest

@pytest.fixture(autouse=True)
def greet(): print("autouse ran")

@pytest.fixture
def apifuzz_target(): return "<URL>"

def pytest_runtest_setup(item): print("hook ran")
""",
    )
    result = project.quickly(SPEC, "-k", "ping", *arguments)
    result.stdout.fnmatch_lines(["hook ran", "autouse ran", f"PASSED {folder}/apifuzz::GET /health"])


def test_a_document_from_a_url_gives_the_target(project):
    project.quickly(f"--apifuzz-spec={project.url}/openapi.json").assert_outcomes(passed=4, skipped=1)


def test_an_app_may_serve_its_document(project):
    project.write("myapp.py", "from tests.plugin.notes import Notes\napp = Notes(buggy=True)")
    result = project.quickly("--apifuzz-app=myapp:app", "--apifuzz-spec=/openapi.json")
    result.assert_outcomes(passed=3, failed=1, skipped=1)
    result.stdout.no_fnmatch_line("*curl*")


def test_text_from_the_document_stays_text(project):
    project.write("openapi.json", json.dumps(DOCUMENT | {"paths": {"/a\x1b[2J": DOCUMENT["paths"]["/health"]}}))
    assert project.collected(SPEC) == [r"apifuzz::GET /a\x1b[2J"]


def imported_by(project, *arguments):
    script = "import sys, pytest; pytest.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "-p", "pytest_apifuzz.plugin", *arguments]
    alone = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return set(subprocess.check_output(command, cwd=project.path, env=alone, text=True).splitlines()[-1].split())


def test_a_run_without_apifuzz_imports_next_to_nothing(project):
    project.write("pyproject.toml", '[tool.apifuzz]\nspec = "openapi.json"')
    project.write("test_plain.py", "def test_plain(): pass")
    modules = imported_by(project)
    assert "test_plain" in modules
    ours = {name.removeprefix("pytest_apifuzz") for name in modules if name.startswith("pytest_apifuzz")}
    assert ours == {"", ".plugin", ".options", ".plugin.hooks"}
    assert not modules & {"pydantic", "requests", "yaml", "hypothesis", "jsonschema_rs", "click", "referencing"}


LOADERS = """
import sys
from pytest_apifuzz import Unique

def pytest_sessionfinish():
    import hypothesis.core, pytest_apifuzz.engine.budget
    loaded = hypothesis.core, pytest_apifuzz.engine.budget, sys.modules[Unique.__module__]
    print("\\nloaders:", *(type(module.__loader__).__name__ for module in loaded))
"""


def test_pytest_does_not_spend_time_rewriting_our_asserts_or_those_of_hypothesis(project):
    project.write("conftest.py", LOADERS)
    command = [sys.executable, "-m", "pytest", "-pno:asyncio", SPEC, "--collect-only"]
    assert "loaders:" + 3 * " SourceFileLoader" in subprocess.check_output(command, cwd=project.path, text=True)


def test_a_run_without_apifuzz_has_no_finder_of_ours(project):
    project.write("conftest.py", "from pytest_apifuzz import Unique")
    project.write("test_it.py", "import sys\ndef test_it(): print('finders:', *(f.__module__ for f in sys.meta_path))")
    output = subprocess.check_output(
        [sys.executable, "-m", "pytest", "-s", "-pno:asyncio"], cwd=project.path, text=True
    )
    finders = output.partition("finders:")[2].splitlines()[0]
    assert ("_pytest.assertion" in finders, "apifuzz" in finders) == (True, False)


def test_collecting_does_not_import_the_engine(project):
    modules = imported_by(project, SPEC, "--collect-only")
    assert "pytest_apifuzz.spec.reader" in modules
    assert not modules & {"pytest_apifuzz.engine.run", "hypothesis", "requests", "openapi_core"}
