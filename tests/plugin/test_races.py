"""What pytest and the command make of a step that is sent several times at once."""

import pytest
from click.testing import CliRunner

from pytest_apifuzz.cli.main import main

CHECK = """
from pytest_apifuzz import AcceptedCopies, Plan

class Twice:
    name = "twice"

    def plans(self, resource):
        if resource.role == "create":
            creates = resource.create().at_once(2)
            yield Plan([creates], bug_if=AcceptedCopies(creates, at_least=2))

def pytest_apifuzz_extend(extensions):
    extensions.checks[:] = [Twice()]
"""
ISOLATE = """
import contextlib, pytest

@pytest.fixture
def apifuzz_isolate():
    return contextlib.nullcontext
"""


def test_a_finding_shows_its_copies_and_is_left_out_where_they_cannot_be_sent(project):
    project.write("conftest.py", CHECK)
    result = project.fuzz("--apifuzz-strategy=lifecycle", "--apifuzz-phases=sequences", "--apifuzz-write=restler")
    result.stdout.fnmatch_lines(["  At once:   2 copies got 201, 201"])
    result.stdout.no_fnmatch_line("*curl*")
    assert "which RESTler cannot do" in (project.path / ".apifuzz/bug_buckets/left-out.txt").read_text()

    project.write("conftest.py", ISOLATE)
    result = project.run(f"--apifuzz-replay={project.bugs()[0]}")
    result.stdout.fnmatch_lines(["inconclusive: 2 requests cannot be sent at once, because apifuzz_isolate *"])


@pytest.mark.parametrize("to", ["restler", "har", "curl", "okhttp"])
def test_a_format_that_cannot_send_copies_says_so(tmp_path, to):
    path = tmp_path / "a.replay.yaml"
    path.write_text("apifuzz: 2\nsteps:\n- request: POST /a\n  at_once: 2")
    result = CliRunner().invoke(main, ["convert", str(path), "--to", to])
    assert (result.exit_code, "a step sends several requests at once" in result.output) == (2, True)
