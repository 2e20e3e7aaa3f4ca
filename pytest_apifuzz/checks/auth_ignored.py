from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from pytest_apifuzz import Case, Plan, Resource, Status, Unavailable

ABOUT_THE_ROUTE = ("OPTIONS", "TRACE")
"""Their answers show nobody's data, and a browser sends OPTIONS without credentials."""
_ASKED_ABOUT_OVERRIDE = 5


class AuthIgnored:
    """A secured operation succeeds without credentials, or with wrong ones."""

    name, strategy = "auth-ignored", "authentication"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        operation, note = resource.operation, resource.note
        if not operation.secured or operation.method in ABOUT_THE_ROUTE:
            return
        if operation.certificate_only and not (resource.url or "").lower().startswith("https:"):
            note("auth-ignored is not checked where only a client certificate is asked for: there is no TLS here")
            return
        if "user" not in resource.users:
            note("auth-ignored is not checked: no credentials are configured, yet secured operations succeed")
            return
        wrong, anonymous = resource.request().sent_as("wrong"), resource.request().sent_as("anonymous")
        accepted = [step for step in (wrong, anonymous) if _is_accepted(resource, step)]
        if not accepted:
            return
        if not resource.url and resource.remembered("overridden", lambda: _nothing_is_guarded(resource)):
            note("auth-ignored is not checked: no secured operation of this app asks for credentials")
        elif wrong not in accepted and resource.role in ("read", "query") and not operation.own_security:
            # A server that does check credentials, with one requirement for the whole document and public reads.
            note("some reads are open to anonymous callers, though the document's default security covers them")
        else:
            step, how = accepted[-1], "without credentials" if anonymous in accepted else "with wrong credentials"
            yield Plan([step], bug_if=Status(step, 200, 299), summary=f"a secured operation succeeds {how}")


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
