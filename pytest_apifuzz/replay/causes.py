"""What findings have in common, as far as their answers show."""

import re

from pytest_apifuzz.model.case import leaves, spell
from pytest_apifuzz.wire.messages import Response


def is_about_null(oracle: str, field: str | None, answer: Response | None) -> bool:
    """A document that never says "nullable" is one fact, however many fields show it."""
    if oracle != "response-schema" or not field or answer is None or answer.json is None:
        return False
    place = re.escape(field).replace(r"\.\*", r"\.[^.]*")  # `.*` stands for any key of a map
    return any(leaf is None and re.fullmatch(place, spell(at)) for at, leaf in leaves(answer.json, ("body",)))
