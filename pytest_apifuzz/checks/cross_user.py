from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from pytest_apifuzz import Accepted, Case, Lists, Plan, Played, Resource, Same, Status, Unavailable
from pytest_apifuzz.checks.common import privacy
from pytest_apifuzz.checks.common.effects import Effect, effect_of, telling_write, views_of
from pytest_apifuzz.checks.common.pages import Pages
from pytest_apifuzz.checks.common.places import Pointer, name_of, values_in
from pytest_apifuzz.lexicon import PEOPLE, words
from pytest_apifuzz.lexicon.fields import MEANS_OF_ACCESS, RECEIVING
from pytest_apifuzz.lexicon.paths import FOR_OUTSIDERS

_MOST_REFERENCES = 3
_OUTSIDERS: tuple[Literal["other", "anonymous"], ...] = ("other", "anonymous")


class CrossUser:
    """The second user can read, list, change or refer to a private resource of the first, or breaks an access rule.

    `privacy.py` says what is private. Not reported for an empty answer, for one with fewer fields than the owner gets,
    or for a write that changes nothing that the owner can see.
    """

    name = strategy = "cross-user"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        rule = resource.rule()
        if "other" not in resource.users and rule in ("owner", "privileged"):
            resource.note(f"the access rules that say {rule!r} are not checked: no second user is configured")
        if "other" not in resource.users or resource.operation.method in privacy.ABOUT_THE_ROUTE:
            return
        for way in (_privileged,) if rule == "privileged" else (_by_key, _by_list, _by_reference):
            with suppress(Unavailable):
                for plan in () if resource.has_finding(self.name) else way(resource):
                    if rule not in ("signed-in", "public"):
                        yield plan


def _privileged(resource: Resource) -> Iterator[Plan]:
    theirs = resource.request().sent_as("other")
    is_allowed = resource.send(theirs)[theirs].response.ok
    resource.note_access("other", "allowed" if is_allowed else "refused")
    if is_allowed:
        yield Plan(
            [theirs], bug_if=Status(theirs, 200, 299), summary="the second user is let in, though it is not privileged"
        )


def _by_key(resource: Resource) -> Iterator[Plan]:
    owned, theirs = resource.outermost(), resource.request().sent_as("other")
    sent = resource.send(theirs)
    if not sent[theirs].response.ok:
        if sent[theirs].response.status in (401, *privacy.FORBIDDEN):
            resource.note_access("other", "refused")
        return
    reads = resource.operation.safe or _shows_owners_data(sent[theirs], sent[owned.create()])
    reads = reads and not (_is_empty(sent[theirs].response.json) or _is_public_view(resource, sent[theirs]))
    is_write, is_its_own = resource.role not in ("read", "query"), resource.role in ("read", "update", "delete")
    effect = _effect(resource, owned) if is_write else None
    done = ("changes it" if is_its_own else "acts on it") if effect else "reads it" if reads else None
    resource.note_access("other", done or ("no effect" if is_write else "sees less"))
    if not done or resource.rule() in ("signed-in", "public") or _is_open_on_purpose(resource, owned):
        return
    why = privacy.BY_RULE if resource.rule() == "owner" else privacy.why_private(owned)
    if not why and resource.role in ("update", "delete"):
        why = privacy.why_unreadable(resource) or (privacy.why_only_its_owner_writes(resource) if effect else None)
    if why and effect:
        yield effect.plan(f"the second user can {'change' if is_its_own else 'act on'} the first one's resource, {why}")
    elif why:
        summary = f"the second user can read the first one's resource, {why}"
        yield Plan([theirs], bug_if=Status(theirs, 200, 299), summary=summary)


def _is_open_on_purpose(resource: Resource, owned: Resource) -> bool:
    """It is for outsiders, as asking to join is. Or the document asks for credentials for the read, but not here."""
    if resource.rule() is not None:
        return False
    if resource.operation.method == "POST" and FOR_OUTSIDERS.intersection(
        words(resource.operation.path.rpartition("}")[2])
    ):
        return True
    with suppress(Unavailable):
        return not resource.operation.secured and owned.read().operation.secured
    return False


