"""Variables that outlive a request, in a file that only its owner can read."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats.layout import save_from
from pytest_apifuzz.manual.draft import Refusal
from pytest_apifuzz.manual.history import data_folder
from pytest_apifuzz.scenario.model import Save

FORMAT = 1


def parse_save(written: str) -> Save:
    """`$.json.path`, `header:NAME` or `regex:PATTERN`."""
    if not re.match(r"\$|(header|regex):.", written.strip()):
        raise Refusal("variables", f"write $.json.path, header:NAME or regex:PATTERN, not {written!r}")
    try:
        return save_from(written.strip())
    except ValueError as error:
        raise Refusal("variables", str(error)) from None


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", name) or name == "body":
        raise Refusal("variables", f"{name!r} cannot name a variable: use letters, digits and _, and not `body`")
    return name


class Variables:
    def __init__(self, folder: Path | None = None) -> None:
        self.path = (folder or data_folder()) / "variables.json"

    def read(self) -> dict[str, Any]:
        try:
            stored = json.loads(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read the saved variables in {self.path}: {error}") from None
        match stored:
            case {"format": 1, "variables": dict(variables)}:
                return variables
        raise UsageError(f"{self.path} does not hold saved variables of format {FORMAT}")

    def update(self, values: Mapping[str, Any]) -> None:
        self._write(self.read() | {checked_name(name): value for name, value in values.items()})

    def delete(self, name: str) -> None:
        self._write({key: value for key, value in self.read().items() if key != name})

    def _write(self, variables: Mapping[str, Any]) -> None:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A temporary file is private from its first byte, and replaces the old one whole or not at all.
            with tempfile.NamedTemporaryFile("w", dir=self.path.parent, delete=False) as file:
                json.dump({"format": FORMAT, "variables": variables}, file, indent=2)
            os.replace(file.name, self.path)
        except OSError as error:
            raise UsageError(f"cannot save variables in {self.path}: {error.strerror}") from None
