"""The one list of built-in parts. Users add theirs to the same lists, through `pytest_apifuzz_extend`."""

from __future__ import annotations

from pytest_apifuzz.checks.auth_ignored import AuthIgnored
from pytest_apifuzz.checks.broken_link import BrokenLink
from pytest_apifuzz.checks.cross_user import CrossUser
from pytest_apifuzz.checks.data_leak import DataLeak
from pytest_apifuzz.checks.filtering import Filtering
from pytest_apifuzz.checks.leaked_create import LeakedCreate
from pytest_apifuzz.checks.lost_write import LostWrite
from pytest_apifuzz.checks.mass_assignment import MassAssignment
from pytest_apifuzz.checks.not_idempotent import NotIdempotent
from pytest_apifuzz.checks.paging import Paging
from pytest_apifuzz.checks.precondition_ignored import PreconditionIgnored
from pytest_apifuzz.checks.race import Race
from pytest_apifuzz.checks.refused_write import RefusedWrite
from pytest_apifuzz.checks.side_effect import SideEffect
from pytest_apifuzz.checks.sorting import Sorting
from pytest_apifuzz.checks.use_after_delete import UseAfterDelete
from pytest_apifuzz.checks.wrong_parent import WrongParent
from pytest_apifuzz.engine.parts import Parts
from pytest_apifuzz.engine.plans import RunChecks
from pytest_apifuzz.generate.plausible import BUILT_IN_PROVIDERS
from pytest_apifuzz.generate.sweep import BUILT_IN_OPERATORS
from pytest_apifuzz.guided.strategy import Guided
from pytest_apifuzz.knowledge.processors import BUILT_IN_PROCESSORS
from pytest_apifuzz.knowledge.sorters import BUILT_IN_SORTERS
from pytest_apifuzz.oracles.responses import BUILT_IN_ORACLES
from pytest_apifuzz.search.conflicts import Conflicts
from pytest_apifuzz.search.examples import Examples
from pytest_apifuzz.search.fuzz import Fuzz
from pytest_apifuzz.search.sequences import Sequences
from pytest_apifuzz.search.stored_values import StoredValues
from pytest_apifuzz.search.sweep import Sweep


def built_in_parts() -> Parts:
    return Parts(
        strategies=[
            Guided(is_early=True),
            Examples(),
            Sweep(),
            RunChecks("authentication", share=0.4, also_in="sweep"),
            RunChecks("cross-user", share=0.4, also_in="sweep"),
            RunChecks("mass-assignment", share=1),
            Conflicts(),
            RunChecks("lifecycle", share=2),
            RunChecks("lists", share=1),
            Sequences(),
            StoredValues(),
            Fuzz(),  # late, because it can use whatever cases the others leave
            Guided(),  # last, because it starts from what all the others have found
        ],
        value_providers=list(BUILT_IN_PROVIDERS),
        mutation_operators=list(BUILT_IN_OPERATORS),
        response_processors=list(BUILT_IN_PROCESSORS),
        sorters=list(BUILT_IN_SORTERS),
        oracles=[*BUILT_IN_ORACLES, DataLeak()],
        checks=[
            AuthIgnored(),
            CrossUser(),
            MassAssignment(),
            WrongParent(),
            UseAfterDelete(),
            LostWrite(),
            LeakedCreate(),
            SideEffect(),
            RefusedWrite(),
            NotIdempotent(),
            PreconditionIgnored(),
            BrokenLink(),
            DataLeak(),
            Race(),
            Paging(),
            Filtering(),
            Sorting(),
        ],
    )
