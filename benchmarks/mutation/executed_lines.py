"""A pytest plugin that writes to lines.json what the tests execute in $TRACED_SOURCE, once the app has started."""

import json
import os
from pathlib import Path

import coverage
import pytest

_tracer = coverage.Coverage(None, source=[os.environ["TRACED_SOURCE"]], concurrency=["thread", "greenlet"])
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
    data = _tracer.get_data()
    data.set_query_context("requests")
    Path("lines.json").write_text(json.dumps({path: data.lines(path) for path in data.measured_files()}))
