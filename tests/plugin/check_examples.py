"""The examples and the demo, whole and in processes of their own. Slow: `pytest tests/plugin/check_examples.py`."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from conftest_examples.demo.planted import PLANTED, found_in
from conftest_examples.demo.shop import create_app
from tests.servers import serve

EXAMPLES = Path(__file__).parents[2] / "conftest_examples"
OVERFLOW = ("GET /products", "server-error")
SOCKET_WORKER = """
import execnet
from execnet.script import socketserver
socketserver.execmodel = execnet.gateway_base.get_execmodel("main_thread_only")
listener = socketserver.bind_and_listen(("127.0.0.1", 0), socketserver.execmodel)
print("port", listener.getsockname()[1], flush=True)
socketserver.startserver(listener, loop=False)
"""
SAME_STATUSES = """
import pytest, shop

client = shop.app.test_client()
for number in range(3):
    for path, body in ("/orders", {}), ("/products", {"sku": f"bob-{number}", "name": "a", "price_cents": 1}):
        assert client.post(path, json=body, headers={"Authorization": "Bearer bob-token"}).status_code == 201

@pytest.mark.apifuzz_replay("run/*.ndjson", "run/*.har", expect=None, captured_bodies=True)
def test_capture(apifuzz_replay):
    assert apifuzz_replay.requests > 300
    assert [drift.lines() for drift in apifuzz_replay.drift if drift.live_status != drift.recorded_status] == []
