from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from pytest_apifuzz import Case, Plan, Refused, Resource, Status, Unavailable
from pytest_apifuzz.checks.common.privacy import ABOUT_THE_ROUTE, is_for_its_owner

_ASKED_ABOUT_OVERRIDE = 5


class AuthIgnored:
    """An operation succeeds without credentials, or with wrong ones, although it is not meant to.

    The document or an access rule says so, or the server itself does, by refusing the same read to the second user.
    """

    name, strategy = "auth-ignored", "authentication"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        operation, rule = resource.operation, resource.rule()
        if operation.method in ABOUT_THE_ROUTE or rule == "public":
            return
        if operation.secured or rule:
            yield from _of_secured(resource)
        if resource.role == "read" and "other" in resource.users and not resource.has_finding(self.name):
            yield from _open_only_to_strangers(resource)


def _of_secured(resource: Resource) -> Iterator[Plan]:
    operation, note = resource.operation, resource.note
    if operation.certificate_only and not (resource.url or "").lower().startswith("https:"):
        note("auth-ignored is not checked where only a client certificate is asked for: there is no TLS here")
        return
    if "user" not in resource.users:
        note("auth-ignored is not checked: no credentials are configured, yet secured operations succeed")
        return
    wrong, anonymous = resource.request().sent_as("wrong"), resource.request().sent_as("anonymous")
    accepted = [step for step in (wrong, anonymous) if _is_accepted(resource, step)]
    resource.note_access("anonymous", "allowed" if anonymous in accepted else "refused")
    if not accepted:
        return
    is_inherited = not (operation.own_security or resource.rule())
    if not resource.url and resource.remembered("overridden", lambda: _nothing_is_guarded(resource)):
        note("auth-ignored is not checked: no secured operation of this app asks for credentials")
    elif wrong not in accepted and resource.role in ("read", "query") and is_inherited:
        # A server that does check credentials, with one requirement for the whole document and public reads.
        note("some reads are open to anonymous callers, though the document's default security covers them")
    else:
        step, how = accepted[-1], "without credentials" if anonymous in accepted else "with wrong credentials"
        yield Plan([step], bug_if=Status(step, 200, 299), summary=f"a secured operation succeeds {how}")


def _open_only_to_strangers(resource: Resource) -> Iterator[Plan]:
    mine, anonymous = resource.request(), resource.request().sent_as("anonymous")
    sent = resource.send(mine, anonymous)
    resource.note_access("anonymous", "allowed" if sent[anonymous].response.ok else "refused")
    is_whole = sent[anonymous].response.ok and sent[anonymous].shown.keys() >= sent[mine].shown.keys()
    if is_whole and is_for_its_owner(resource, mine):
        theirs, summary = (
            mine.sent_as("other"),
            "a read that is refused to the second user succeeds without credentials",
        )
        yield Plan([theirs, anonymous], bug_if=Refused(theirs) & Status(anonymous, 200, 299), summary=summary)


def _is_accepted(resource: Resource, step: Case) -> bool:
    with suppress(Unavailable):
        return resource.send(step)[step].response.ok
    return False


def _nothing_is_guarded(resource: Resource) -> bool:
    """Whether the suite has overridden the app's authentication. One open operation among guarded ones is a bug."""
    others = [
        operation for operation in resource.operations if operation.secured and operation is not resource.operation
    ]
    answers = []
    for operation in sorted(others, key=lambda operation: not operation.safe)[:_ASKED_ABOUT_OVERRIDE]:
        with suppress(Unavailable):
            answers.append(_is_accepted(resource, resource.success(operation).case.sent_as("anonymous")))
    return bool(answers) and all(answers)
