"""The xdist workers on this machine, as their controller knows them."""

from __future__ import annotations

import os
import platform
import signal
import sys
from contextlib import suppress
from typing import Any

import pytest


def own_name(worker: str) -> str:
    """What a worker calls itself in its reports."""
    return f"{worker} {os.getpid()} {platform.node()}"


class Workers:
    def __init__(self) -> None:
        self._processes: dict[str, int] = {}

    def note(self, name: str) -> None:
        worker, _, place = name.partition(" ")
        process, _, host = place.partition(" ")
        if process and host == platform.node() and int(process) != os.getpid():
            self._processes[worker] = int(process)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._processes.pop(node.workerinput["workerid"], None)

    def terminate(self) -> None:
        """A terminal sends Ctrl-C to every process, but a CI system may signal only the one that it started."""
        for process in self._processes.values() if sys.platform != "win32" else ():  # There it would kill them.
            with suppress(OSError):
                os.kill(process, signal.SIGTERM)