"""


def run_pytest(folder, *arguments, **environment):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--apifuzz-seed=1", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=600
    )


def findings(out):
    return [finding for report in sorted(out.rglob("report.json")) for finding in found_in(report)]


@pytest.mark.parametrize(
    ("example", "options", "planted"),
    [
        ("in_process", ["--apifuzz"], {OVERFLOW, ("GET /orders/{orderId}", "cross-user")}),
        ("live_server", [], {OVERFLOW, ("GET /orders/{orderId}", "cross-user")}),
        (
            "guided",
            ["--apifuzz"],
            {("POST /quotes", "server-error"), ("GET /offices", "injection"), ("POST /alerts/confirm", "server-error")},
        ),
        ("two_documents", [], {OVERFLOW, ("GET /average", "server-error")}),
        (
            "extensions",
            ["--apifuzz"],
            {("POST /orders", "whole-cents"), ("PATCH /products/{productId}", "server-error")},
        ),
    ],
)
def test_an_example_finds_its_bugs_and_nothing_on_the_mended_twin(tmp_path, example, options, planted):
    buggy = run_pytest(EXAMPLES / example, *options, f"--apifuzz-out={tmp_path / 'buggy'}")
    assert buggy.returncode == 1, buggy.stdout + buggy.stderr
    assert planted <= set(findings(tmp_path / "buggy"))
    mended = run_pytest(EXAMPLES / example, *options, f"--apifuzz-out={tmp_path / 'mended'}", MENDED="1")
    assert mended.returncode == 0, mended.stdout + mended.stderr
    assert not findings(tmp_path / "mended")


@contextmanager
def socket_worker(folder):
    command = [sys.executable, "-c", SOCKET_WORKER]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as worker:
        try:
            port = next(line.split()[1] for line in worker.stdout if line.startswith("port"))
            yield f"--tx=socket=127.0.0.1:{port}//chdir={folder}"
        finally:
            worker.kill()


@pytest.mark.parametrize("workers", ["local", "socket"])
def test_two_workers_find_each_of_the_demos_bugs_once(tmp_path, workers):
    controller, *others = [shutil.copytree(EXAMPLES / "demo", tmp_path / name) for name in ("controller", "a", "b")]
    with ExitStack() as stack:
        url = stack.enter_context(serve(create_app(), threaded=True))
        remote = (stack.enter_context(socket_worker(folder)) for folder in others)
        options = ["-n2"] if workers == "local" else ["--dist=load", *remote]
        done = run_pytest(controller, "--apifuzz", f"--apifuzz-url={url}", *options)
    assert done.returncode == 1, done.stdout + done.stderr
    # The paging check holds back while the other worker adds to its list.
    found = Counter(findings(controller / ".apifuzz")) | Counter([("GET /products", "paging")])
    assert found == Counter(PLANTED.keys()), done.stdout
    report = json.loads((controller / ".apifuzz/report.json").read_text())
    assert all((controller / ".apifuzz" / finding["replay"]).is_file() for finding in report["findings"])
    assert report["coverage"]["operations"]["succeeded"] == report["coverage"]["operations"]["total"]
    assert not [path for folder in others for path in folder.rglob("report.json")]


def test_what_a_run_writes_replays_on_a_server_with_other_ids(tmp_path):
    demo = shutil.copytree(EXAMPLES / "demo", tmp_path / "demo")
    in_turn = "--apifuzz-disable=race"  # Neither a RESTler log nor a capture can send requests at once.
    run_pytest(demo, "--apifuzz", "--apifuzz-cases=40", "--apifuzz-write=restler,har", "--apifuzz-out=run", in_turn)
    bugs = len(findings(demo / "run"))
    assert bugs > 5
    # Each replay leaves its resources, so none but the first meets the recorded ids.
    stored = "-q", "--apifuzz-replay=run/bugs", "--apifuzz-replay=run/bug_buckets"
    assert run_pytest(demo, *stored).stdout.count("\nthe bug is still there") == 2 * bugs
    assert f"{2 * bugs} passed" in run_pytest(demo, *stored, "--apifuzz-app=shop:mended_app").stdout
    (demo / "test_captures.py").write_text(SAME_STATUSES)
    for name in "trace_data.ndjson", "requests.har":
        done = run_pytest(demo, "test_captures.py", "-k", name)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("workers", [[], ["-n2"]], ids=["alone", "xdist"])
def test_the_overlay_that_a_run_writes_makes_the_next_one_pass(tmp_path, workers):
    folder = shutil.copytree(EXAMPLES / "overlay", tmp_path / "overlay")
    first = run_pytest(folder, "--apifuzz", "--apifuzz-write=overlay", *workers)
    assert {oracle for _, oracle in findings(folder / ".apifuzz")} == {"response-schema", "undocumented-status"}
    learned = (folder / ".apifuzz/overlay.yaml").read_text()
    assert all(word in learned for word in ("nullable", "'404'", "required", "example: standard", "links")), (
        first.stdout
    )
    both = "--apifuzz-overlay=corrections.yaml", "--apifuzz-overlay=.apifuzz/overlay.yaml"
    second = run_pytest(
        folder, "--apifuzz", "--apifuzz-write=overlay", "--apifuzz-replay=.apifuzz/bugs", *both, *workers
    )
    assert second.returncode == 0, second.stdout + second.stderr
    assert (folder / ".apifuzz/overlay.yaml").read_text() == learned


def test_an_oauth_login_serves_replays_and_baselines_and_shows_in_no_output(tmp_path):
    folder, password = shutil.copytree(EXAMPLES / "overlay", tmp_path / "overlay"), "correct-horse-1"
    login = f"--apifuzz-oauth-user=ann:{password}"
    recorded = run_pytest(folder, login, "--apifuzz-baseline=kept", "--apifuzz-record", "--apifuzz-write=har,html")
    assert "--apifuzz-oauth-user=${APIFUZZ_OAUTH_USER}" in recorded.stdout.replace('"', "")
    written = [
        path.read_text() for name in (".apifuzz", "kept") for path in (folder / name).rglob("*") if path.is_file()
    ]
    assert password not in "".join([recorded.stdout, *written])
    assert "2 passed" in run_pytest(folder, "--apifuzz-baseline=kept").stdout
    replayed = run_pytest(folder, "--apifuzz-replay=.apifuzz/bugs").stdout
    assert replayed.count("\nthe bug is still there") == len(list(folder.glob(".apifuzz/bugs/*.yaml"))) > 0
    refused = run_pytest(folder, "--apifuzz", "--apifuzz-oauth-user=ann:wrong")
    assert (refused.returncode, "the answer was 400: invalid_grant" in refused.stdout) == (4, True)
