"""What findings have in common, as far as their files show."""

import re

from pytest_apifuzz.model.case import leaves, spell
from pytest_apifuzz.scenario.model import Claim
from pytest_apifuzz.wire.messages import Response

IDENTITY = "identity"
"""The key of a finding's `check` that names its cause, and says how to know it again."""


def stored_cause(claim: Claim) -> str | None:
    stored = claim.check.get(IDENTITY)
    return str(stored.get("cause")) if isinstance(stored, dict) else None


def is_about_null(oracle: str, field: str | None, answer: Response | None) -> bool:
    """A document that never says "nullable" is one fact, however many fields show it."""
    if oracle != "response-schema" or not field or answer is None or answer.json is None:
        return False
    place = re.escape(field).replace(r"\.\*", r"\.[^.]*")  # `.*` stands for any key of a map
    return any(leaf is None and re.fullmatch(place, spell(at)) for at, leaf in leaves(answer.json, ("body",)))
