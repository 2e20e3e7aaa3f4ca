"""What may happen around a run: a signal, another run, a full disk, a plugin that reorders."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_apifuzz.formats import trace
from pytest_apifuzz.report.lock import locked
from tests.plugin.notes import DOCUMENT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
MARKED = "import pytest\n@pytest.mark.apifuzz(spec='openapi.json', url='<URL>')\ndef test_notes(): ..."


def start(project, *arguments, before=""):
    code = f"import sys, pytest, resource\n{before}\nsys.exit(pytest.main())"
    command = [sys.executable, "-c", code, "-p", "xdist.plugin", "-p", "pytest_apifuzz.plugin", *arguments]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=project.path, env=environment, **streams)


@pytest.mark.parametrize("workers", [[], ["-n1"]])
def test_sigterm_cleans_up_and_reports_even_if_it_comes_again(project, workers):
    service, answer, signalled = project.service, project.service.answer, []

    def answer_and_signal(method, path, *more):
        # A controller learns of a marked test from its worker, and then takes the output folder.
        if not (project.path / ".apifuzz").exists():
            service.seen.clear()
        if service.notes and len(service.seen) > 200:
            signalled.append(len(service.notes))
            run.send_signal(signal.SIGTERM)
        return answer(method, path, *more)

    service.answer = answer_and_signal
    project.write("test_api.py", MARKED)
    with start(project, *workers, "--apifuzz-cases=100000", "-k", "createNote") as run:
        output = run.communicate(timeout=100)[0]
    assert (run.returncode, "KeyboardInterrupt: SIGTERM" in output) == (pytest.ExitCode.INTERRUPTED, True)
    assert (len(signalled) > 1, service.notes) == (True, {})
    assert project.report()["format"] == 1


@pytest.mark.parametrize(
    ("selection", "own_handler", "seen"),
    [("test_plain or ping", False, "_handle"), ("test_plain", False, "SIG_DFL"), ("test_plain or ping", True, "print")],
)
def test_signals_are_ours_only_while_we_have_items_and_nobody_else_wants_them(project, selection, own_handler, seen):
    plain = "import signal\ndef test_plain(): print('handler', repr(signal.getsignal(signal.SIGTERM)))"
    project.write("test_api.py", f"{MARKED}\n{plain}")
    before = signal.signal(signal.SIGTERM, print if own_handler else signal.SIG_DFL)
    try:
        project.quickly("-k", selection).stdout.fnmatch_lines([f"handler *{seen}*"])
        assert signal.getsignal(signal.SIGTERM) == (print if own_handler else signal.SIG_DFL)
    finally:
        signal.signal(signal.SIGTERM, before)


def test_a_second_run_in_one_folder_sends_and_changes_nothing(project):
    recording = project.write(".apifuzz/trace_data.ndjson", "the first run's")
    with locked(recording.parent):
        result = project.fuzz("--apifuzz-write=trace")
        assert (result.ret, project.service.seen) == (pytest.ExitCode.USAGE_ERROR, [])
        result.stderr.fnmatch_lines(["*another run is using the output folder*--apifuzz-out*"])
        assert project.fuzz("--apifuzz-write=trace", "--apifuzz-run-name=second", "-k", "ping").ret == 0
    assert recording.read_text() == "the first run's"
    assert project.fuzz("-k", "ping").ret == 0


def test_a_full_disk_costs_neither_the_findings_nor_the_clean_up_nor_the_last_runs_files(project):
    project.service.buggy = True
    options = ["--apifuzz-write=trace,har,html", "--apifuzz-phases=reach,sweep", "--apifuzz-cases=40"]
    project.fuzz(*options)
    folder = project.path / ".apifuzz"
    project.bugs()[0].rename(folder / "bugs/older.replay.yaml")
    earlier = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    project.write("test_api.py", MARKED)
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400)); sys.dont_write_bytecode = True"
    with start(project, *options, "-p", "no:cacheprovider", before=limit) as run:
        output = run.communicate(timeout=100)[0]
    assert (run.returncode, project.service.notes, "Traceback" in output) == (1, {}, False)
    assert "server-error in POST /notes" in output
    assert "No findings" not in output
    for name in "trace_data.ndjson", "report.json", "requests.har", "bugs":
        assert f"cannot write {folder / name}" in output
    assert {path: path.read_bytes() for path in earlier} == earlier
    assert list(trace.calls(folder / "trace_data.partial.ndjson")) == []


REORDERING = """
import pytest

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    yield
    items[:] = [*items[::-2], *items[-2::-2]]
"""


@pytest.mark.parametrize(
    "options", [[], ["--apifuzz-spec=openapi.json", "--apifuzz-disposable", "-k", "not test_notes"]]
)
def test_no_plugin_can_move_a_bulk_delete_forward(project, options):
    paths = {"/notes/all": {"delete": {"responses": {"204": {}}}}} | DOCUMENT["paths"]
    project.write("openapi.json", json.dumps(DOCUMENT | {"paths": paths}))
    project.write("test_api.py", f"{MARKED}\ndef test_a(): ...\ndef test_b(): ...")
    ours = [line for line in project.collected(*options) if " /" in line]
    project.write("conftest.py", REORDERING)
    shuffled = project.collected(*options)
    assert ours[-1].endswith("DELETE /notes/all")
    assert "\n".join(ours) in "\n".join(shuffled)
    assert len(shuffled) == len(ours) + 2
