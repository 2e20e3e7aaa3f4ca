"""`apifuzz workbench`: a local page to edit, resend and compare requests."""

from __future__ import annotations

import threading
import webbrowser
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import click

from pytest_apifuzz.cli.options import CONNECTION, load_document, path_argument, with_settings
from pytest_apifuzz.cli.showing import say, tell
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.manual.catalog import Catalog
from pytest_apifuzz.manual.sender import ManualSender
from pytest_apifuzz.replay import files
from pytest_apifuzz.report.text import counted
from pytest_apifuzz.settings import Settings

_SETTINGS = ("exclude", "read_only", "out", "verbatim", "origin", "escapes", "ignore_drift", "volatile_headers")


@click.command()
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=path_argument)
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="On 127.0.0.1; default a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@with_settings("spec", "overlay", *CONNECTION, *_SETTINGS, "settle")
def command(settings: Settings, paths: Sequence[Path], port: int, no_browser: bool) -> None:
    """Edit, resend and compare requests in a local page.

    It lists the last run's findings, and each FILE: a HAR capture, a trace, a RESTler log, a replay file, or a
    folder of those.
    """
    if find_spec("flask") is None:
        raise UsageError("the workbench needs Flask: pip install 'pytest-apifuzz[workbench]'")
    from pytest_apifuzz.workbench.server import listen
    from pytest_apifuzz.workbench.state import WorkbenchState

    api = load_document(settings) if settings.spec else None
    catalog = Catalog(settings, api, dict.fromkeys(paths))
    bench = WorkbenchState(catalog, ManualSender(settings, api))
    bench.left_out += _add_findings(catalog, settings.folder)
    server, guard = listen(bench, port)
    tell(*(f"Left out: {problem}" for problem in bench.left_out))
    tell(f"{counted(len(catalog.calls), 'request')} on {counted(len(catalog.routes), 'route')}.")
    tell("Whoever has this link can send requests with your credentials. Ctrl+C stops the workbench.")
    say(guard.link)
    if not no_browser:
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[guard.single_use_link()], daemon=True).start()
    server.serve_forever()


def _add_findings(catalog: Catalog, folder: Path) -> Iterator[str]:
    """Nobody named these files, so a broken one does not keep the page from opening. Yields what is wrong with it."""
    folders = [one for kind in ("changes", "bugs") for one in sorted(folder.glob(f"**/{kind}")) if one.is_dir()]
    for file in (file for one in folders for file in files.find(one)):
        try:
            catalog.add(file)
        except UsageError as error:
            yield str(error)
