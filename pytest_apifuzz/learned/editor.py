"""Changes a copy of a document, and keeps each change as an action of an overlay."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import jsonpath

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.overlays import Keys, merge, part_at, unshared

_MOST_HOPS = 20


class _Overruled(Exception):
    """An overlay of the user's has said otherwise."""


class Editor:
    """What cannot be found in the root document, or is no object there, raises `LookupError`."""

    def __init__(self, document: Json, decided: Collection[Keys]) -> None:
        self.document, self._decided = document, decided
        self.actions: list[Json] = []
        self.left_out: list[str] = []

    @contextmanager
    def change(self, keys: Keys, subject: str) -> Iterator[None]:
        """Goes around edits beneath these keys. Either all of them are made, or none."""
        count, part = len(self.actions), Json()
        try:
            before = unshared(part := self.object_at(keys))
            yield
        except (LookupError, UsageError, _Overruled) as error:
            del self.actions[count:]
            if part:
                part.clear()
                part |= before
            self.left_out += [] if isinstance(error, _Overruled) else [subject]

    def object_at(self, keys: Keys) -> Json:
        try:
            if isinstance(part := part_at(self.document, keys), dict):
                return part
        except TypeError:
            pass
        raise LookupError(keys)

    def update(self, keys: Keys, update: Json, description: str, without: Iterable[str] = ()) -> None:
        """An overlay adds to a list, so one that is to be replaced must be named in `without`."""
        part = self.object_at(keys)
        for key in [key for key in without if key in part]:
            self.remove((*keys, key), "Makes room for the next update.")
        self.actions.append({"target": self._target(keys), "description": description, "update": unshared(update)})
        places = [*merge(part, update, keys), *((*keys, key) for key in update)]
        self._check(place[:end] for place in places for end in range(len(keys) + 1, len(place) + 1))

    def remove(self, keys: Keys, description: str) -> None:
        self._check([keys])
        self.actions.append({"target": self._target(keys), "description": description, "remove": True})
        del part_at(self.document, keys[:-1])[keys[-1]]

    def followed(self, part: Any) -> Json:
        """What a reference stands for, or the part itself."""
        for _ in range(_MOST_HOPS):
            if not isinstance(part, dict) or not str(part.get("$ref", "#")).startswith("#"):
                break
            if "$ref" not in part:
                return part
            try:
                part = jsonpath.JSONPointer(unquote(part["$ref"][1:]), unicode_escape=False).resolve(self.document)
            except jsonpath.JSONPointerError:
                break
        raise LookupError(part)

    def own(self, keys: Keys) -> Keys:
        """Puts a copy in place of a reference, so that an edit beneath it reaches no other operation."""
        if "$ref" in (part := self.object_at(keys)):
            copy = {key: value for key, value in self.followed(part).items() if key not in part}
            self.update(keys, copy, f"A copy of {part['$ref']}, which other operations may share.", ["$ref"])
        return keys

    def _check(self, places: Iterable[Keys]) -> None:
        if any(place in self._decided for place in places):
            raise _Overruled

    def _target(self, keys: Keys) -> str:
        """A parameter goes by its name, because its position changes with the document."""
        target, part = "$", self.document
        for holder, key in zip(("", *keys), keys, strict=False):
            part = part[key]  # type: ignore[index]
            if isinstance(key, str):
                target += f".{key}" if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else f"[{_quoted(key)}]"
            elif holder == "parameters" and "$ref" in part:
                target += f"[?(@['$ref'] == {_quoted(part['$ref'])})]"
            elif holder == "parameters" and part.keys() >= {"name", "in"}:
                target += f"[?(@.name == {_quoted(part['name'])} && @['in'] == {_quoted(part['in'])})]"
            else:
                target += f"[{key}]"
        return target


def _quoted(text: object) -> str:
    return "'" + json.dumps(str(text), ensure_ascii=False)[1:-1].replace('\\"', '"').replace("'", "\\'") + "'"
