"""Reads settings files into plain tables, which settings.py then checks."""

from __future__ import annotations

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_apifuzz.errors import UsageError, pasting_hint
from pytest_apifuzz.spelling import nearest

_PATH_KEYS = (
    *("spec", "overlay", "replay", "baseline", "known", "server-log", "source", "out", "ca-bundle"),
    *("client-cert", "client-key", "client-certs", "other-client-cert", "other-client-key"),
)
_COMMAND_KEYS = ("auth-command", "other-auth-command")
_RESTTESTGEN_KEYS = {
    "logVerbosity": "log-level",
    "testingSessionName": "run-name",
    "outputPath": "out",
    "specificationFileName": "spec",
    "authCommand": "auth-command",
    "strategyName": "strategy",
    "qualifiableNames": "qualifiable-names",
    "odgFileName": "graph-file",
}
_RESTTESTGEN_VALUES = {
    ("log-level", "warn"): "warning",
    ("strategy", "nominalanderrorstrategy"): "",
    ("strategy", "massassignmentsecuritytestingstrategy"): "mass-assignment",
}


def dashed(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("_", "-"): value for key, value in table.items()}


def project_layers(start: Path, config_file: str | Path | None = None) -> list[dict[str, Any]]:
    """The settings in the nearest pyproject.toml at or above `start`, then those in a file that the user named."""
    projects = [path for folder in (start, *start.parents) if (path := folder / "pyproject.toml").is_file()]
    named = [Path(config_file).expanduser().absolute()] if config_file else []
    return [read_settings_file(path) for path in projects[:1] + named]


def read_settings_file(path: Path) -> dict[str, Any]:
    """The `[tool.apifuzz]` table, the whole of a TOML file that is ours alone, or RestTestGen's JSON."""
    is_json, text = path.suffix.lower() == ".json", ""
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = json.loads(text) if is_json else tomllib.loads(text)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot read the settings in {path} (UTF-8 {'JSON' if is_json else 'TOML'}): {error}{pasting_hint(text)}"
        ) from None
    if not is_json and isinstance(table.get("tool", {}), dict) and (path.name == "pyproject.toml" or "tool" in table):
        tools = {name.lower(): entry for name, entry in table.get("tool", {}).items()}
        if "apifuzz" not in tools and path.name != "pyproject.toml":
            raise UsageError(f"{path} has no [tool.apifuzz] table")
        table = tools.get("apifuzz", {})
    if not isinstance(table, dict):
        raise UsageError(f"the settings in {path} must be a table of keys and values")
    return relative_to(path.parent, _from_resttestgen(table, path) if is_json else table)


def _from_resttestgen(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    # RestTestGen reads openapi.json unless told otherwise, and always writes its graph.
    native: dict[str, Any] = {"spec": "openapi.json", "graph-file": "odg.dot", "write": "dot"}
    for key, value in table.items():
        if key not in _RESTTESTGEN_KEYS:
            raise UsageError(f"{path}: unknown key {key!r}; {nearest(key, _RESTTESTGEN_KEYS)}")
        name = _RESTTESTGEN_KEYS[key]
        if value not in (None, ""):
            native[name] = _RESTTESTGEN_VALUES.get((name, str(value).strip().lower()), value)
    return native


def is_served(spec: str) -> bool:
    """Whether it is a path on the target: it starts with a slash, and names no file or pipe on this machine."""
    return spec.startswith("/") and (os.path.isdir(spec) or not os.path.exists(spec))


def relative_to(folder: Path, table: Mapping[str, Any]) -> dict[str, Any]:
    """Anchor the table's paths and commands in the folder of the file that holds it."""

    def anchored(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [anchored(entry) for entry in value]
        if isinstance(value, Mapping):
            return {key: anchored(entry) for key, entry in value.items()}
        text = str(value)
        return text if not text or "://" in text or text.startswith("${") else str(folder / Path(text).expanduser())

    table = dashed(table)
    paths = {key: anchored(table[key]) for key in _PATH_KEYS if table.get(key)}
    if isinstance(spec := paths.get("spec"), str) and spec != (typed := str(table["spec"])):
        if is_served(typed):
            paths["spec"] = typed  # To a server, a last slash makes a difference.
        elif not os.path.isfile(spec):
            paths["spec"] = os.path.relpath(spec)  # A mistyped name must not become a path on the server.
    commands = {key: {"line": table[key], "folder": folder} for key in _COMMAND_KEYS if table.get(key)}
    return table | paths | commands
