"""What a replay by hand gave, fit to show and to keep."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from pytest_apifuzz.formats.curl import curl
from pytest_apifuzz.manual.verdict import of_comparison
from pytest_apifuzz.replay.drift import Drift
from pytest_apifuzz.scenario.model import Identity
from pytest_apifuzz.wire.messages import Request, Response


class StepResult(NamedTuple):
    method: str
    target: str
    sender: Identity
    status: int | None
    """0 if no answer came; None if the step was not sent."""
    recorded_status: int | None
    how: str
    """In words, with which credentials it really went out: `as the other user`."""


@dataclass(frozen=True)
class SendResult:
    """Configured credentials are always masked; other secrets too, unless the replay included captured ones."""

    request: Request
    """The last one that was sent. That is a set-up step's if the replay stopped early."""
    response: Response
    recorded: Response | None
    drift: Drift
    """The differences, and the rejection class."""
    started: float
    transport: str
    profile: str | None = None
    """Of the TLS ClientHello."""
    replay_file: str | None = None
    """The whole scenario as a replay file."""
    credential_names: tuple[str, ...] = ()
    """The headers that the settings added, for `curl`."""
    history_id: int | None = None
    warnings: tuple[str, ...] = ()
    verdict: str = ""
    """What to lead with; see `verdict.py`. If it is left out, it follows from the comparison."""
    reason: str = ""
    finding: str = ""
    """Its oracle and summary, if the scenario has one."""
    steps: tuple[StepResult, ...] = ()
    came_from: str = ""
    edited: tuple[str, ...] = ()
    in_bulk: bool = False
    expect: str | None = None
    """What to give the marker for `replay_file`."""
    needs: tuple[tuple[str, str], ...] = ()
    """The values that `replay_file` needs configured, each with where it is used."""
    test_notes: tuple[str, ...] = ()
    """What pytest will make of `replay_file`."""
    caveats: tuple[str, ...] = ()
    """Why pytest may get other answers than this replay did."""
    tls_options: tuple[str, ...] = ()
    """For `curl`."""

    def __post_init__(self) -> None:
        if not self.verdict:
            verdict, reason = of_comparison(self.drift, self.recorded, self.response)
            object.__setattr__(self, "verdict", verdict)
            object.__setattr__(self, "reason", reason)

    @property
    def sent(self) -> int:
        """How many steps were sent."""
        return sum(step.status is not None for step in self.steps)

    @property
    def stopped_early(self) -> bool:
        return self.sent < len(self.steps)

    @property
    def sender(self) -> Identity:
        """Of `request`."""
        return self.steps[self.sent - 1].sender if self.steps else "user"

    @property
    def curl(self) -> str:
        prefix = f"{self.sender}-" if self.sender in ("other", "wrong") else ""
        return curl(self.request, self.credential_names, prefix, self.tls_options)

    @property
    def milliseconds(self) -> int:
        return round(self.response.seconds * 1000)

    @property
    def grpc(self) -> Mapping[str, str]:
        """`grpc-status` and `grpc-message`, where the response has them."""
        pairs = [*self.response.headers, *_web_trailers(self.response)]
        return {
            name.lower(): unquote(value) for name, value in pairs if name.lower() in ("grpc-status", "grpc-message")
        }


def _web_trailers(response: Response) -> list[tuple[str, str]]:
    """gRPC-Web puts its trailers in the body, in a frame whose first bit is set."""
    frames = response.body if response.media_type.startswith("application/grpc-web") else b""
    if response.media_type.startswith("application/grpc-web-text"):
        with suppress(ValueError):
            # Each flush is padded on its own.
            frames = b"".join(map(base64.b64decode, re.findall(rb"[^=]+=*", frames.strip())))
    position = 0
    while position + 5 <= len(frames):
        end = position + 5 + int.from_bytes(frames[position + 1 : position + 5])
        if frames[position] & 0x80:
            return re.findall(r"([\w-]+): *([^\r\n]*)", frames[position + 5 : end].decode("latin-1"))
        position = end
    return []
