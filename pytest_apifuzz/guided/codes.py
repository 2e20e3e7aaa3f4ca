"""Codes that an earlier step made and did not show, such as one that is sent by mail.

Where the app compares the code itself, that comparison gives it away. This is for one that a database checks.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pytest_apifuzz.guided.looks import Input, Look
from pytest_apifuzz.lexicon.secret_names import secrecy
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Played, Ref, Selector, substitute

_MOST_CODES, _SHORTEST = 3, 4


def codes_for(look: Look, learned: set[str]) -> Iterator[tuple[Input, object, Case]]:
    """Each field that may take a code, with where one is made, and the request that has it there."""
    if not (look.case.after or (look.earlier and not look.played.succeeded)):
        return
    own = (one for one in look.inputs if one.step is look.case and type(one.value) in (str, int))
    for place in (one for one in own if secrecy(one.name) and not isinstance(one.symbol, Ref)):
        for earlier in look.earlier:
            watched = replace(earlier.case, watched=True)
            for name, value in _made_by(earlier)[:_MOST_CODES]:
                learned.add(value)  # If the step has the same next time, it has only loaded it.
                inside = Selector("inside", (name, -1))
                selector = Selector("parts", (), parts=("", inside)) if type(place.value) is str else inside
                case = substitute(look.case, {earlier.case: watched})
                yield place, (watched.operation, name), case.set(place.pointer, Ref(watched, selector, ours=True))


def _made_by(step: Played) -> list[tuple[str, str]]:
    readings = step.exchange.inside.readings if step.exchange.inside else ()
    made = {
        one.values[0]: one.test for one in readings if one.test.kind == "made" and type(one.values[0]) in (str, int)
    }
    known = step.response.text + step.exchange.request.text
    return [
        (test.name_of(0), str(value))
        for value, test in made.items()
        if len(str(value)) >= _SHORTEST and str(value) not in known
    ]
