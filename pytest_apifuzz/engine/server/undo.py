"""Putting back what a write without a key changed, as `PUT /settings` does."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from pytest_apifuzz.engine.server.older import Look, changes_by_itself, records_in
from pytest_apifuzz.errors import Forbidden, Unsendable
from pytest_apifuzz.generate.fields import Field, content_of, fields_of, label_of
from pytest_apifuzz.knowledge.routes import Routes, acted_on, alters, noun, shape
from pytest_apifuzz.lexicon import VERSIONS, Words, words
from pytest_apifuzz.lexicon.fields import SECRETS
from pytest_apifuzz.lexicon.paths import SWITCHING
from pytest_apifuzz.lexicon.sentences import MASKED
from pytest_apifuzz.model.case import ABSENT, Case, Pointer, dig, leaves
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire.messages import Response


@dataclass
class _Original:
    read: Operation
    target: str
    answer: Response
    write: Case
    """With concrete values. It gives the path and the media type."""
    places: dict[Pointer, Pointer]
    """For each field of the write that the read shows, where it does."""
    restless: set[Pointer]
    changed: bool = False

    @property
    def shown(self) -> Any:
        return _content(self.answer)


class Undo:
    def __init__(
        self, routes: Routes, look: Look, send: Callable[[Case], Response], wait: Callable[[Operation], object]
    ) -> None:
        """`send` passes no guard. `wait` gives an operation's write the time to become visible."""
        self._routes, self._look, self._send, self._wait = routes, look, send, wait
        self._originals: dict[tuple[Operation, str], _Original | None] = {}
        self._refused: dict[Operation, str] = {}
        self._failures: dict[Operation, str] = {}

    def has_read(self, operation: Operation) -> bool:
        return operation.method != "DELETE" and self._read_of(operation) is not None

    def prepare(self, sent: Case, path: str) -> None:
        """Call before a write without a key. Raises `Forbidden` if it could not be undone."""
        operation = sent.operation
        if reason := self._refused.get(operation):
            raise Forbidden(reason)
        if (operation, path) not in self._originals:
            self.restore()  # another operation's change must not pass for the original
            self._originals[operation, path] = self._record(sent, path)
        if original := self._originals[operation, path]:
            if (original.places or list(leaves(original.shown))) and (unseen := _unseen(sent, original)):
                label = label_of(unseen[0])
                raise Forbidden(f"{original.read.label} does not show {label}, so it could not be put back")
            original.changed = True

    def restore(self) -> set[Operation]:
        """Returns the operations whose writes are undone now."""
        changed = [original for original in self._originals.values() if original and original.changed]
        for original in changed:
            with suppress(Forbidden, Unsendable):
                self._put_back(original)
            operation, differences = original.write.operation, self._differences(original)
            if differences and operation not in self._failures:
                self._wait(operation)
                if differences := self._differences(original):
                    what = f"{original.read.label} now shows another {differences[0]}"
                    self._failures[operation] = f"its change could not be undone: {what}"
                    if original.answer.ok and list(leaves(original.shown)):
                        self._refused[operation] = self._failures[operation]
            original.changed = False
        return {original.write.operation for original in changed}

    def unfinished(self) -> dict[Operation, str]:
        """The operations whose change is still there, each with the reason."""
        pending = (original for original in self._originals.values() if original and original.changed)
        return {o.write.operation: "the run ended before its change was undone" for o in pending} | self._failures

    def forget(self) -> None:
        """The server's data may be another from now on."""
        self._originals = {key: original for key, original in self._originals.items() if original and original.changed}

    def _read_of(self, operation: Operation) -> Operation | None:
        """The read of the same path, else of the one above it, else of the same thing on any path."""
        segments, thing = shape(operation), acted_on(operation)
        above = self._routes.at(segments[:-1], "GET") if segments[1:] and "{}" not in segments[-1] else []
        if operation.method == "POST" and not alters(operation):
            above = above if SWITCHING.intersection(words(segments[-1])) else []
        is_update = not operation.path_names and (operation.method != "POST" or alters(operation))
        return next(
            iter(self._routes.at(segments, "GET") or above or (self._by_noun.get(thing, []) if is_update else [])), None
        )

    @cached_property
    def _by_noun(self) -> dict[Words, list[Operation]]:
        reads = (read for read in self._routes.operations if read.method == "GET" and not read.path_names)
        return {noun(shape(read)): [read] for read in sorted(reads, key=lambda read: -len(shape(read)))}

    def _record(self, sent: Case, path: str) -> _Original | None:
        operation = sent.operation
        if not (read := self._read_of(operation)):
            return None
        is_same, is_above = shape(read) == shape(operation), shape(read) == shape(operation)[:-1]
        target = path if is_same else path.rstrip("/").rpartition("/")[0] or "/" if is_above else read.route
        up = is_above and acted_on(operation) != noun(shape(read))
        answer, again = self._look(read, target), self._look(read, target)
        if not (answer and again) or not (answer.ok or answer.status == 404):
            raise self._refusal(operation, f"{read.label} fails, so its change could not be undone", lasting=False)
        shown = _content(answer)
        fields = [field for field in fields_of(sent) if field.pointer[0] in ("query", "body")]
        places = _places(fields, shown, shape(operation)[-1] if up else None)
        if not places and is_above and SWITCHING.intersection(words(shape(operation)[-1])):
            raise self._refusal(operation, f"it would switch what {read.label} shows, and that could not be undone")
        if not places and (not is_same or operation.method == "POST"):
            return None  # the read is about something else
        if isinstance(shown, list) or (not places and records_in(shown)):
            raise self._refusal(operation, "it could change a whole collection")
        restless = {at for at, leaf in leaves(shown) if dig(_content(again), at) != leaf}
        original = _Original(read, target, answer, sent, places, restless)
        for field in fields if operation.method == "PUT" and places else ():
            is_hidden = _is_secret(field) or _is_masked(dig(shown, field.pointer[1:]))
            if is_hidden and field.pointer not in places:
                raise self._refusal(operation, f"{read.label} hides {field.label}, so it could not be put back")
        # Writing what is there changes nothing, and shows that the way back is open.
        if places and not (rehearsal := self._put_back(original)).ok:
            reason = f"it answers {rehearsal.status} to what {read.label} shows, so its change could not be undone"
            raise self._refusal(operation, reason, lasting=rehearsal.status in (400, 422))
        return original

    def _refusal(self, operation: Operation, reason: str, *, lasting: bool = True) -> Forbidden:
        if lasting:
            self._refused[operation] = reason
        return Forbidden(reason)

    def _put_back(self, original: _Original) -> Response:
        write = original.write
        case = replace(write, values={"path": write.values.get("path", {})}, content=content_of(write), identity="user")
        if not original.answer.ok and (deletes := self._routes.at(shape(write.operation), "DELETE")):
            names = dict(zip(deletes[0].path_names, case.values["path"].values(), strict=False))
            return self._send(Case(deletes[0], {"path": names}))
        case = case.set(("body",), {}) if case.content else case
        now = self._look(original.read, original.target) or original.answer
        for pointer, place in original.places.items():
            # A version must be the present one.
            source = _content(now) if VERSIONS.intersection(words(str(pointer[-1]))[-1:]) else original.shown
            case = case.set(pointer, dig(source, place))
        for parameter in write.operation.inputs.parameters:
            if parameter.required and case.get(at := (parameter.location, parameter.name)) is ABSENT:
                case = case.set(at, write.get(at))
        return self._send(case.set(("header", "If-Match"), now.header("ETag") or ABSENT))

    def _differences(self, original: _Original) -> list[str]:
        now = self._look(original.read, original.target)
        if now is None or not (now.ok or now.status == 404):
            return [f"status, {now.status if now else 'none'}"]
        old, new = dict(leaves(original.shown)), dict(leaves(_content(now)))
        differing = [at for at in {**old, **new} if old.get(at) != new.get(at) and at not in original.restless]
        lasting = [at for at in differing if not changes_by_itself(at, old.get(at), new.get(at))]
        return [f'"{".".join(map(str, at))}"' if at else "value" for at in lasting]


