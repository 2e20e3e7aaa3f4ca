"""Checks as users write them."""

import ast
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import pytest_apifuzz
from tests.plugin.conftest import UNUSED_PLUGINS

EXAMPLE = Path(__file__).parents[2] / "conftest_examples/own_check"
CHECKS = sorted((Path(pytest_apifuzz.__file__).parent / "checks").rglob("[!_]*.py"))


def test_the_examples_finding_is_shrunk_stored_and_red_until_it_is_mended(pytester, monkeypatch):
    def run(*arguments):
        return pytester.runpytest_inprocess(*UNUSED_PLUGINS.split(), "--apifuzz-seed=1", *arguments)

    shutil.copytree(EXAMPLE, pytester.path, dirs_exist_ok=True)
    assert len((EXAMPLE / "tests/conftest.py").read_text().splitlines()) <= 25
    result = run("--apifuzz", "--apifuzz-cases=40")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["pinned-is-kept in DELETE /notes/{id}: A pinned note can be deleted*"])
    (bug,) = pytester.path.glob(".apifuzz/bugs/*")
    steps = yaml.safe_load(bug.read_text())["steps"]
    assert [step["request"].split()[0] for step in steps] == ["POST", "PATCH", "DELETE"]
    assert steps[1]["json"] == {"pinned": True}

    (pytester.path / "tests/conftest.py").unlink()  # the file holds all that its verdict needs
    run(f"--apifuzz-replay={bug}").stdout.fnmatch_lines(["the bug is still there (pinned-is-kept*"])
    monkeypatch.setenv("MENDED", "1")
    run(f"--apifuzz-replay={bug}").assert_outcomes(passed=1)
    shutil.copy(EXAMPLE / "tests/conftest.py", pytester.path / "tests")
    run("--apifuzz", "--apifuzz-cases=40").assert_outcomes(passed=4)


CHECK = """
from pytest_apifuzz import Accepted, Plan, Same

class Gone:
    name = "gone"

    def plans(self, resource):
        before, delete, after = resource.read(), resource.delete(), resource.read()
        yield Plan({steps}, bug_if=Accepted(delete) & Same(before, after))

def pytest_apifuzz_extend(extensions):
    extensions.checks[:] = [Gone()]
"""


@pytest.mark.parametrize(("options", "found"), [([], ["gone"]), (["--apifuzz-disable=gone"], [])])
def test_a_check_needs_no_word_on_which_operations_it_is_for(project, options, found):
    answer = project.service.answer
    project.service.answer = lambda method, *more: (204, None) if method == "DELETE" else answer(method, *more)
    project.write("conftest.py", CHECK.format(steps="[before, delete, after]"))
    project.fuzz("--apifuzz-phases=reach,sequences", *options)
    assert [finding["oracle"] for finding in project.report()["findings"]] == found


def test_a_relation_about_a_step_that_is_not_sent_is_a_usage_error(project):
    project.write("conftest.py", CHECK.format(steps="[before, after]"))
    result = project.fuzz("--apifuzz-phases=reach,sequences")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(["*'gone' has a plan whose `bug_if` names a step that it does not send"])


def test_a_check_that_never_gives_a_plan_is_pointed_out(project):
    project.write("conftest.py", CHECK.format(steps="[before, resource.update(), delete, after]"))
    project.fuzz("--apifuzz-phases=reach,sequences").stdout.fnmatch_lines(["the check 'gone' gave no plan*"])


@pytest.mark.parametrize("path", CHECKS, ids=lambda path: path.stem)
def test_a_built_in_check_uses_only_what_users_get(path):
    imports = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
    ours = {node.module for node in imports if node.module.partition(".")[0] not in sys.stdlib_module_names}
    allowed = {
        "pytest_apifuzz",
        "pytest_apifuzz.checks.common",
        *(f"pytest_apifuzz.checks.common.{p.stem}" for p in CHECKS),
    }
    allowed |= {f"pytest_apifuzz.lexicon{part}" for part in ("", ".fields", ".leaks", ".lists", ".paths", ".sentences")}
    assert ours <= allowed
    assert not re.search(r"(?<!self)\._[a-z]", path.read_text())
