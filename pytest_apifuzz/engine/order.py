"""The order of items. Collection imports this, so it imports little."""

from __future__ import annotations

from pytest_apifuzz.knowledge.routes import destroys, shape
from pytest_apifuzz.spec.model import Operation


def runs_last(operation: Operation) -> bool:
    """Whether it may destroy in bulk what other items rely on."""
    return not operation.path_names and destroys(operation)


def turn(operation: Operation, *, disposable: bool) -> tuple[bool, bool, int]:
    """The key to sort items by. Where older data may be deleted, deletes wait for the rest, children before parents."""
    late = disposable and destroys(operation)
    return runs_last(operation), late, -len(shape(operation)) if late else 0
