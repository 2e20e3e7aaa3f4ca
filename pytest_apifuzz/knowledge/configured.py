"""Values that the user gave by name."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from pytest_apifuzz.generate.fields import Field, fields_of
from pytest_apifuzz.knowledge.routes import noun, positions, shape
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.model.case import ABSENT, Case, Pointer, spell
from pytest_apifuzz.model.refs import Ref
from pytest_apifuzz.scenario.factories import Factory
from pytest_apifuzz.scenario.model import Configured, Made
from pytest_apifuzz.spec.model import Operation


def configured_places(case: Case, names: Collection[str]) -> dict[Pointer, Configured]:
    """Where the names occur: `path.tenant_id` only there, `tenant_id` anywhere, and as `id` after `/tenants`."""
    if not names:
        return {}
    by_words = {words(name): name for name in names if "." not in name}
    places = {}
    for field in fields_of(case):
        if len(field.pointer) > 1 and isinstance(field.pointer[-1], str):
            spellings = (spell(field.pointer), f"{field.pointer[0]}.{field.name}", field.name)
            name = next((spelling for spelling in spellings if spelling in names), None)
            if name := name or by_words.get(words(field.name)) or by_words.get(_qualified(case.operation, field)):
                places[field.pointer] = Configured(name)
    return places


def with_configured(case: Case, values: Mapping[str, Any]) -> Case:
    for pointer, leaf in configured_places(case, values).items():
        if pointer[0] == "path" and isinstance(case.get(pointer), Ref):
            continue  # it is aimed at something that the run made
        if pointer[0] != "body" or case.get(pointer[:-1]) is not ABSENT:
            case = case.set(pointer, Made(leaf.name) if isinstance(values[leaf.name], Factory) else leaf)
    return case


def _qualified(operation: Operation, field: Field) -> tuple[str, ...]:
    if field.pointer[0] != "path":
        return ()
    return noun(shape(operation)[: positions(operation)[str(field.pointer[1])]]) + words(field.name)
