"""Keeps replays from waiting, and lets the tests run on the oldest click that the package supports."""

import inspect
from functools import partialmethod

import pytest
from click.testing import CliRunner, Result

if "mix_stderr" in inspect.signature(CliRunner).parameters:  # Before 8.2, a result has either `stderr` or all output.
    CliRunner.__init__ = partialmethod(CliRunner.__init__, mix_stderr=False)
    Result.output = property(lambda result: result.stdout + result.stderr)


@pytest.fixture(autouse=True, scope="session")
def _short_settle():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pytest_apifuzz.replay.settling.DEFAULT_SETTLE", 0.01)
        yield
