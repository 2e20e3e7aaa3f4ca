"""Stands in for subtests on pytest 8: the outcomes of many operations become that of one test."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import pytest


class GatheredOutcomes:
    def __init__(self) -> None:
        self._failed: list[str] = []
        self._xfailed: list[str] = []
        self._skipped: list[str] = []
        self._any_passed = False

    @contextmanager
    def test(self, label: str) -> Iterator[None]:
        try:
            yield
        except pytest.xfail.Exception as outcome:
            self._xfailed.append(str(outcome))
        except pytest.fail.Exception as outcome:
            if outcome.pytrace:  # Not a finding: another plugin, such as pytest-timeout, is ending the test.
                raise
            self._failed.append(str(outcome))
        except pytest.skip.Exception as outcome:
            self._skipped.append(f"{label} {outcome}")
        else:
            self._any_passed = True

    def conclude(self) -> None:
        if self._failed:
            pytest.fail("\n\n".join(self._failed), pytrace=False)
        if self._xfailed:
            pytest.xfail("; ".join(self._xfailed))
        if self._skipped and not self._any_passed:
            pytest.skip("; ".join(self._skipped))
