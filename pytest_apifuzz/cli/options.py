"""The options that commands share. Each is a setting of the same name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.options import OPTIONS
from pytest_apifuzz.report.text import printable
from pytest_apifuzz.settings import Settings, load_settings, named_path, project_layers
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.spec.reader import load_api

CONNECTION = (
    *("url", "app", "header", "other_header", "basic_auth", "other_basic_auth"),
    *("oauth_user", "other_oauth_user", "oauth_client", "oauth_token_url", "oauth_scope"),
    *("auth_command", "other_auth_command", "auth_interval"),
    *("proxy", "ca_bundle", "client_cert", "client_key", "insecure", "tls_profile", "http1", "rate_limit"),
    *("other_client_cert", "other_client_key"),
)
_NO_SCOPES = ("oauth_scope", "")
SELECTION = ("include", "exclude", "read_only")


def path_argument(text: str) -> Path:
    try:
        return Path(named_path(text))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def with_settings(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options and `--config`. It receives them, laid over the settings file, as `settings`."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def command(config: Path | None, **arguments: Any) -> None:
            given = {name: value for name in names if (value := arguments.pop(name)) or (name, value) == _NO_SCOPES}
            function(settings=load_settings(*project_layers(Path.cwd(), config), given), **arguments)

        click.option(
            "--config", type=click.Path(path_type=Path), metavar="FILE", help="Settings; default pyproject.toml."
        )(command)
        for name in reversed(names):
            metavar, text, repeats = OPTIONS[dashed := name.replace("_", "-")]
            sentence = f"{text[0].upper()}{text[1:]}."
            click.option(f"--{dashed}", metavar=metavar, help=sentence, is_flag=not metavar, multiple=repeats)(command)
        return command

    return decorate


def load_document(settings: Settings, spec: str | None = None) -> Api:
    """The document at `spec`, a path or URL; else the one in the settings."""
    source = spec or settings.spec
    if source is None:
        raise UsageError("name an OpenAPI document, by its path or URL")
    api = _read(source, settings)
    for warning in api.warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)
    return api


def _read(source: str, settings: Settings) -> Api:
    if "://" not in source and not settings.remote_refs and (not settings.app or Path(source).is_file()):
        return load_api(source, overlays=settings.overlay)

    # Imported here, so that a local document does not pay for `requests`.
    from pytest_apifuzz.wire.credentials import load_credentials
    from pytest_apifuzz.wire.redaction import Redactor
    from pytest_apifuzz.wire.targets import open_transport

    target = None if settings.app else settings.url or (source if "://" in source else "http://localhost")
    with closing(open_transport(target, settings)) as transport:
        fetch = functools.partial(transport.fetch, credentials=load_credentials(settings, Redactor())["user"])
        location = source if "://" in source or Path(source).is_file() else transport.locate(source)
        return load_api(location, fetch, remote_refs=settings.remote_refs, overlays=settings.overlay)
