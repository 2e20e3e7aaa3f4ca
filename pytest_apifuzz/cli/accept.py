"""`apifuzz accept`: copy findings into the folder of known bugs."""

from __future__ import annotations

from pathlib import Path

import click

from pytest_apifuzz.cli.options import with_settings
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats.shell import command_line
from pytest_apifuzz.report.accepting import as_one_file, unknown_causes
from pytest_apifuzz.report.text import counted, printable, shown_path
from pytest_apifuzz.report.triage import StoredBug, stored_files
from pytest_apifuzz.report.writers import write_atomically
from pytest_apifuzz.settings import Settings, load_settings, project_layers


@click.command("accept")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(exists=True, path_type=Path))
@with_settings("known", "out")
def command(settings: Settings, files: tuple[Path, ...]) -> None:
    """Copy findings into the folder of known bugs, as one file for each cause.

    With no FILE, all those in the output folder. A bug that is already known keeps its file.
    """
    if settings.known is None:
        raise UsageError("name the folder of known bugs: pass --known DIR, or set `known` in [tool.apifuzz]")
    sources = files or sorted(settings.folder.glob("**/bugs"))
    bugs = [StoredBug.read(file) for path in sources for file in (stored_files(path) if path.is_dir() else [path])]
    if not bugs:
        raise UsageError(f"there are no findings in {', '.join(map(shown_path, files or [settings.folder]))}")
    stored = [StoredBug.read(path) for path in stored_files(settings.known)]
    causes = unknown_causes(bugs, stored)
    for same_cause in causes:
        example, content = as_one_file(same_cause)
        target = _free_name(settings.known, example)
        write_atomically(target, content)
        click.echo(printable(shown_path(target)))
    accepted = sum(map(len, causes))
    already = f" with {counted(len(causes), 'cause')}" if len(causes) < accepted else ""
    already += f", {len(bugs) - accepted} known already" if accepted < len(bugs) else ""
    option = command_line([f"--apifuzz-known={shown_path(settings.known)}"])
    configured = load_settings(*project_layers(Path.cwd())).known
    is_default = configured and configured.resolve() == settings.known.resolve()
    advice = (
        "" if not accepted else " Commit the folder." if is_default else f" Commit the folder, and run with {option}."
    )
    click.echo(f"Accepted {counted(accepted, 'finding')}{already}.{advice}", err=True)


def _free_name(folder: Path, source: Path) -> Path:
    stem = source.stem.removesuffix(".replay")
    target, number = folder / f"{stem}.replay.yaml", 1
    while target.exists():
        number += 1
        target = folder / f"{stem}-{number}.replay.yaml"
    return target
