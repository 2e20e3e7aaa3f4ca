"""Settings that match nothing in the document, and so are probably mistyped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from difflib import get_close_matches

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.settings import Settings, names_operation
from pytest_apifuzz.spec.model import Api, Operation


def unused_settings(settings: Settings, api: Api, is_meant: Callable[[str], bool]) -> Iterator[str]:
    """`is_meant` says whether the setting of that name is meant for this document."""
    if is_meant("exclude"):
        for pattern in settings.idle_exclusions([(operation.method, operation.path) for operation in api.operations]):
            yield f"exclude {pattern!r} matches no path and no 'METHOD /path' of the document"
    for pattern in settings.access if is_meant("access") else ():
        if not any(names_operation(pattern, operation.label) for operation in api.operations):
            yield f"the access rule {pattern!r} matches no 'METHOD /path' of the document"
    for key, values in ("pinned", settings.pinned), ("values", settings.values):
        if values and is_meant(key):
            yield from _idle_names(key, values, api.operations, "the document")
    for label, table in settings.operations.items():
        if table.values and label in api.by_label:
            yield from _idle_names("values", table.values, [api.by_label[label]], label)


def _idle_names(key: str, names: Iterable[str], operations: Iterable[Operation], where: str) -> Iterator[str]:
    # Imported here, so that collection does not pay for them in a project without values.
    from pytest_apifuzz.generate.fields import fields_of
    from pytest_apifuzz.knowledge.configured import configured_places
    from pytest_apifuzz.model.case import Case

    idle, seen = list(names), set[str]()
    for operation in operations:
        with suppress(DocumentDefect):
            for content in operation.inputs.bodies or [None]:
                case = Case(operation, {}, content)
                seen.update(field.name for field in fields_of(case))
                if not (idle := [name for name in idle if not configured_places(case, [name])]):
                    return
    for name in idle:
        hint = "".join(f"; did you mean {close!r}?" for close in get_close_matches(name.rpartition(".")[2], seen, n=1))
        yield f"{name!r} in `{key}` matches no parameter or field of {where}{hint}"
