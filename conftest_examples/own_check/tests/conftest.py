"""A check of one's own. Run `pytest --apifuzz`; with MENDED=1 the service has no bug."""

from pytest_apifuzz import Differs, Extensions, Plan, Resource


class TextIsKept:
    """An update that does not name the text changes it."""

    name = "text-is-kept"

    def plans(self, resource: Resource):
        if resource.role == "update":
            note = resource.another(full=True)
            before, after = note.read(), note.read()
            updates = [note.update(title="Shopping"), note.update(pinned=True), note.update(pinned=False)]
            yield Plan([before, *updates, after], bug_if=Differs(before, after, "$.text"), blames=note.operation)


def pytest_apifuzz_extend(extensions: Extensions):
    extensions.checks.append(TextIsKept())