def _content(answer: Response) -> Any:
    return {} if not answer.ok else answer.text if answer.json is None else answer.json


def _places(fields: list[Field], shown: Any, part: str | None) -> dict[Pointer, Pointer]:
    """Where a read shows each of a write's fields. `part` is the write's last segment, if the read is of the whole."""
    body = next((field for field in fields if field.pointer == ("body",)), None)
    members = [field for field in fields if len(field.pointer) == 2 and isinstance(field.pointer[1], str)]
    top = shown if isinstance(shown, dict) else {}
    own = next(((name,) for name in top if part and words(name) == words(part)), None) if part else ()
    if body and not body.schema.main.properties and own is not None and dig(shown, own) not in ({}, ""):
        return {("body",): own}
    if own and len(members) == 1 and not isinstance(dig(shown, own), dict):
        return {members[0].pointer: own}
    best: dict[Pointer, Pointer] = {}
    for holder in [(), *((name,) for name in top)]:
        if isinstance(values := dig(shown, holder), dict):
            names = {words(name): name for name, value in values.items() if not _is_masked(value)}
            places = {
                field.pointer: (*holder, names[words(field.name)])
                for field in members
                if words(field.name) in names
                and (values[names[words(field.name)]] is not None or field.schema.accepts(None))
            }
            best = max(best, places, key=len)
    return best


def _unseen(write: Case, original: _Original) -> list[Pointer]:
    """What the write sets and the read does not show. Inside an object only a PUT can take that away again."""
    unseen = []
    for at, _ in leaves(write.values):
        is_written = at[0] == "body" or (at[0] == "query" and write.content is None)
        if is_written and len(at) > 1 and isinstance(at[1], str) and at[:1] not in original.places:
            place, inside = original.places.get(at[:2]), tuple(takewhile(lambda key: isinstance(key, str), at[2:]))
            if place is None or (write.operation.method != "PUT" and dig(original.shown, place + inside) is ABSENT):
                unseen.append(at[:2] + inside if place else at[:2])
    members = write.get(("body",)) if ("body",) not in original.places else None
    return (
        unseen + [("body", name) for name in members if ("body", name) not in original.places]
        if isinstance(members, dict)
        else unseen
    )


def _is_secret(field: Field) -> bool:
    flat = field.schema.main.flat
    return bool(
        flat.get("writeOnly") or flat.get("format") == "password" or SECRETS.intersection(words(field.name)[-1:])
    )


def _is_masked(value: Any) -> bool:
    return any(isinstance(leaf, str) and MASKED.search(leaf) for _, leaf in leaves(value))
