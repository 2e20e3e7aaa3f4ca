"""Records what seeded runs send, to show that a change of the code has changed no behaviour.

    python -m benchmarks.request_log before     # then change the code
    python -m benchmarks.request_log after
    diff -r before after

Each folder gets one file for each test of the demo, of the benchmark service and of `tests/engine`.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDER = "APIFUZZ_REQUEST_LOG"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    from pytest_apifuzz.scenario import model
    from pytest_apifuzz.wire.transport import Transport

    lines, send = [], Transport.send

    def logging(transport, request, *more):
        response = send(transport, request, *more)
        lines.append(f"{request.method} {request.target[:200]} {request.body[:300]} {response.status}\n")
        return response

    model._entropy.seed(item.nodeid)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Transport, "send", logging)
        result = yield
    name = re.sub(r"\W+", "-", item.nodeid)[-200:]
    Path(os.environ[FOLDER], name).write_text("".join(lines), errors="backslashreplace")
    return result


def record(folder, directory, *arguments):
    folder.mkdir(parents=True)
    environment = os.environ | {FOLDER: str(folder), "PYTHONPATH": str(ROOT), "PYTHONHASHSEED": "0"}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "benchmarks.request_log", *arguments]
    output = subprocess.run(command, cwd=directory, env=environment, check=False, capture_output=True, text=True)
    print(folder.name, output.stdout.splitlines()[-1])


def main(folder):
    from benchmarks.service import TOKEN, document

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "openapi.json").write_text(json.dumps(document()))
        Path(scratch, "served.py").write_text("from benchmarks.service import create_app\napp = create_app()")
        fuzz = ["--apifuzz", "--apifuzz-seed=1", f"--apifuzz-out={scratch}/out"]
        record(folder / "demo", ROOT / "conftest_examples/demo", *fuzz)
        service = ["--apifuzz-spec=openapi.json", "--apifuzz-app=served:app", f"--apifuzz-header=Authorization:{TOKEN}"]
        record(folder / "service", scratch, *fuzz, *service)
    record(folder / "engine", ROOT, "tests/engine", *sys.argv[2:])


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
