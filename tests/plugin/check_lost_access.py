"""A run that is refused, locked out or timed out says what it saw, and keeps what earlier runs found."""

import itertools
import json
import signal

import pytest
from hypothesis import strategies as st

from pytest_apifuzz.generate.drawing import draws
from pytest_apifuzz.settings import CRASHES
from tests.plugin.notes import DOCUMENT, operation


@pytest.mark.parametrize("status", [401, 403, 404, 501])
def test_a_replay_file_is_replaced_only_if_its_operation_was_tested(project, status):
    service, answer = project.service, project.service.answer
    service.buggy = True
    project.fuzz("-k", "createNote")
    (bug,) = project.bugs()
    service.answer = lambda *request: (status, {})
    assert project.fuzz().ret == pytest.ExitCode.TESTS_FAILED
    assert bug in project.bugs()
    service.seen.clear()
    service.answer = lambda *request: answer(*request) if len(service.seen) < 4 else (403, {})
    project.fuzz("-k", "createNote")
    service.answer = answer
    project.fuzz("-k", "createNote", "--apifuzz-strategy=examples")
    assert bug in project.bugs()
    service.buggy = False
    project.fuzz("-k", "createNote")
    assert bug not in project.bugs()


def test_a_run_that_is_locked_out_reports_every_crash_and_every_operation(project):
    crashing, later = [f"/broken{n}" for n in range(4)], [f"/later{n}" for n in range(6)]
    paths = {path: {"get": operation(path[1:], "t", "200", "401")} for path in ["/health", *crashing, *later]}
    project.write("openapi.json", json.dumps(DOCUMENT | {"paths": paths}))
    seen = set()

    def answer(method, path, *more):
        seen.add(path)
        return (401 if seen.intersection(later) else 500 if path in crashing else 200), {}

    project.service.answer = answer
    result = project.fuzz()
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["4 findings", "10 operations never succeeded", "the run lost its access*"])
    assert sorted(finding["operation"] for finding in project.report()["findings"]) == [f"GET {p}" for p in crashing]
    assert len(project.bugs()) == 4


def test_the_summary_counts_every_leftover(project):
    paths = {"/notes": DOCUMENT["paths"]["/notes"]}
    project.write("openapi.json", json.dumps(DOCUMENT | {"paths": paths}))
    result = project.fuzz()
    assert len(project.report()["leftovers"]) == len(project.service.notes) > 5
    result.stdout.fnmatch_lines([f"Left on the server: {len(project.service.notes)} resources*"])


TIMED_OUT_APPS = """
import itertools, pytest
from fastapi import FastAPI

calls, asgi = itertools.count(), FastAPI()

@asgi.post("/notes", status_code=201)
async def create():
    if next(calls) == 12:
        pytest.fail("Timeout")

def wsgi(environ, start_response):
    if next(calls) == 12:
        pytest.fail("Timeout")
    start_response("400 Bad Request", [])
    return []
"""


@pytest.mark.parametrize("app", ["asgi", "wsgi"])
def test_a_time_out_inside_the_app_is_not_its_crash(project, app):
    project.write("myapp.py", TIMED_OUT_APPS)
    options = "--apifuzz-spec=openapi.json", f"--apifuzz-app=myapp:{app}"
    result = project.quickly(*options, "--apifuzz-disable=invalid-accepted", "-k", "createNote")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*Failed: Timeout*"])
    assert not {finding["oracle"] for finding in project.report()["findings"]} & set(CRASHES)


@pytest.mark.timeout(1000, method="signal")
def test_a_time_out_inside_hypothesis_is_not_flaky():
    calls = itertools.count()
    strategy = st.integers().map(lambda _: next(calls) == 5 and signal.raise_signal(signal.SIGALRM))
    with pytest.raises(pytest.fail.Exception, match="Timeout"):
        list(itertools.islice(draws(strategy, 1), 50))
