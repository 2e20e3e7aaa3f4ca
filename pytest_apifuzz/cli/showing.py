"""Printing replays. What a server or a file says stays text: it cannot steer the terminal."""

from __future__ import annotations

from dataclasses import replace

import click

from pytest_apifuzz.manual.history import PREVIEW_BYTES
from pytest_apifuzz.manual.outcome import SendResult
from pytest_apifuzz.report.text import message_lines, printable


def say(*lines: str) -> None:
    """Results."""
    for line in lines:
        click.echo(printable(line))


def tell(*lines: str) -> None:
    """Everything else."""
    for line in lines:
        click.echo(printable(line), err=True)


def show(outcome: SendResult, *, recording: bool = False) -> None:
    say(*(f"> {line}" for line in message_lines(outcome.request, PREVIEW_BYTES)), "")
    if recording and outcome.recorded:
        say("Recorded:", *(f"< {line}" for line in message_lines(outcome.recorded, PREVIEW_BYTES)), "", "Live:")
    say(*(f"< {line}" for line in message_lines(outcome.response, PREVIEW_BYTES)), "")
    facts = {
        "status": outcome.response.status or "none",
        "duration": f"{outcome.milliseconds} ms",
        "sent with": outcome.transport,
        **({"TLS profile": outcome.profile} if outcome.profile else {}),
        **outcome.grpc,
        "history id": outcome.history_id or "none",
    }
    agree = outcome.verdict == outcome.drift.verdict  # That says "match" even where nothing was compared.
    drift = (
        replace(outcome.drift, note="") if outcome.verdict == "not compared" else outcome.drift
    )  # its reason says so
    lines = drift.lines(200, with_match=agree) + ([] if agree else [f"{outcome.verdict}: {outcome.reason}"])
    say(", ".join(f"{name} {value}" for name, value in facts.items()), *lines)
    tell(*outcome.warnings)
