"""An answer's schema as plain JSON, so that a replay file can judge the answer without the document."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from pytest_apifuzz.spec.dialect import DEFS, ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, Dialect, Json
from pytest_apifuzz.spec.schema import Schema, Schemas

_PROSE = ("title", "description", "examples", "default", "deprecated")


@cache
def exported(schema: Schema) -> Json:
    """With the definitions that its references and its discriminators lead to, and without prose."""
    dialect, pending = schema.family.dialect, list[str]()

    def bare(data: Any) -> Any:
        if data is False:
            return data
        pending.extend(filter(None, [data.get("$ref"), *data.get("x-selects", ("", {}))[1].values()]))
        kept = {key: value for key, value in data.items() if key not in _PROSE}
        kept |= {key: bare(data[key]) for key in ONE_SCHEMA if key in data}
        kept |= {key: list(map(bare, data[key])) for key in SCHEMA_LISTS if key in data}
        return kept | {key: {name: bare(one) for name, one in data[key].items()} for key in SCHEMA_MAPS if key in data}

    root, definitions = bare(schema.data), dict[str, Json]()
    for reference in pending:
        if (key := reference.removeprefix(DEFS)) not in definitions:
            definitions[key] = {"title": dialect.name(reference), **bare(dialect.definition(reference))}
    return root | {"$defs": definitions} if definitions else dict(root)


def imported(data: Mapping[str, Any]) -> Schema:
    return Schemas(_Stored(data.get("$defs", {}))).wrap({key: data[key] for key in data if key != "$defs"})


class _Stored(Dialect):
    """A dialect whose schemas are all translated already."""

    def __init__(self, definitions: Mapping[str, Json]) -> None:
        self.direction = "response"
        self._stored = definitions

    def definition(self, reference: str) -> Json:
        return self._stored[reference.removeprefix(DEFS)]

    def name(self, reference: str) -> str:
        return str(self.definition(reference).get("title", ""))
