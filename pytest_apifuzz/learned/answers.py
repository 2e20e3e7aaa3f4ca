"""The statuses and the nulls that the server sends and the document omits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pytest_apifuzz.model.case import Pointer, dig
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.oracles.contract import contents_for
from pytest_apifuzz.oracles.discriminators import selections
from pytest_apifuzz.oracles.model import Observation
from pytest_apifuzz.oracles.responses import BUILT_IN_ORACLES, examine
from pytest_apifuzz.oracles.violations import folded, violations
from pytest_apifuzz.settings import OperationSettings
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.model import Api, Operation
from pytest_apifuzz.spec.overlays import Keys
from pytest_apifuzz.spec.positions import branch_for, child_of
from pytest_apifuzz.spec.schema import Schema

_ORACLES = ("undocumented-status", "response-schema")


class AnswerGaps:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._oracles = [oracle for oracle in BUILT_IN_ORACLES if oracle.name in _ORACLES]
        self._reached: set[Operation] = set()
        self._nulls: dict[int, str] = {}
        """By the `id` of the document's schema that forbids the null."""
        self.statuses: set[tuple[str, int]] = set()

    def notice(self, played: Played) -> None:
        operation, response = played.case.operation, played.response
        if played.succeeded:
            self._reached.add(operation)
        if (answer := operation.answer_for(response.status)) is None:
            # A documented redirect would count as a success, though it may only lead to a login page.
            is_new = response.status // 100 in (2, 4) and (operation.label, response.status) not in self.statuses
            if is_new and self._is_faulted(played):
                self.statuses.add((operation.label, response.status))
        elif b"null" in response.body and self._is_faulted(played):
            for content in contents_for(answer.contents, response)[:1]:
                for source, name in _forbidden_nulls(content.schema, response.json):
                    self._nulls[id(source)] = min(name, self._nulls.get(id(source), name))

    def nulls(self) -> list[tuple[str, Keys | None]]:
        found = [(id(part), keys) for keys, part in _objects(self._api.data, ()) if id(part) in self._nulls]
        elsewhere = self._nulls.keys() - dict(found).keys()
        return [*((self._nulls[key], keys) for key, keys in found), *((self._nulls[key], None) for key in elsewhere)]

    def _is_faulted(self, played: Played) -> bool:
        """The oracles know which answers come from a router or a proxy, and so say nothing about the operation."""
        seen = Observation(played.sent, played.exchange, OperationSettings(), played.case.operation in self._reached)
        return bool(examine(seen, self._oracles))


def _forbidden_nulls(schema: Schema, body: Any) -> Iterator[tuple[object, str]]:
    """Each schema that forbids one, as the document has it, with the field's name."""
    for place, exact in [((), schema), *((one.pointer, one.schema) for one in selections(schema, body))]:
        value = dig(body, place)
        for pointer in (violation.pointer for violation in violations(exact, value)):
            if pointer and dig(value, pointer) is None:
                name = folded(exact, value, pointer)[1]
                yield from ((source, name) for source in _sources(exact, _declaration(exact, value, pointer)))


def _declaration(schema: Schema, value: Any, pointer: Pointer) -> Json:
    """Not a `Schema`, which is one and the same for all places that have only the same `$ref`."""
    holder, key = branch_for(schema, value), pointer[0]
    if pointer[1:]:
        return _declaration(child_of(holder, key), value[key], pointer[1:])
    if isinstance(key, int):
        found = (*holder.flat.get("prefixItems", ())[key:], holder.flat.get("items"))[0]
    else:
        found = holder.flat.get("properties", {}).get(key, holder.flat.get("additionalProperties"))
    return found or {}


def _sources(near: Schema, data: Json) -> Iterator[object]:
    """A property that several parts of an `allOf` declare has several."""
    if data and not near.family.wrap(data).accepts(None):
        if (source := near.family.dialect.source_of(data)) is not None:
            yield source
        else:
            yield from (source for part in data.get("allOf", ()) for source in _sources(near, part))


def _objects(data: Any, keys: Keys) -> Iterator[tuple[Keys, Json]]:
    if isinstance(data, dict):
        yield keys, data
    for key, part in data.items() if isinstance(data, dict) else enumerate(data):
        if isinstance(part, dict | list):
            yield from _objects(part, (*keys, key))
