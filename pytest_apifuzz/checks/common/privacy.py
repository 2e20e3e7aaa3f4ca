"""Whether a resource is the first user's alone: by the user's rules, or by what the server refuses the second user."""

from __future__ import annotations

from contextlib import suppress

from pytest_apifuzz import Case, Resource, Unavailable

ABOUT_THE_ROUTE = ("OPTIONS", "TRACE")
"""Their answers show nobody's data, and a browser sends OPTIONS without credentials."""
FORBIDDEN = (400, 403, 404)
"""For a request that succeeds when the owner sends it."""
BY_RULE = "against an access rule"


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


def why_unreadable(owned: Resource) -> str | None:
    """Each reason completes "the second user can ... the first one's resource, "."""
    with suppress(Unavailable):
        if (ruled := ruled_private(owned)) is not None:
            return BY_RULE if ruled else None
        return f"although {owned.read().operation.label} refuses that user" if read_refusal(owned) else None
    return None


def why_private(owned: Resource) -> str | None:
    if (why := why_unreadable(owned)) or ruled_private(owned) is not None:
        return why
    return owned.remembered(("unlisted", owned.create()), lambda: _why_unlisted(owned))


def is_for_its_owner(resource: Resource, step: Case) -> bool:
    """Whether the second user is refused this step, but may take it on a resource of its own.

    Otherwise the refusal is about the user's role, and says nothing of who owns what.
    """
    with suppress(Unavailable):
        if resource.send(theirs := step.sent_as("other"))[theirs].response.status in FORBIDDEN:
            return resource.send(own := resource.afresh(step, user="other"))[own].succeeded
    return False


def why_only_its_owner_writes(resource: Resource) -> str | None:
    """Who may not update it may not delete it. The other way round, that holds only if the refusal is about owning."""
    with suppress(Unavailable):
        own = resource.another()
        if resource.role == "delete":
            theirs = own.update().sent_as("other")
            is_refused = own.send(theirs)[theirs].response.status in (403, 404)
        else:
            is_refused = is_for_its_owner(own, theirs := own.delete())
        if is_refused and resource.rule(theirs.operation) in (None, "owner"):
            return f"although {theirs.operation.label} refuses that user"
    return None


def _why_unlisted(owned: Resource) -> str | None:
    """A stranger is refused, and the second user's list lacks it. Without a list, a refused write has to say so."""
    read = owned.request()
    with suppress(Unavailable):
        read = owned.read()
    if owned.send(read := read.sent_as("anonymous"))[read].response.status not in (401, 403, 404):
        return None
    try:
        mine, theirs = owned.listing(), owned.listing().sent_as("other")
    except Unavailable:
        return why_only_its_owner_writes(owned)
    return f"although {mine.operation.label} hides it from that user" if _is_unlisted(owned, mine, theirs) else None


def _is_unlisted(owned: Resource, mine: Case, theirs: Case) -> bool:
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
