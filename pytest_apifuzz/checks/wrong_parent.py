from __future__ import annotations

from collections.abc import Iterator

from pytest_apifuzz import Accepted, Case, Plan, Resource
from pytest_apifuzz.checks.common.effects import effect_of, same_record, telling_write


class WrongParent:
    """A child can be read, changed or deleted beneath a parent that it does not belong to.

    Not reported for a write that is accepted and changes nothing.
    """

    name = "wrong-parent"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role not in ("read", "update", "delete"):
            return
        parent = resource.parent()
        stranger = parent.another()

        def misplaced(step: Case) -> Case:
            return stranger.in_path_of(step, instead_of=parent)

        rightful, wrong = resource.request(), misplaced(resource.request())
        if resource.operation.method == "GET":
            if not resource.answers_any_key(rightful):
                summary = "the resource is also found under a parent that it does not belong to"
                bug_if = Accepted(rightful) & same_record(resource, rightful, wrong)
                yield Plan([rightful, wrong], bug_if=bug_if, summary=summary)
        elif (write := telling_write(resource)) and (
            effect := effect_of(resource, misplaced(write), [resource.read()])
        ):
            yield effect.plan("the resource can be changed under a parent that it does not belong to")
