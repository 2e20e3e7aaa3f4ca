"""Reading OpenAPI Overlays, and applying them to a document."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from pytest_apifuzz.errors import UsageError, pasting_hint
from pytest_apifuzz.spec.documents import MOST_BYTES, parse
from pytest_apifuzz.spelling import nearest

Keys = tuple[str | int, ...]
"""The way from a document's root to one of its parts."""
_ACTION_KEYS = ("target", "description", "update", "copy", "remove")
GENERATOR = {"x-generator": "pytest-apifuzz"}
"""In the `info` of an overlay that a run wrote."""


@dataclass(frozen=True)
class Overlay:
    actions: list[dict[str, Any]]
    is_learned: bool
    """Whether a run wrote it."""


def read_overlay(path: Path) -> Overlay:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read the overlay {path}: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise UsageError(f"the overlay {path} is larger than {MOST_BYTES >> 20} MiB")
    data = parse(content, f"the overlay {path}")
    if problem := next(_problems(data), None):
        raise UsageError(f"{path} is not an OpenAPI Overlay: {problem}{pasting_hint(content.decode(errors='replace'))}")
    return Overlay(data["actions"], isinstance(info := data.get("info"), dict) and info.items() >= GENERATOR.items())


def _problems(data: Any) -> Iterator[str]:
    if not isinstance(data, dict) or "overlay" not in data:
        yield 'it has no "overlay" key'
    if not re.match(r"1(\.|$)", str(data["overlay"])):
        yield f"it has version {data['overlay']}; 1.0 and 1.1 are read"
    if not isinstance(data.get("actions"), list):
        yield 'it has no list of "actions"'
    for number, action in enumerate(data["actions"], 1):
        for key in action if isinstance(action, dict) else ():
            if key not in _ACTION_KEYS and not key.startswith("x-"):
                yield f"action {number} has the unknown key {key!r}; {nearest(key, _ACTION_KEYS)}"
        if not isinstance(action, dict) or not isinstance(action.get("target"), str):
            yield f'action {number} has no "target"'
        if not isinstance(action.get("remove", False), bool):
            yield f'"remove" in action {number} must be true or false'
        if not action.keys() & {"update", "copy", "remove"} or action.keys() >= {"update", "copy"}:
            yield f'action {number} needs one of "update", "copy" and "remove"'


class Overlays:
    """Applies its files in turn to one document, and remembers what came of that."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._overlays = [(path, read_overlay(path)) for path in paths]
        self.warnings: list[str] = []
        self.decided: set[Keys] = set()
        """The values that people's own overlays have set or removed, and the lists that they have shortened."""

    def __call__(self, document: Any) -> Any:
        document = unshared(document)
        for path, overlay in self._overlays:
            for number, action in enumerate(overlay.actions, 1):
                try:
                    targets = _select(action["target"], document)
                    decided = list(_apply(action, targets, document)) if targets else []
                except UsageError as error:
                    raise UsageError(f"action {number} of the overlay {path}: {error}") from None
                self.decided.update(() if overlay.is_learned else decided)
                if not targets:
                    self.warnings.append(f"action {number} of {path.name} matches nothing: {action['target']}")
        return document


def unshared(data: Any) -> Any:
    """A copy in which no part stands in two places, as it does with a YAML alias. `deepcopy` would keep that."""
    return json.loads(json.dumps(data))


def part_at(document: Any, keys: Keys) -> Any:
    return reduce(getitem, keys, document)


def merge(holder: Any, update: Any, keys: Keys = ()) -> Iterator[Keys]:
    """Into an object or an array, in place. Yields the place of each single value that it sets."""
    if isinstance(holder, list):
        holder += unshared(update if isinstance(update, list) else [update])
        return
    if not isinstance(update, dict):
        raise UsageError(f"{_named(keys)} is an object, so only an object can be merged into it")
    for key, value in update.items():
        if isinstance(holder.get(key), dict | list) and value is None:
            continue  # a key with nothing after it, as in the specification's own example
        if isinstance(value, dict) and not isinstance(holder.get(key), dict | list):
            holder[key] = {}
        if isinstance(holder.get(key), dict) or (isinstance(holder.get(key), list) and isinstance(value, dict | list)):
            yield from merge(holder[key], value, (*keys, key))
        else:
            holder[key] = unshared(value)
            yield from () if isinstance(value, list) else [(*keys, key)]


def _apply(action: dict[str, Any], targets: list[Keys], document: Any) -> Iterator[Keys]:
    if action.get("remove"):
        if () in targets:
            raise UsageError("the whole document cannot be removed")
        # From the end, so that the positions of the others stay right.
        for keys in sorted(targets, reverse=True):
            del part_at(document, keys[:-1])[keys[-1]]
            yield keys[:-1] if isinstance(keys[-1], int) else keys
    elif action.keys() & {"update", "copy"}:
        update = _copied(str(action["copy"]), document) if "copy" in action else action["update"]
        for keys in sorted(targets, reverse=True):
            if isinstance(target := part_at(document, keys), dict | list):
                yield from merge(target, update, keys) if update is not None else ()
            else:
                part_at(document, keys[:-1])[keys[-1]] = unshared(update)
                yield keys


def _copied(source: str, document: Any) -> Any:
    if len(found := _select(source, document)) != 1:
        raise UsageError(f'"copy" must match one part of the document, but {source} matches {len(found)}')
    return unshared(part_at(document, found[0]))


def _select(expression: str, document: Any) -> list[Keys]:
    import jsonpath

    if not expression.lstrip().startswith("$"):
        raise UsageError(f"{expression!r} is not a JSONPath, which starts with $, as in $.paths['/pets'].get")
    try:
        found = [_place(match) for match in jsonpath.finditer(expression, document)]
    except (jsonpath.JSONPathError, re.error, RecursionError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{expression!r} is not a JSONPath, such as $.paths['/pets'].get: {cause}") from None
    return list(dict.fromkeys(keys for keys in found if keys is not None))


def _place(match: Any) -> Keys | None:
    """The library also takes `[200]` for the key "200". And it selects names and letters, which have no place."""
    if match.parent is None:
        return ()
    holder, key, above = match.parent.obj, match.parts[-1], _place(match.parent)
    if above is not None and (isinstance(holder, list) or (isinstance(holder, dict) and str(key) in holder)):
        return (*above, key if isinstance(holder, list) else str(key))
    return None


def _named(keys: Keys) -> str:
    return ".".join(map(str, keys)) or "the document"
