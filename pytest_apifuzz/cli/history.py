"""`apifuzz history`: past replays."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import click

from pytest_apifuzz.cli import showing
from pytest_apifuzz.manual.history import LISTED, History


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List, show, delete and export past replays."""
    if context.invoked_subcommand is None:
        context.invoke(list_replays)


@command.command("list")
@click.argument("words", metavar="[WORD]...", nargs=-1)
@click.option("--page", type=click.IntRange(1), default=1, metavar="N", help=f"Each has {LISTED} replays.")
def list_replays(words: Sequence[str] = (), page: int = 1) -> None:
    """The replays that have every WORD, newest first. This is the default."""
    query = " ".join(f'"{word}"' if " " in word else word for word in words)
    outcomes, count = History().search(query, (page - 1) * LISTED)
    for outcome in outcomes:
        moment = datetime.fromtimestamp(outcome.started).isoformat(" ", "seconds")
        answer = f"{outcome.response.status or '-':>3}  {outcome.milliseconds:>5} ms  {outcome.verdict:<12}"
        request = f"{outcome.request.method} {outcome.request.url[:200]}"
        source = f"[{outcome.came_from}]  " if outcome.came_from else ""
        showing.say(f"{outcome.history_id:>5}  {moment}  {answer}  {source}{request}")
    if count > page * LISTED:
        showing.tell(f"There are {count - page * LISTED} more: `apifuzz history list --page {page + 1}`.")
    elif not outcomes:
        showing.tell(
            "No replay is left to list." if count or words else "The history is empty. `apifuzz replay` adds to it."
        )


@command.command()
@click.argument("number", metavar="ID", type=int)
def show(number: int) -> None:
    """One replay, with the full comparison."""
    showing.show(History().open(number), recording=True)


@command.command()
@click.argument("numbers", metavar="ID...", type=int, nargs=-1, required=True)
def delete(numbers: Sequence[int]) -> None:
    """Forget these replays."""
    for number in numbers:
        History().delete(number)


@command.command()
@click.argument("number", metavar="ID", type=int)
@click.option("--to", type=click.Choice(["yaml", "har", "curl"]), default="yaml", help="Default: yaml.")
def export(number: int, to: str) -> None:
    """Print one replay as a replay file for the marker, as a capture of its own, or as a command."""
    history = History()
    outcome = history.open(number, whole=True)
    if to == "curl":
        click.echo(outcome.curl)
    else:
        click.echo((history.replay_file(number) if to == "yaml" else history.capture(number)).encode(), nl=False)
    if to == "yaml":
        showing.tell(*(f"Configure a value for {name!r}: {where}." for name, where in outcome.needs))
        showing.tell(
            *[f'Give the marker expect="{outcome.expect}".'] * bool(outcome.expect),
            *outcome.test_notes,
            *outcome.caveats,
        )
