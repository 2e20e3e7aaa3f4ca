"""How a value that was seen inside the app gets into a request. One that may be a secret is never written down."""

from __future__ import annotations

import json
import os
import re
from dataclasses import replace
from typing import Any

from pytest_apifuzz.engine.server.provenance import documented
from pytest_apifuzz.generate.addresses import DOCUMENTATION, disarmed
from pytest_apifuzz.guided.looks import Input, Look, Origin
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.knowledge.variations import same_as
from pytest_apifuzz.lexicon import is_date
from pytest_apifuzz.lexicon.secret_names import looks_random, secrecy
from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.model.refs import Ref, Selector, unique_places
from pytest_apifuzz.watch.model import Test, values_of
from pytest_apifuzz.watch.source import names_a_secret
from pytest_apifuzz.watch.watcher import Watcher

_GAP = "\0\0"
_WORD, _READ = re.compile(r"[\w-]+"), 50_000
_LONG_NUMBER = 100_000
_NOBODYS = re.compile(r"(?<![\w.-])[\w.-]{0,200}\b(example\.(com|org|net)|\.example|\.test|\.invalid)(?![\w.-])")


class Learner:
    def __init__(self, watcher: Watcher, memory: Memory) -> None:
        self._watcher, self._memory, self._leads = watcher, memory, memory.leads
        self._words, self._answers_read = set[str](), 0
        self._first_values: dict[tuple[Test, int], list[Any]] = {}
        self._without_actions: set[tuple[Test, Any]] = set()

    def is_public(self, value: Any, test: Test, place: Input) -> bool:
        """Whether it may stand in a report and a replay file."""
        text = str(value)
        if value is None or isinstance(value, bool) or text in documented(place.step.operation):
            return True
        is_secret = test.whole.is_about_a_secret or names_a_secret(place.name) or self._watcher.calls_secret(value)
        if is_secret and len(text) > 2:
            return False
        if len(text) <= 2 or self._watcher.spells_out(value):
            return not looks_random(text, uuid=True)
        if text in os.environ.values() or any(map(secrecy, (place.name, *test.whole.names))):
            return False
        if type(value) is not str:
            return bool(abs(value) < _LONG_NUMBER)
        # To mask a word that the API shows anyway would spoil its answers in reports and baselines.
        is_word = bool(_WORD.fullmatch(text)) and not looks_random(text, uuid=True)
        return is_date(text) or (is_word and text.lower() in self._shown_words())

    def is_fit_as_item(self, value: Any, test: Test, place: Input) -> bool:
        """Whether it may be added to a list as it is."""
        is_single = type(value) in (str, int, float)
        return is_single and self.is_public(value, test, place) and not names_a_real_host(str(value))

    def may_match(self, pattern: str) -> bool:
        """A text that matches a pattern has the pattern's words, and those may have been put in at run time."""
        words = re.findall(r"[A-Za-z0-9]{3,}", re.sub(r"\\.|\[.*?\]|\{.*?\}|<\w+>", " ", pattern))
        return all(self._watcher.has_in_a_constant(word) and not looks_random(word) for word in words)

    def _shown_words(self) -> set[str]:
        """Those of the document, and of each operation's first success."""
        answers = [one.response.text[:_READ] for one in list(self._memory.successes.values())[self._answers_read :]]
        texts = [*answers, *([] if self._words else [json.dumps(self._memory.graph.document, default=str)])]
        self._answers_read += len(answers)
        self._words.update(word for text in texts for word in _WORD.findall(text.lower()))
        return self._words

    def is_constant(self, value: Any) -> bool:
        return self._watcher.spells_out(value)

    def is_stored(self, value: Any) -> bool:
        """Whether the app has it only because the run sent it."""
        return type(value) is str and self._leads.is_our_own(value) and not self.is_constant(value)

    def note(self, look: Look, test: Test, operand: int) -> None:
        if (test, operand) not in self._first_values:
            self._first_values[test, operand] = values_of(look.inside.by_test[test], operand)

    def value_for(self, look: Look, origin: Origin, test: Test, operand: int, wanted: Any) -> Any:
        """What to put in the origin's place so that the app sees `wanted`, which that operand had. Or `ABSENT`."""
        place, value = origin.input, origin.put(wanted)
        if value is None or (type(value) is str and names_a_real_host(value, place.value)):
            return ABSENT
        for earlier in look.earlier if value == wanted and place.step is look.case and not place.is_key else ():
            if at := next((at for at in unique_places(earlier.case) if earlier.sent.get(at) == wanted), None):
                return same_as(earlier.case, at)
        if look.spells_out(wanted):
            return value
        if self.is_stored(wanted):
            return ABSENT
        if self.is_public(wanted, test, place):
            self.remember(place, wanted, value)
            return value
        return (
            self._hidden(look, origin, test, operand, wanted)
            if place.step is look.case and not place.is_key
            else ABSENT
        )

    def remember(self, place: Input, *values: Any) -> None:
        """The safety guard asks which values were learned."""
        known = documented(place.step.operation)
        self._leads.learned |= {str(value) for value in values if type(value) in (str, int)} - known

    def _hidden(self, look: Look, origin: Origin, test: Test, operand: int, wanted: Any) -> Any:
        """A reference to the same request, which is sent first to see the value anew."""
        name, frame = test.name_of(operand), origin.put(_GAP)
        values = look.inside.values(name)
        if (
            wanted not in values
            or type(frame) is not str
            or frame.replace(_GAP, str(wanted)) != str(origin.put(wanted))
        ):
            return ABSENT
        item = -1 - values[::-1].index(wanted)
        if not look.case.after:
            self._without_actions.add((test, wanted))
        elif (test, wanted) in self._without_actions:
            return ABSENT  # The actions have not made it.
        is_one_of_many = test.kind != "==" or len(values) > 1
        if is_one_of_many and looks_random(str(wanted), uuid=True) and origin.input.pointer[0] != "header":
            # A table of tokens may hold those of real users. The newest is ours if it was not there at first.
            is_ours = item == -1 and wanted not in self._first_values.get((test, operand), values)
            if not (is_ours or (item == -1 and only_asks(look.case.operation))):
                return ABSENT
        for earlier in look.earlier if frame == _GAP else ():
            if at := next((at for at, shown in earlier.shown.items() if shown == wanted), None):
                return Ref(earlier.case, Selector("response", at))
        inside, (before, _, after) = Selector("inside", (name, item)), frame.partition(_GAP)
        is_as_sent = frame == _GAP and (type(wanted) is str or type(origin.input.value) is not str)
        selector = inside if is_as_sent else Selector("parts", (), parts=(before, inside, after))
        self._leads.learned.add(str(origin.put(wanted)))
        return Ref(replace(look.case, watched=True), selector, ours=bool(look.earlier))


def names_a_real_host(text: str, before: Any = "") -> bool:
    """The app may call it. Only a mailbox that we made up may have the domain that the app asks for."""
    text = _NOBODYS.sub("example.invalid", text).replace("@example.invalid", f"@{DOCUMENTATION}")
    mailbox, at, domain = text.partition("@")
    if at and mailbox and str(before).startswith(mailbox) and re.fullmatch(r"[\w.-]+", domain):
        return False
    return disarmed(text) != text
