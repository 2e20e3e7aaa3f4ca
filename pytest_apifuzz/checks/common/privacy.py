"""Whether a resource is the first user's alone: by the user's rules, or by what the server refuses the second user."""

from __future__ import annotations

from contextlib import suppress

from pytest_apifuzz import Case, Resource, Unavailable

ABOUT_THE_ROUTE = ("OPTIONS", "TRACE")
"""Their answers show nobody's data, and a browser sends OPTIONS without credentials."""
FORBIDDEN = (403, 404)


def ruled_private(owned: Resource) -> bool | None:
    """By the rule for its read, if there is one."""
    with suppress(Unavailable):
        return None if (rule := owned.rule(owned.read().operation)) is None else rule in ("owner", "privileged")
    return None


def read_refusal(owned: Resource) -> int | None:
    """The status with which a read that the owner may make is refused to the second user."""

    def ask() -> int | None:
        with suppress(Unavailable):
            mine, theirs = owned.read(), owned.read().sent_as("other")
            sent = owned.send(mine, theirs)
            return status if sent[mine].succeeded and (status := sent[theirs].response.status) in FORBIDDEN else None
        return None

    return owned.remembered(("read refused", owned.create().operation, owned.read().operation), ask)


def cannot_be_read(owned: Resource) -> bool:
    with suppress(Unavailable):
        return bool(read_refusal(owned)) if (ruled := ruled_private(owned)) is None else ruled
    return False


def is_private(owned: Resource) -> bool:
    """The second user is refused a read of it. Or a stranger is, and the second user's list lacks it."""
    if (ruled := ruled_private(owned)) is not None:
        return ruled
    return cannot_be_read(owned) or owned.remembered(("unlisted", owned.create()), lambda: _is_unlisted(owned))


def is_for_its_owner(resource: Resource, step: Case) -> bool:
    """Whether the second user is refused this step, but may take it on a resource of its own.

    Otherwise the refusal is about the user's role, and says nothing of who owns what.
    """
    with suppress(Unavailable):
        if resource.send(theirs := step.sent_as("other"))[theirs].response.status in FORBIDDEN:
            return resource.send(own := resource.afresh(step, user="other"))[own].succeeded
    return False


def guards_another_write(resource: Resource) -> bool:
    """Whether only its owner can delete what the operation updates, or update what it deletes."""
    with suppress(Unavailable):
        own = resource.another()
        other_way = own.delete() if resource.role == "update" else own.update()
        return resource.rule(other_way.operation) in (None, "owner") and is_for_its_owner(own, other_way)
    return False


def _is_unlisted(owned: Resource) -> bool:
    read = owned.request()
    with suppress(Unavailable):
        read = owned.read()
    if owned.send(read := read.sent_as("anonymous"))[read].response.status not in (401, 403, 404):
        return False
    try:
        mine, theirs = owned.listing(), owned.listing().sent_as("other")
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
