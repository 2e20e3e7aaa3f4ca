"""A pytest plugin that writes to $COUNTS what the tests run in $COUNTED_SOURCE, once the app has started."""

import os

import coverage
import pytest

_files = [f"{os.environ['COUNTED_SOURCE']}/*"]
_tracer = coverage.Coverage(None, branch=True, include=_files, concurrency=["thread", "greenlet"])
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
    _tracer.json_report(outfile=os.environ["COUNTS"], contexts=["requests"], ignore_errors=True)