def _by_list(resource: Resource) -> Iterator[Plan]:
    if resource.role != "query":
        return
    item, is_ruled = resource.item(), resource.rule() == "owner"
    if not (why := privacy.BY_RULE if is_ruled else privacy.why_unreadable(item)):
        return
    # A catalogue may show the titles of what it refuses to open. It would not deny that they exist.
    may_show_some = not (is_ruled or privacy.ruled_private(item)) and privacy.read_refusal(item) != 404
    found, create = list[Plan](), item.create()
    read = item.read() if may_show_some else None
    with resource.trial() as trial:
        pages = Pages(resource, trial, [create])
        if not (pages.knows_ours and pages.shown(pages.whole)):
            return
        given = {*trial[create].given.values()} & {*trial.send(read).shown.values()} if read else set()
        for user in _OUTSIDERS[: 1 if resource.operation.secured else 2]:
            with suppress(Unavailable):
                walk = pages.walk(pages.request.sent_as(user), pages.long_size)
                theirs = pages.item_of(create, walk)
                is_shown = theirs is not None and given <= {*values_in(theirs).values()}
                resource.note_access(user, "lists it" if is_shown else "sees less")
                if is_shown and not found:
                    who = "the second user's list" if user == "other" else "a stranger's list"
                    summary = f"{who} shows the first one's resource, {why}"
                    found.append(
                        Plan([create, *walk.pages], bug_if=Lists(pages.rows, walk.pages, create), summary=summary)
                    )
    yield from found


def _by_reference(resource: Resource) -> Iterator[Plan]:
    """The second user writes to what is its own, and names a resource of the first in the body."""
    request = resource.request(full=True)
    named = [(at, one) for at, one in resource.named_in(request).items() if at[0] == "body"]
    in_path = [one.create() for at, one in resource.named_in(request).items() if at[0] != "body"]
    for at, owned in named[:_MOST_REFERENCES] if resource.role not in ("read", "query") else ():
        # Anyone may send money to an account, or give a task to a person.
        is_open = (RECEIVING | PEOPLE - {"account"}).intersection(name_of(at[1:]))
        if is_open or owned.create() in in_path or not (why := privacy.why_unreadable(owned)):
            continue
        with suppress(Unavailable):
            write = resource.afresh(request, user="other").set(at, request.get(at))
            sent = resource.send(write)[write]
            key = sent.sent.get(at)
            # A server that ignores the field does not show it.
            places = [
                place for place, leaf in sent.shown.items() if leaf == key and name_of(place)[:1] == name_of(at[1:])[:1]
            ]
            if sent.succeeded and (
                places or _shows_owners_data(sent, sent.needs[owned.create()]) or _looks_it_up(resource, write, at)
            ):
                resource.note_access("other", "refers to it")
                bug_if = Accepted(write) & Same(write, write, places[0]) if places else Accepted(write)
                field = next(field for field in resource.inputs(request, "body") if field.pointer == at)
                summary = f"the second user can name the first one's resource in {field.label}, {why}"
                yield Plan([write], bug_if=bug_if, summary=summary, field=field.spelt)


def _looks_it_up(resource: Resource, write: Case, at: Pointer) -> bool:
    """Whether it refuses a key that nothing has."""
    field = next((field for field in resource.inputs(write, "body") if field.pointer == at), None)
    if not (field and (unknown := field.unique())):
        return False
    control = field.put(write, unknown)
    return resource.send(control)[control].response.status // 100 == 4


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


def _effect(resource: Resource, owned: Resource) -> Effect | None:
    if write := telling_write(resource):
        return effect_of(resource, write.sent_as("other"), [resource.read()])
    is_fuller = resource.request(full=True).values != resource.request().values
    for full in (False, True)[: 1 + is_fuller]:
        # On a new resource, since an action that has been taken once may change nothing the second time.
        new = owned.another()
        with suppress(Unavailable):
            write = new.request(full=full).sent_as("other")
            if effect := effect_of(new, write, views_of(new)):
                return effect
            write = owned.another().request(full=full).sent_as("other")
            if (handed_out := _handed_out(new.send(write)[write])) is not None:
                return Effect([write], write, Same(write, write, handed_out))
    return None


def _handed_out(write: Played) -> Pointer | None:
    """Where it gives a new record's id, or a link or token. A 201 alone is no proof: some give it to any POST."""
    asked = write.exchange.request.path.split("/")
    given = {
        "".join(words(str(at[-1]))[-1:]): at
        for at, leaf in write.shown.items()
        if len(at) == 1 and leaf and str(leaf) not in asked
    }
    if write.response.status == 201 and ("id" in given or write.case.operation.route.endswith("s")):
        return given.get("id", ())
    means = (at for word, at in given.items() if word in MEANS_OF_ACCESS)
    return next(means, None) if write.succeeded and write.response.status != 202 else None
