"""What the ways to answer a test have in common: finding the input, and putting a value there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pytest_apifuzz.guided.learning import Learner, names_a_real_host
from pytest_apifuzz.guided.looks import Edit, Look, Origin
from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.model.refs import Ref
from pytest_apifuzz.watch.model import Reading


class Proposal(NamedTuple):
    """Changes that should make a test come out the other way."""

    aim: object
    """With the test and the places, it tells this proposal from others. It has no random part."""
    edits: tuple[Edit, ...]


class Proposer:
    def __init__(self, look: Look, reading: Reading, learner: Learner) -> None:
        self.look, self.reading, self.test, self.learner = look, reading, reading.test, learner

    def origins(self, operand: int, seen: Any) -> list[Origin]:
        return self.look.origins(seen, self.test.operands[operand])

    def learned(self, origin: Origin, operand: int, wanted: Any, aim: object = "") -> Iterator[Proposal]:
        """`wanted` is a value of that operand, and may be a secret."""
        if type(wanted) not in (str, int, float, bool):
            return
        place, is_constant = origin.input, self.learner.is_constant(wanted)
        is_fixed = not self.test.operands[operand].names or (self.test.kind == "==" and is_constant)
        if isinstance(place.symbol, Ref) and not is_fixed:
            return  # The keys of other records lead nowhere new.
        if (value := self.learner.value_for(self.look, origin, self.test, operand, wanted)) is ABSENT:
            return
        if len(place.text) > 1 and place.text in str(wanted).lower() and not is_constant:
            wanted = None  # What the app has made of the input would be new each time, without end.
        elif isinstance(value, Ref):
            wanted = value.selector.pointer, *(step.operation for step in self.look.case.after[-1:])
        is_text = type(place.value) is str and type(value) in (int, float) and place.field
        yield Proposal((aim, wanted), ((place, str(value) if is_text else value),))

    def made_up(self, origins: Sequence[Origin], wanted: Any, aim: object) -> Iterator[Proposal]:
        """`wanted` is our own choice."""
        for place, put in origins:
            value = put(wanted)
            if not (isinstance(place.symbol, Ref) or value is None or names_a_real_host(str(value), place.value)):
                if type(value) is str:
                    self.learner.remember(place, value)
                yield Proposal(aim, ((place, value),))
