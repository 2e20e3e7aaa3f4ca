"""Whether a stored fault is still there."""

from __future__ import annotations

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.oracles import effect_relations as effect_relations  # Importing these makes them readable.
from pytest_apifuzz.oracles import list_relations as list_relations
from pytest_apifuzz.oracles.relations import holds, is_judged_by_relation, relation_of
from pytest_apifuzz.oracles.responses import still_shows
from pytest_apifuzz.scenario.model import Claim, Execution
from pytest_apifuzz.spec.model import Api


def bug_is_there(claim: Claim, execution: Execution, api: Api | None) -> bool:
    """For a built-in oracle or any check, and an execution that reached its last step."""
    response = execution.exchanges[-1].response
    if not is_judged_by_relation(claim):
        operation = api.by_label.get(claim.operation) if api else None
        return still_shows(claim, response, operation, execution.exchanges[-1].request)
    try:
        return holds(relation_of(claim, len(execution.exchanges)), execution.exchanges)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise UsageError("finding.check does not fit the steps; after adding or removing one, renumber it") from None
