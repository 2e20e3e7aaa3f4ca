"""The `apifuzz` command."""

from __future__ import annotations

import errno
import gc
import io
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from pytest_apifuzz.errors import ApifuzzError
from pytest_apifuzz.replay.termination import Termination

COMMANDS = ("sample", "graph", "replay", "convert", "accept", "history", "workbench")
"""Each is `command` in the module of that name, imported only when it is used."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"pytest_apifuzz.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(50_000)  # imports and documents make many objects that stay, and little garbage
        for stream in sys.stdout, sys.stderr:
            # A pipe on Windows takes few characters. Whatever is meant for a file is printed as UTF-8 bytes.
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        termination = Termination()
        termination.install()
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interruption:
            for note in getattr(interruption, "__notes__", ()):
                click.echo(note, err=True)
            raise
        except ApifuzzError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            click.echo(f"Error: cannot write {error.filename or 'the output'}: {error.strerror}", err=True)
            with suppress(OSError):
                sys.stdout.close()  # or Python would try again as it exits, and print a traceback
            ctx.exit(2)
        finally:
            termination.uninstall()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="pytest-apifuzz")
def main() -> None:
    """Sample, replay and convert the requests of an OpenAPI service. To fuzz it, run pytest --apifuzz-spec."""
