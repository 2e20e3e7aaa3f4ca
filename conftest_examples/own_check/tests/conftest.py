"""A check of one's own. Run `pytest --apifuzz`; with MENDED=1 the service has no bug."""

from pytest_apifuzz import Accepted, Extensions, Plan, Resource


class PinnedIsKept:
    """A pinned note can be deleted."""

    name = "pinned-is-kept"

    def plans(self, resource: Resource):
        if resource.role == "delete":
            rename, pin, delete = resource.update(title="Shopping"), resource.update(pinned=True), resource.delete()
            yield Plan([rename, pin, delete], bug_if=Accepted(pin) & Accepted(delete))


def pytest_apifuzz_extend(extensions: Extensions):
    extensions.checks.append(PinnedIsKept())
