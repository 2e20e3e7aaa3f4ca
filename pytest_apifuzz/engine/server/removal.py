"""Deleting one resource that the run made, and telling whether it is still there."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum

from pytest_apifuzz.engine.server.sender import Blocked
from pytest_apifuzz.errors import Forbidden, Unsendable
from pytest_apifuzz.generate.fields import fields_of
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.variations import with_long_page
from pytest_apifuzz.lexicon import VERSIONS, words
from pytest_apifuzz.model.case import Case, leaves, map_leaves
from pytest_apifuzz.model.refs import Played, unique_places
from pytest_apifuzz.scenario.pacing import is_postponed
from pytest_apifuzz.wire.messages import Response

_MAY_WANT_VERSION = (400, 409, 412, 422, 428)


class Undeleted(StrEnum):
    """The reasons that the ledger acts on. Any other is only shown."""

    NO_WAY = "no operation that may be sent deletes it"
    NOT_FOUND = "it was not found"


class Remover:
    def __init__(self, memory: Memory, send_about: Callable[[Played, Case, str], Played]) -> None:
        self._memory, self._send_about = memory, send_about

    def delete(self, made: Played, update: Played | None, case: Case | None = None) -> str | None:
        """Returns why it failed. `update` is the last one, which may have changed the key or the version."""
        case = case or self._memory.deletion(made.case)
        if case is None:
            return Undeleted.NO_WAY
        # The old key goes first: an update's answer may echo a key that the server did not store.
        if made.case.identity == "other" and not self._send_delete(made, case.sent_as("other"), update):
            return None
        why = self._send_delete(made, case, update)
        renamed = update and why and _as_updated(made, update)
        if renamed and _keys(renamed, case) != _keys(made, case):
            why = self._send_delete(renamed, case, update)
        return why

    def delete_anywhere(self, made: Played, update: Played | None) -> str | None:
        """For a child whose parent is gone, and with it the usual path."""
        reasons = []
        for case in self._memory.addresses(made.case, "DELETE"):
            if not (why := self.delete(made, update, case)):
                return None
            reasons.append(why)
        return next(
            (why for why in reasons if why is not Undeleted.NOT_FOUND),
            "it outlived its parent, and no path to it is left",
        )

    def is_gone(self, made: Played) -> bool:
        """By a read, where there is one. What a read gave may always be stale."""
        if made.case.operation.safe or (read := self._memory.about(made.case, "GET")) is None:
            return made.case.operation.safe
        answer = self._answer(made, read)
        return answer is not None and not (read.operation.succeeded(answer.status) or is_postponed(answer))

    def is_shown(self, made: Played, *, in_lists: bool = True) -> bool | None:
        """Whether any read shows it. None if there is none to ask. Its id alone may be another's by now."""
        names = [str(made.sent.get(place)) for place in unique_places(made.case)]
        reads = self._memory.addresses(made.case, "GET")
        reads += map(with_long_page, self._memory.lists_of(made.case.operation)) if names and in_lists else []
        answers = (answer for read in reads if (answer := self._answer(made, read)) and answer.ok)
        hidden = not any(name in made.response.text for name in names)
        for answer in answers:
            if any(name in answer.text for name in names) or (hidden and answer.json == made.response.json):
                return True
        return False if reads else None

    def _send_delete(self, made: Played, case: Case, update: Played | None) -> str | None:
        try:
            deletion = self._send_about(made, case, "cleanup")
            for versioned in self._with_versions(made, case, update) if _may_want_version(deletion) else ():
                if not _may_want_version(deletion := self._send_about(made, versioned, "cleanup")):
                    break
        except Blocked as blocked:  # by the read that gives its version, or by the create's own answer
            return (
                Undeleted.NOT_FOUND
                if blocked.played.response.status in (404, 410)
                else "the answer did not say where it is"
            )
        except (Forbidden, Unsendable) as error:
            return str(error)
        status = deletion.response.status
        # Some servers say 403 of what is absent.
        if status in (404, 410) or (status == 403 and self.is_gone(made) and not self.is_shown(made)):
            return Undeleted.NOT_FOUND
        path = deletion.exchange.request.path
        return None if deletion.succeeded else f"DELETE {path} answered {status or 'nothing'}"

    def _with_versions(self, made: Played, case: Case, update: Played | None) -> Iterator[Case]:
        """The delete with the resource's present version, as a read or else the last write gives it."""
        read = self._memory.about(made.case, "GET")
        answer = read and self._answer(made, read)
        answer = answer if answer and answer.ok else (update or made).response
        shown = {words(str(at[-1])): leaf for at, leaf in reversed(list(leaves(answer.json))) if at}
        tag, versioned, place = answer.header("ETag"), case, ("header", "If-Match")
        for field in fields_of(case):
            name = words(field.name)
            if name == words("If-Match"):
                place = ("header", field.name)
            elif field.pointer[0] != "path" and VERSIONS.intersection(name[-1:]):
                value = shown.get(name, shown.get(name[-1:], tag))
                versioned = versioned if value is None else versioned.set(field.pointer, value)
        if tag or versioned is not case:
            yield versioned.set(place, tag) if tag else versioned
        if version := next((leaf for name, leaf in shown.items() if VERSIONS.issuperset(name) and name), None):
            yield versioned.set(place, f'"{str(version).strip(chr(34))}"')

    def _answer(self, made: Played, read: Case) -> Response | None:
        with suppress(Blocked, Forbidden, Unsendable):
            return self._send_about(made, read, "setup").response
        return None


def _may_want_version(deletion: Played) -> bool:
    return deletion.response.status in _MAY_WANT_VERSION


def _as_updated(made: Played, update: Played) -> Played:
    """As if the create had been given what the update was, and had answered the same."""
    body, answer = update.sent.get(("body",)), update.response
    if answer.json is None and isinstance(body, dict):
        answer = Response(200, body=json.dumps(body, default=str).encode())
    changed = dict(leaves(body, ("body",)))
    values = map_leaves(made.sent.values, lambda at, leaf: changed.get(at, leaf))
    return replace(made, sent=replace(made.sent, values=values), exchange=replace(made.exchange, settled=answer))


def _keys(made: Played, case: Case) -> list[object]:
    return [made.select(leaf.selector) for _, leaf in leaves(case.values) if getattr(leaf, "case", None) is made.case]
