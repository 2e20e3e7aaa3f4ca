"""A user who may be changed or deleted, for the operations on one's own account.

The user comes from `apifuzz_new_user`. Otherwise the steps that sign one up and log in are prerequisites of the case.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import Field, fields_of
from pytest_apifuzz.generate.formats import ends_in
from pytest_apifuzz.generate.plausible import plausible
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import destroys, shape
from pytest_apifuzz.lexicon import plain_words, words
from pytest_apifuzz.lexicon.paths import CALLER, CALLER_UNLESS_KEYED, LOGGING_IN, LOGGING_IN_BY_PASSWORD, SIGNING_UP
from pytest_apifuzz.model.case import ABSENT, Case, Pointer
from pytest_apifuzz.model.refs import Played, Ref, Selector, sent_by, unique_places
from pytest_apifuzz.spec.model import Operation

_PASSWORD, _USER_NAME = "password|passwd|pwd", "user|username|user_name|login|email|identifier|identity"
_TOKEN = "access_token|access|token|jwt|key"
_MOST = 2


def as_user_of(model: Case, case: Case) -> Case:
    """The case, sent as the model's throwaway user."""
    for name, leaf in model.values.get("header", {}).items():
        if isinstance(leaf, Ref) and leaf.case.identity == "anonymous":
            case = case.set(("header", name), leaf)
    return case.sent_as("throwaway")


class Throwaways:
    def __init__(
        self,
        memory: Memory,
        send: Callable[[Case], Played | None],
        reach: Callable[[Operation], bool],
        key_headers: list[str],
    ) -> None:
        self._memory, self._send, self._reach, self._key_headers = memory, send, reach, key_headers

    def model(self, *, is_given: bool) -> Case | None:
        """A request as such a user. None unless the server can be seen to take it for another than the run's own."""
        who = next((read for read in self._memory.routes.operations if _shows_caller(read) and self._reach(read)), None)
        if is_given:
            model = Case(self._memory.routes.operations[0], {}, identity="throwaway")
            played = who and self._send(self._memory.recipes[who][0].sent_as("throwaway"))
            # A suite that overrides its app's authentication has every caller pass for its one user.
            is_the_user = who and played and _identity(played) == _identity(self._memory.successes[who])
            return None if is_the_user else model
        for signup in self._signups() if who else ():
            for header, value in self._credentials(signup):
                assert who
                asking = self._memory.recipes[who][0].set(("header", header), value).sent_as("throwaway")
                if (played := self._send(asking)) and played.succeeded and _shows(played, signup):
                    return asking
        return None

    def _signups(self) -> Iterator[Case]:
        for operation in self._posts(lambda said: bool(said & SIGNING_UP) and not said & LOGGING_IN - SIGNING_UP):
            if self._reach(operation):
                signup = self._memory.recipes[operation][0].copy()
                for field in _named(signup, _PASSWORD):
                    if signup.get(field.pointer) is ABSENT:
                        signup = field.put(signup, plausible(field.schema, field.name, field.place))
                yield signup

    def _credentials(self, signup: Case) -> Iterator[tuple[str, Ref]]:
        """Each way in which what a login gives may be presented."""
        passwords = _named(signup, _PASSWORD)[:1]
        names = [place for place in unique_places(signup) if ends_in(str(place[-1]), _USER_NAME)]
        for operation in self._posts(lambda said: bool(said & (LOGGING_IN | LOGGING_IN_BY_PASSWORD) - SIGNING_UP)):
            for name in names[:_MOST]:
                login = plausible_case(operation, providers=self._memory.providers).sent_as("anonymous")
                for field in _named(login, _PASSWORD)[:1] if passwords else ():
                    login = field.put(login, sent_by(signup, passwords[0].pointer))
                for rank, field in enumerate(_named(login, _USER_NAME)):
                    if field.required or not rank:
                        login = field.put(login, replace(sent_by(signup, _namesake(field, names, name)), ours=True))
                if (played := self._send(login)) and played.succeeded:
                    yield from self._presented(played)
                    break

    def _presented(self, login: Played) -> Iterator[tuple[str, Ref]]:
        tokens = [at for at, leaf in login.shown.items() if at and isinstance(leaf, str) and _is_token(at)]
        for token in (Selector("response", at) for at in tokens[:1]):
            yield from ((header, Ref(login.case, token)) for header in self._key_headers)
            for scheme in "Bearer ", "Token ":
                yield "Authorization", Ref(login.case, Selector("parts", (), parts=(scheme, token)))
        names = [line.partition("=")[0].strip() for line in login.response.header_lines("Set-Cookie")]
        for name in names[:3]:
            yield "Cookie", Ref(login.case, Selector("header", ("Set-Cookie",), regex=rf"\b({re.escape(name)}=[^;]*)"))

    def _posts(self, is_wanted: Callable[[set[str]], bool]) -> list[Operation]:
        """Those without a key that take a password, by the words at the end of their paths."""
        found = []
        for operation in self._memory.routes.operations:
            said = plain_words(shape(operation)[-1])
            if operation.method == "POST" and not (operation.path_names or destroys(operation)):
                with suppress(DocumentDefect):
                    if is_wanted({*said, "".join(said)}) and _named(plausible_case(operation), _PASSWORD):
                        found.append(operation)
        return found[:_MOST]


def _shows_caller(read: Operation) -> bool:
    said = set(plain_words(shape(read)[-1]))
    return (
        read.method == "GET"
        and not read.path_names
        and bool(said)
        and said <= CALLER | CALLER_UNLESS_KEYED | {"current"}
    )


def _identity(who: Played) -> object:
    """What tells one user from another. The rest of the answer may hold a clock."""
    keys = {at: leaf for at, leaf in who.shown.items() if at and ends_in(str(at[-1]), f"id|uuid|sub|name|{_USER_NAME}")}
    return {at: leaf for at, leaf in keys.items() if "request" not in plain_words(str(at[-1]))} or who.response.body


def _shows(who: Played, signup: Case) -> bool:
    made = next(step for step in who.chain() if step.case is signup)
    return any(str(made.sent.get(place)).lower() in who.response.text.lower() for place in unique_places(signup))


def _named(case: Case, endings: str) -> list[Field]:
    fields = (field for field in fields_of(case) if field.pointer[0] == "body" and len(field.pointer) <= 3)
    return [field for field in fields if "string" in field.schema.main.types and ends_in(field.name, endings)]


def _namesake(field: Field, places: list[Pointer], otherwise: Pointer) -> Pointer:
    """OAuth2 calls it `username`, also where that is an email address. So that name settles nothing."""
    same = (place for place in places if words(str(place[-1])) == words(field.name) == ("email",))
    return next(same, otherwise)


def _is_token(at: Pointer) -> bool:
    return ends_in(str(at[-1]), _TOKEN) and "refresh" not in plain_words(str(at[-1]))
