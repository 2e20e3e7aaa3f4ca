"""A pytest plugin that writes to $COUNTS what the tests run in $COUNTED_SOURCE, once the app has started."""

import json
import os
from pathlib import Path

import coverage
import pytest

_files = [f"{os.environ['COUNTED_SOURCE']}/*"]
# Python 3.11 can hang while tracing, when threads that have a greenlet end together. So only async SQL gets those.
_concurrency = ["thread", "greenlet"] if os.environ.get("USES_GREENLETS") else ["thread"]
_tracer = coverage.Coverage(None, branch=True, include=_files, concurrency=_concurrency)
_tracer.start()
_tracer.switch_context("start-up")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    _tracer.switch_context("requests")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown():
    _tracer.switch_context("between")


def pytest_unconfigure():
    _tracer.stop()
    counts, data = Path(os.environ["COUNTS"]), _tracer.get_data()
    _tracer.json_report(outfile=str(counts), contexts=["requests"], ignore_errors=True)
    data.set_query_context("requests")
    lines = {path: data.lines(path) for path in data.measured_files()}
    counts.write_text(json.dumps(json.loads(counts.read_text()) | {"lines": lines}))
