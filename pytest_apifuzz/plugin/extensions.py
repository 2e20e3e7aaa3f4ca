"""The replaceable parts of a run: the built-in ones, and those that hooks add."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import pytest

from pytest_apifuzz.built_in import built_in_parts
from pytest_apifuzz.engine.parts import Parts
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.report.outputs import BUILT_IN_WRITERS, Writer
from pytest_apifuzz.report.writers import chosen_writers
from pytest_apifuzz.scenario.runner import Adjuster
from pytest_apifuzz.settings import ORACLES, Settings, nearest


@dataclass
class Extensions(Parts):
    """A list for each kind of part."""

    writers: list[Writer] = field(default_factory=list)
    adjusters: list[Adjuster] = field(default_factory=list)
    """Each is given a request before it is sent, and returns the one to send."""


@pytest.hookimpl(tryfirst=True)
def pytest_apifuzz_extend(extensions: Extensions) -> None:
    built_in = built_in_parts()
    for kind in fields(built_in):
        getattr(extensions, kind.name).extend(getattr(built_in, kind.name))
    extensions.writers += BUILT_IN_WRITERS


def load_extensions(config: pytest.Config, settings: Settings) -> Extensions:
    """Raises `UsageError` if the settings name a part that does not exist."""
    if not config.pluginmanager.has_plugin(__name__):
        config.pluginmanager.register(sys.modules[__name__])
    extensions = Extensions()
    config.hook.pytest_apifuzz_extend(extensions=extensions, config=config)
    _names([*extensions.writers, *extensions.mutation_operators])
    # A user's strategy reports faults under its own name.
    own_strategies = set(_names(extensions.strategies)) - set(_names(built_in_parts().strategies))
    oracles = [*ORACLES, *_names([*extensions.oracles, *extensions.checks]), *own_strategies]
    for table in settings, *settings.operations.values():
        _check("enable", "oracle", table.enable, oracles)
        _check("disable", "oracle", table.disable, oracles)
    _check("ignore", "oracle", [rule.oracle for rule in settings.ignore if rule.oracle], oracles)
    _check("strategy", "strategy", settings.strategy, _names(extensions.strategies))
    _check("sorter", "sorter", [settings.sorter], _names(extensions.sorters))
    chosen_writers(settings, extensions.writers)
    return extensions


def _names(parts: Sequence[Any]) -> list[str]:
    for part in parts:
        name = getattr(part, "name", None)
        if not isinstance(name, str) or name != name.lower():
            raise UsageError(f"the extension {part!r} needs a `name`, in lower case")
    return [part.name for part in parts]


def _check(key: str, kind: str, given: Iterable[str], known: list[str]) -> None:
    for name in given:
        if name.lower() not in known:
            raise UsageError(f"bad setting: {key}: unknown {kind} {name!r}; {nearest(name, known)}")
