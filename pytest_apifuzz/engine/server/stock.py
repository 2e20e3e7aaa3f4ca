"""Resources that take long to be made are ordered ahead, so that they are ready when a case needs one."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping

from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Played, fingerprint


class Stock:
    def __init__(self) -> None:
        self._ordered: dict[tuple[object, frozenset[Played]], deque[Played]] = {}

    def fill(self, create: Case, needs: Mapping[Case, Played], size: int, send: Callable[[], Played]) -> None:
        ordered = self._ordered.setdefault((fingerprint(create), frozenset(needs.values())), deque())
        while len(ordered) < size and (played := send()).succeeded:
            ordered.append(played)

    def take(self, create: Case, needs: Mapping[Case, Played]) -> Played | None:
        """The oldest that was made by an equal create, on the same prerequisites."""
        if not (ordered := self._ordered.get((fingerprint(create), frozenset(needs.values())))):
            return None
        ordered[0].case = create
        return ordered.popleft()

    def kept(self, is_live: Callable[[Played], bool]) -> set[Played]:
        """Gives up those whose prerequisites are gone, and returns the rest."""
        self._ordered = {key: ordered for key, ordered in self._ordered.items() if all(map(is_live, key[1]))}
        return {played for ordered in self._ordered.values() for played in ordered}
