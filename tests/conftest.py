"""Lets the tests run on the oldest click that the package supports."""

import inspect
from functools import partialmethod

from click.testing import CliRunner, Result

if "mix_stderr" in inspect.signature(CliRunner).parameters:  # Before 8.2, a result has either `stderr` or all output.
    CliRunner.__init__ = partialmethod(CliRunner.__init__, mix_stderr=False)
    Result.output = property(lambda result: result.stdout + result.stderr)
