"""A user who may be changed or deleted, for the operations on one's own account.

The user comes from `apifuzz_new_user`. Otherwise the steps that sign one up and log in are prerequisites of the case.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import Field, fields_of
from pytest_apifuzz.generate.formats import ends_in
from pytest_apifuzz.generate.plausible import plausible
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import destroys, shape
from pytest_apifuzz.knowledge.scope import caller_prefix, ends_session
from pytest_apifuzz.lexicon import plain_words, words
from pytest_apifuzz.lexicon.fields import PASSWORD, USER_NAME
from pytest_apifuzz.lexicon.paths import CALLER, LOGGING_IN, LOGGING_IN_BY_PASSWORD, SIGNING_UP
from pytest_apifuzz.model.case import ABSENT, Case, Pointer
from pytest_apifuzz.model.refs import Played, Ref, Selector, sent_by, unique_places
from pytest_apifuzz.spec.model import Operation

_TOKEN = "access_token|access|token|jwt|key"
_IDENTIFYING = f"id|uuid|sub|name|{USER_NAME}"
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

    def model_for(self, operation: Operation, *, is_given: bool) -> Case | None:
        """A request as such a user. None unless the server is seen to take it for another than the run's own."""
        facts, prefix = self._memory.facts, caller_prefix(operation)
        if "throwaway" not in facts:
            facts["throwaway"] = None  # what is reached on the way must not ask again
            facts["throwaway"] = self._given(operation) if is_given else self._signed_up()
        model: Case | None = facts["throwaway"]
        if model and prefix and CALLER.isdisjoint(plain_words(prefix[-1])) and not ends_session(operation):
            # `/account` may as well be the organisation that both users belong to.
            reads = [read for read in self._memory.routes.at(prefix, "GET") if self._reach(read)]
            return model if reads and self._tells_apart(reads[0], model) else None
        return model

    def _given(self, operation: Operation) -> Case | None:
        """A suite that overrides its app's authentication has every caller pass for its one user."""
        model = Case(operation, {}, identity="throwaway")
        if any(self._tells_apart(who, model) for who in self._showing_caller()):
            return model
        recipes = self._memory.recipes
        reads = sorted((read for read in recipes if read.method == "GET"), key=lambda read: not read.secured)
        answers = (self._send(recipes[read][0].sent_as("wrong")) for read in reads[:3])
        return model if any(played and played.response.status in (401, 403) for played in answers) else None

    def _tells_apart(self, read: Operation, model: Case) -> bool:
        """By a key or a name that stays the same from one read to the next."""
        recipe = self._memory.recipes[read][0]
        again, theirs = self._send(recipe.copy()), self._send(as_user_of(model, recipe))
        if not (again and theirs and theirs.succeeded):
            return False
        first = self._memory.successes[read].shown
        stable = (at for at, leaf in first.items() if at and again.shown.get(at) == leaf)
        return any(ends_in(str(at[-1]), _IDENTIFYING) and theirs.shown.get(at) != first[at] for at in stable)

    def _showing_caller(self) -> Iterator[Operation]:
        reads = (read for read in self._memory.routes.operations if read.method == "GET" and not read.path_names)
        return (read for read in reads if caller_prefix(read) == shape(read) and self._reach(read))

    def _signed_up(self) -> Case | None:
        whos = list(islice(self._showing_caller(), _MOST))
        for signup in self._signups() if whos else ():
            for (header, value), who in product(self._credentials(signup), whos):
                asking = self._memory.recipes[who][0].set(("header", header), value).sent_as("throwaway")
                if (played := self._send(asking)) and played.succeeded and _shows(played, signup):
                    return asking
        return None

    def _signups(self) -> Iterator[Case]:
        for operation in self._posts(lambda said: bool(said & SIGNING_UP) and not said & LOGGING_IN - SIGNING_UP):
            if self._reach(operation):
                signup = self._memory.recipes[operation][0].copy()
                for field in _named(signup, PASSWORD):
                    if signup.get(field.pointer) is ABSENT:
                        signup = field.put(signup, plausible(field.schema, field.name, field.place))
                yield signup

    def _credentials(self, signup: Case) -> Iterator[tuple[str, Ref]]:
        """Each way in which what a login gives may be presented."""
        passwords = _named(signup, PASSWORD)[:1]
        names = [place for place in unique_places(signup) if ends_in(str(place[-1]), USER_NAME)]
        for operation in self._posts(lambda said: bool(said & (LOGGING_IN | LOGGING_IN_BY_PASSWORD) - SIGNING_UP)):
            for name in names[:_MOST]:
                login = plausible_case(operation, providers=self._memory.providers).sent_as("anonymous")
                for field in _named(login, PASSWORD)[:1] if passwords else ():
                    login = field.put(login, sent_by(signup, passwords[0].pointer))
                for rank, field in enumerate(_named(login, USER_NAME)):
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
                    if is_wanted({*said, "".join(said)}) and _named(plausible_case(operation), PASSWORD):
                        found.append(operation)
        return found[:_MOST]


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
