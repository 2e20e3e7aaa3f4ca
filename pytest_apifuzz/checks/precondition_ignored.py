from __future__ import annotations

from collections.abc import Iterator

from pytest_apifuzz import Accepted, Field, Plan, Played, Resource
from pytest_apifuzz.checks.common.effects import changed, edits
from pytest_apifuzz.checks.common.places import Pointer, name_of, place_in, record_place
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.fields import VERSION_NAMES
from pytest_apifuzz.lexicon.sentences import SAYS_GUARDS_VERSION

_IF_MATCH = words("If-Match")


class PreconditionIgnored:
    """An update or a delete is accepted with an `If-Match` or a version from before another update.

    The document must promise the check. Not reported for a version that an update does not move on.
    """

    name = "precondition-ignored"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role not in ("update", "delete"):
            return
        inputs = resource.inputs(resource.request(), "header", "query", "body")
        guards = [field for field in inputs if _is_guard(resource, field)]
        for field in [*guards, *([None] if "412" in resource.operation.answers and not guards else [])]:
            yield from _with_stale(resource.another(), field)


def _is_guard(resource: Resource, field: Field) -> bool:
    """A schema that reads and writes share may have a version which the server merely counts."""
    name, operation = words(field.name), resource.operation
    if name == _IF_MATCH:
        return True
    said = f"{field.description} {operation.summary} {operation.description}"
    is_promised = bool(operation.answers.keys() & {"409", "412"} or SAYS_GUARDS_VERSION.search(said))
    return name in VERSION_NAMES and field.pointer[0] != "header" and is_promised


def _with_stale(resource: Resource, field: Field | None) -> Iterator[Plan]:
    """Without a field, it is the `If-Match` that a documented 412 implies."""
    found = []
    before, update, after = resource.read(), resource.update(), resource.read()
    with resource.trial() as trial:
        place = _version_place(trial.send(before), field)
        changes = edits(resource, update, trial[before])
        if place is None or not changes or not trial.send(changes[0].write, after).succeeded:
            return
        if _version(trial[after], place) == _version(trial[before], place):
            return
        # Another change, since a server may accept one that has been made already.
        later = edits(resource, resource.request(), trial[after]) if resource.role == "update" else []
        write, old = later[0].write if later else resource.request(), resource.shown_by(before, place)
        stale = field.put(write, old) if field else write.set(("header", "If-Match"), old)
        has_moved = changed(before, after, changes[0].place)
        bug_if = Accepted(changes[0].write) & has_moved & Accepted(stale)
        if trial.send(stale).succeeded:
            label = field.label if field else '"If-Match"'
            summary = f"{label} from before another update is accepted"
            found.append(Plan([before, changes[0].write, after, stale], bug_if=bug_if, summary=summary))
    yield from found


def _version_place(read: Played, field: Field | None) -> Pointer | str | None:
    """A place in the answer, or the name of a header."""
    is_tag = field is None or words(field.name) == _IF_MATCH
    if is_tag and read.response.header("ETag"):
        return "ETag"
    name, record = words("etag" if is_tag or not field else field.name), record_place(read.response.json)
    own = (at for at in read.shown if at[:-1] == record and name_of(at[-1:]) in (name, name[-1:]))
    return (place_in(read, field) if field and field.pointer[0] == "body" else None) or next(own, None)


def _version(read: Played, place: Pointer | str) -> object:
    return read.response.header(place) if isinstance(place, str) else read.at(place)
