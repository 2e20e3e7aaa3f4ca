"""`apifuzz graph`."""

from __future__ import annotations

import click

from pytest_apifuzz.cli.options import CONNECTION, SELECTION, load_document, with_settings
from pytest_apifuzz.knowledge.graph import Graph, to_dot
from pytest_apifuzz.settings import Settings


@click.command("graph")
@click.argument("spec")
@with_settings("overlay", *CONNECTION, *SELECTION)
def command(settings: Settings, spec: str) -> None:
    """Print the operation dependency graph as DOT. An arrow points from a consumer to a producer."""
    api = load_document(settings, spec)
    shown = [operation for operation in api.operations if settings.selects(operation.method, operation.path)]
    click.echo(to_dot(Graph(api, settings.qualifiable_names, shown)).encode(errors="backslashreplace"), nl=False)
