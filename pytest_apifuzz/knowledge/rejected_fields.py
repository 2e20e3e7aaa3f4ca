"""Optional fields whose every value is refused, such as a version header. They spoil any request that has them."""

from __future__ import annotations

from collections import Counter

from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer
from pytest_apifuzz.spec.model import Operation

_REFUSALS = 6


class RejectedFields:
    def __init__(self) -> None:
        self._refusals: Counter[object] = Counter()
        self._accepted: set[object] = set()

    def note(self, base: Case, change: Change, status: int) -> None:
        """The answer to one valid change."""
        if change.breaks_schema or change.value is ABSENT or base.get(change.pointer[:2]) is not ABSENT:
            return
        key = _key(base.operation, change.pointer)
        if status // 100 == 4:
            self._refusals[key] += 1
        else:
            self._accepted.add(key)

    def spoils(self, operation: Operation, pointer: Pointer) -> bool:
        key = _key(operation, pointer)
        return self._refusals[key] >= _REFUSALS and key not in self._accepted


def _key(operation: Operation, pointer: Pointer) -> object:
    """Headers and cookies mean the same throughout an API."""
    return pointer[:2] if pointer[0] in ("header", "cookie") else (operation, pointer[:2])
