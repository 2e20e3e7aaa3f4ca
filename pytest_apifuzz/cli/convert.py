"""`apifuzz convert`: a stored scenario in another format."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import click

from pytest_apifuzz.cli.options import load_document, with_settings
from pytest_apifuzz.cli.showing import tell
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import har, masking, native, raw, restler
from pytest_apifuzz.formats.curl import curl
from pytest_apifuzz.formats.curl_script import curl_script
from pytest_apifuzz.formats.markers import redacted_exchanges
from pytest_apifuzz.replay import files
from pytest_apifuzz.replay.routes import below
from pytest_apifuzz.replay.supplies import rehearse
from pytest_apifuzz.scenario.model import Exchange, Scenario
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.wire.redaction import Redactor, is_credential

Format = Literal["yaml", "restler", "har", "curl", "restassured", "okhttp"]


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--to", type=click.Choice(get_args(Format), case_sensitive=False), required=True, help="The format to print."
)
@with_settings(
    "url", "spec", "overlay", "header", "verbatim", "origin", "escapes", "captured_credentials", "captured_bodies"
)
def command(settings: Settings, file: Path, to: Format) -> None:
    """Print a replay file, RESTler log, trace or HAR capture in another format. Sends nothing."""
    scenario, redactor = _whole(file, settings), Redactor()
    headers = {name: value.strip() for name, _, value in (line.partition(":") for line in settings.header)}
    for name in filter(is_credential, headers):
        redactor.learn(headers[name])
    if to == "yaml":
        text = native.dump(scenario, redactor, recorded_bytes=None)
    elif to in ("restassured", "okhttp"):
        from pytest_apifuzz.report.java import render

        text = render(scenario, to, file.name.partition(".")[0])
    else:
        scenario.require_plain_steps(f"the format {to}")
        located = replace(scenario, base=scenario.base or "http://localhost")
        exchanges = rehearse(located, {**settings.values, **settings.pinned})
        shown = redacted_exchanges(exchanges, redactor)
        if to == "restler":
            text = restler.dump(scenario, shown, has_credentials=_has_credentials(file, settings))
        elif to == "har":
            har.write(archive := io.StringIO(), shown)
            text = archive.getvalue()
        else:
            text = _curl(located, shown, {**settings.values, **settings.pinned}, [*headers], redactor)
    click.echo(text.encode(), nl=False)


def _whole(file: Path, settings: Settings) -> Scenario:
    kind = files.format_of(file)
    api = load_document(settings) if settings.spec and kind == "trace" else None
    scenarios = list(files.read(file, settings, api))
    if not scenarios:
        raise UsageError(f"{file} holds no request")
    if kind == "har":
        scenario, note = files.one_origin(scenarios, settings)
        tell(*filter(None, [note]))
        scenario = masking.markers_as_variables(scenario)
    else:
        variables = {name: value for each in scenarios for name, value in each.variables.items()}
        steps = tuple(step for each in scenarios for step in each.steps)
        scenario = replace(scenarios[0], steps=steps, variables=variables)
    return replace(below(settings.url, scenario), base=settings.url) if settings.url else scenario


def _has_credentials(file: Path, settings: Settings) -> bool:
    """Only RESTler's own formats say whether a request was sent with credentials."""
    placeholders = (raw.LOG_PLACEHOLDER, raw.TRACE_PLACEHOLDER)
    if settings.header or settings.basic_auth or settings.auth_command or settings.oauth_user or settings.oauth_client:
        return True
    if files.format_of(file) in ("restler", "trace") and any(
        mark.encode() in file.read_bytes() for mark in placeholders
    ):
        return True
    tell('The log asks RESTler for no token. If the API needs one, add --header "Authorization: any".')
    return False


def _curl(
    scenario: Scenario, recorded: Sequence[Exchange], values: Mapping[str, Any], headers: list[str], redactor: Redactor
) -> str:
    """A finding's script takes its ids from the answers where it can. Anything else gets the recorded ones."""

    def command(seen: Exchange) -> str:
        return curl(redactor.request(seen.request), headers if seen.identity == "user" else ())

    script = scenario.generated and curl_script(scenario, values, command)
    return (script or "\n".join(map(command, recorded))) + "\n"
