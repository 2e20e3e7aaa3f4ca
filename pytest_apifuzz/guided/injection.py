"""`injection`: text from a request became SQL, a part of a shell command, or a path outside its folder.

The markers name nothing and are no valid code, so at most they cause an error. Not reported for text that the app
quotes, escapes or binds as a parameter, or for a command that is started without a shell.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from pytest_apifuzz.engine.plans import Plan, try_plan
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.fields import apply, label_of
from pytest_apifuzz.guided.looks import Input, Look
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.fields import FILES
from pytest_apifuzz.model.case import Case, Change, spell
from pytest_apifuzz.oracles.effect_relations import Injects
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.watch.effects import MARKED_PLACES
from pytest_apifuzz.wire.messages import Site

NAME = "injection"
_BREAKS = tuple(f"apifuzzx{middle}apifuzzy" for middle in "' \"")
_UP = "/".join([".."] * 16)
_MARKERS = {"statement": _BREAKS, "command": _BREAKS, "file": (f"{_UP}{MARKED_PLACES[0]}/x",)}
_TO_A_REAL_FILE = _UP + MARKED_PLACES[1]
"""An app that first asks whether the file exists opens no other. That question cannot be watched."""
_OUTCOMES = {
    "statement": "becomes part of an SQL statement",
    "command": "becomes part of a shell command",
    "file": "leads a file's path out of its folder",
}
_EXISTS = frozenset({"isfile", "is_file", "exists"})
_SHORTEST = 3


class Injection:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe

    def tasks(self, look: Look) -> Iterator[tuple[object, Callable[[], None]]]:
        """One for each input whose value was seen in a statement, a command or a path."""
        asks_for_a_file = any(
            not _EXISTS.isdisjoint(test.whole.names) for test in look.inside.by_test if test.kind == "truth"
        )
        for place in look.inputs if self._probe.settings.checks(NAME) else ():
            if type(place.value) not in (str, int):
                continue
            text = re.escape(str(place.value))
            seen = re.compile(text if len(text) >= _SHORTEST else rf"(?<![\w$]){text}\b", re.IGNORECASE)
            sites = {(effect.kind, effect.site) for effect in look.inside.effects if seen.search(effect.text)}
            is_read = only_asks(look.case.operation) and place.step is look.case and type(place.value) is str
            may_be_a_file = (
                asks_for_a_file or not FILES.isdisjoint(words(place.name)) or any(kind == "file" for kind, _ in sites)
            )
            for kind, site in sorted(sites, key=repr) if text else ():
                yield (NAME, place.key, kind, site), partial(self._try, look, place, kind, _MARKERS[kind])
            if is_read and may_be_a_file:
                yield (NAME, place.key), partial(self._try, look, place, "file", (_TO_A_REAL_FILE,))

    def _try(self, look: Look, place: Input, kind: str, markers: tuple[str, ...]) -> None:
        for marker in markers:
            if found := self._shown_by(look.changed((place, marker)), kind, marker):
                if place.step is look.case and not place.is_key:  # The other changes may not be needed.
                    plain = apply(self._probe.base, Change(place.pointer, marker, "", "", breaks_schema=False))
                    found = self._shown_by(plain, kind, marker) or found
                (plan, site), field = found, spell(place.pointer)
                source = f" from {place.step.operation.label}" * (place.step is not look.case)
                summary = f"{label_of(place.pointer)}{source} {_OUTCOMES[kind]}"
                shared = f"{kind} {site.function if site else field}"
                fault = Fault(NAME, summary, f"{kind} {field}", field, shared=shared, site=site)
                try_plan(plan, fault, self._probe, judges_answer=False)
                return

    def _shown_by(self, case: Case, kind: str, marker: str) -> tuple[Plan, Site | None] | None:
        case = replace(case, watched=True)
        self._probe.tidy()
        played, bug_if = self._probe.play(case, watching=False), Injects(case, kind, marker)
        effect = played and bug_if.effect_in(played.exchange)
        return (Plan([case], bug_if=bug_if), effect.site) if effect else None
