"""Fuzz an OpenAPI service from pytest, and keep each bug as a test.

The names here are for writing extensions. Every pytest run imports this file, so each is loaded at first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_apifuzz.engine.plans import Plan as Plan
    from pytest_apifuzz.engine.probe import Probe as Probe
    from pytest_apifuzz.engine.resource import Resource as Resource
    from pytest_apifuzz.engine.trial import Trial as Trial
    from pytest_apifuzz.engine.trial import Unavailable as Unavailable
    from pytest_apifuzz.generate.fields import Field as Field
    from pytest_apifuzz.knowledge.processors import Offer as Offer
    from pytest_apifuzz.model.case import ABSENT as ABSENT
    from pytest_apifuzz.model.case import Case as Case
    from pytest_apifuzz.model.case import Change as Change
    from pytest_apifuzz.model.refs import Played as Played
    from pytest_apifuzz.model.refs import Selector as Selector
    from pytest_apifuzz.oracles.list_relations import Exceeds as Exceeds
    from pytest_apifuzz.oracles.list_relations import Lacks as Lacks
    from pytest_apifuzz.oracles.list_relations import Lists as Lists
    from pytest_apifuzz.oracles.list_relations import Miscounts as Miscounts
    from pytest_apifuzz.oracles.list_relations import Repeats as Repeats
    from pytest_apifuzz.oracles.list_relations import Rows as Rows
    from pytest_apifuzz.oracles.list_relations import SameItems as SameItems
    from pytest_apifuzz.oracles.list_relations import Unsorted as Unsorted
    from pytest_apifuzz.oracles.model import Fault as Fault
    from pytest_apifuzz.oracles.model import Observation as Observation
    from pytest_apifuzz.oracles.relations import Accepted as Accepted
    from pytest_apifuzz.oracles.relations import AcceptedCopies as AcceptedCopies
    from pytest_apifuzz.oracles.relations import Differs as Differs
    from pytest_apifuzz.oracles.relations import Matches as Matches
    from pytest_apifuzz.oracles.relations import Mentions as Mentions
    from pytest_apifuzz.oracles.relations import Refused as Refused
    from pytest_apifuzz.oracles.relations import Relation as Relation
    from pytest_apifuzz.oracles.relations import Same as Same
    from pytest_apifuzz.oracles.relations import Shows as Shows
    from pytest_apifuzz.oracles.relations import Status as Status
    from pytest_apifuzz.plugin.extensions import Extensions as Extensions
    from pytest_apifuzz.replay.player import ReplayResult as ReplayResult
    from pytest_apifuzz.scenario.model import Unique as Unique

_NAMES = {
    "engine.plans": "Plan",
    "engine.probe": "Probe",
    "engine.resource": "Resource",
    "engine.trial": "Trial Unavailable",
    "model.case": "ABSENT Case Change",
    "generate.fields": "Field",
    "knowledge.processors": "Offer",
    "model.refs": "Played Selector",
    "oracles.list_relations": "Exceeds Lacks Lists Miscounts Repeats Rows SameItems Unsorted",
    "oracles.model": "Fault Observation",
    "oracles.relations": "Accepted AcceptedCopies Differs Matches Mentions Refused Relation Same Shows Status",
    "plugin.extensions": "Extensions",
    "replay.player": "ReplayResult",
    "scenario.model": "Unique",
}


def __getattr__(name: str) -> object:
    for module, names in _NAMES.items():
        if name in names.split():
            from pytest_apifuzz.plain_imports import plain_imports

            with plain_imports():
                return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
