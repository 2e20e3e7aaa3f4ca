from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pytest_apifuzz import Case, Plan, Played, Resource, Status, Unavailable
from pytest_apifuzz.checks.auth_ignored import ABOUT_THE_ROUTE
from pytest_apifuzz.checks.effects import takes_effect
from pytest_apifuzz.lexicon import is_time, words
from pytest_apifuzz.lexicon.fields import MEANS_OF_ACCESS


class CrossUser:
    """The second user can read or change a private resource of the first.

    Private means: refused to an anonymous caller and, where there is a list, in the first user's but not in the
    second's. Not reported for an empty answer, for one with fewer fields than the owner gets, or for a write that
    changes nothing that the owner can see.
    """

    name = strategy = "cross-user"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if "other" not in resource.users or resource.operation.method in ABOUT_THE_ROUTE:
            return
        owned, theirs = resource.outermost(), _as_other(resource.request())
        sent = resource.send(theirs)
        if not sent[theirs].response.ok:
            return
        reads = resource.operation.safe or _shows_owners_data(sent[theirs], sent[owned.create()])
        reads = reads and not (_is_empty(sent[theirs].response.json) or _is_public_view(resource, sent[theirs]))
        writes = resource.role not in ("read", "query")
        if (reads or writes) and resource.remembered(("private", owned.create()), lambda: _is_private(owned)):
            changes = writes and _changes(resource, owned)
            if changes or reads:
                summary = f"the second user can {'change' if changes else 'read'} the first one's private resource"
                yield Plan([theirs], bug_if=Status(theirs, 200, 299), summary=summary)


def _as_other(step: Case) -> Case:
    return step.sent_as("other")


def _shows_owners_data(theirs: Played, owners: Played) -> bool:
    """Whether the answer holds a value that the owner gave, and that this request did not."""
    asked = theirs.exchange.request.target + theirs.exchange.request.text
    given = (leaf for at, leaf in owners.given.items() if at[0] == "body" and isinstance(leaf, str) and len(leaf) > 4)
    is_its_record = isinstance(owners.response.json, dict) and theirs.response.json == owners.response.json
    return is_its_record or any(text in theirs.response.text and text not in asked for text in given)


def _is_empty(answer: Any) -> bool:
    """Nothing, or a page of no items."""
    members = answer.values() if isinstance(answer, dict) and "id" not in answer else [answer]
    containers = [member for member in members if isinstance(member, dict | list)]
    return answer == {} or ([] in containers and not any(isinstance(one, list) and one for one in containers))


def _is_public_view(resource: Resource, theirs: Played) -> bool:
    """A server that shows a stranger fewer fields than the owner, or only blanks, has thought about strangers."""
    mine = resource.send(request := resource.request())[request]
    shown, whole = ({tuple(key for key in at if isinstance(key, str)) for at in one.shown} for one in (theirs, mine))
    is_blank = not any(theirs.shown.values()) and theirs.shown != mine.shown
    return mine.succeeded and (shown < whole or is_blank)


def _is_private(owned: Resource) -> bool:
    read = owned.request()
    with suppress(Unavailable):
        read = owned.read()
    if owned.send(read := read.sent_as("anonymous"))[read].response.status not in (401, 403, 404):
        return False
    try:
        mine, theirs = owned.listing(), _as_other(owned.listing())
    except Unavailable:
        return True
    sent = owned.send(mine, theirs)
    name, value = owned.key(sent)

    def keys(listing: Case, *, anywhere: bool) -> set[str]:
        return {str(leaf) for at, leaf in sent[listing].shown.items() if anywhere or at[-1:] in ((name,), ("id",))}

    # A number may be anything but in a key's field.
    anywhere = not str(value).isdecimal()
    if str(value) in keys(theirs, anywhere=anywhere):
        return False
    # Ours may be on a later page. Then it is enough that the two lists have nothing in common.
    first_page = keys(mine, anywhere=False)
    is_apart = bool(first_page) and first_page.isdisjoint(keys(theirs, anywhere=False))
    return is_apart or str(value) in keys(mine, anywhere=anywhere)


def _changes(resource: Resource, owned: Resource) -> bool:
    if (effect := takes_effect(resource, _as_other)) is not None:
        return effect
    is_fuller = resource.request(full=True).values != resource.request().values
    # On a new resource, since an action that has been taken once may change nothing the second time.
    return any(_leaves_a_mark(owned.another(), full=full) for full in (False, True)[: 1 + is_fuller])


def _leaves_a_mark(owned: Resource, *, full: bool) -> bool:
    """Whether the second user's write changes the resource, or what the write's own path shows."""
    write, views = _as_other(owned.request(full=full)), list[Case]()
    for view in (owned.read, owned.view)[: 1 if owned.operation.route.rstrip("/").endswith("}") else 2]:
        with suppress(Unavailable):
            views.append(view())
    first, second, last = ([view.copy() for view in views] for _ in range(3))
    with suppress(Unavailable):
        sent = owned.send(*first, *second, write, *last)
        if sent[write].succeeded and _hands_out_something(sent[write]):
            return True
        for reads in zip(first, second, last, strict=True) if sent[write].succeeded else ():
            one, two, after = (sent[read].shown for read in reads)
            # What differs between the first two reads changes by itself.
            steady = [at for at in {*two, *after} if one.get(at) == two.get(at)]
            if any(two.get(at) != after.get(at) and not is_time(two.get(at), after.get(at)) for at in steady):
                return True
    return False


def _hands_out_something(write: Played) -> bool:
    """A new record's id, or a link or token. A 201 alone is no proof: some frameworks give it to any POST."""
    asked = write.exchange.request.path.split("/")
    given = {
        "".join(words(str(at[-1]))[-1:]): at
        for at, leaf in write.shown.items()
        if len(at) == 1 and leaf and str(leaf) not in asked
    }
    is_new = write.response.status == 201 and ("id" in given or write.case.operation.route.endswith("s"))
    return is_new or (write.response.status != 202 and not MEANS_OF_ACCESS.isdisjoint(given))
