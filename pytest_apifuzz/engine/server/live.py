"""The answers that later requests may build on, by the case of each. No step here looks at all of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from weakref import WeakSet

from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Played


class Live:
    def __init__(self, steps: Iterable[Played] = ()) -> None:
        self._by_case: dict[Case, Played] = {}
        self._users: dict[Case, set[Played]] = {}
        self.changed: WeakSet[Played] = WeakSet()
        """What has come, gone or lost a user, and so may need tidying."""
        for played in steps:
            self.add(played)

    def __iter__(self) -> Iterator[Played]:
        return iter(self._by_case.values())

    def __contains__(self, case: Case) -> bool:
        return case in self._by_case

    def get(self, case: Case) -> Played | None:
        return self._by_case.get(case)

    def of(self, cases: Iterable[Case]) -> list[Played]:
        return [self._by_case[case] for case in cases if case in self._by_case]

    def holds(self, played: Played) -> bool:
        return self._by_case.get(played.case) is played

    def users(self, case: Case) -> Iterable[Played]:
        """Those that have the case as a prerequisite, though perhaps an earlier answer to it."""
        return self._users.get(case, ())

    def is_used(self, played: Played) -> bool:
        return any(user.needs[played.case] is played for user in self.users(played.case))

    def add(self, played: Played) -> Played:
        self.drop(played.case)
        self._by_case[played.case] = played
        self.changed.add(played)
        for needed in played.needs:
            self._users.setdefault(needed, set()).add(played)
        return played

    def drop(self, case: Case) -> None:
        """What was built on it stays."""
        if played := self._by_case.pop(case, None):
            self.changed.update((played, *played.needs.values()))
            for needed in played.needs:
                self._users[needed].remove(played)
                if not self._users[needed]:
                    del self._users[needed]

    def forget(self, *cases: Case) -> None:
        """These, and all that was built on them, are made anew when next needed."""
        gone = self.of(cases)
        for played in gone:
            self.drop(played.case)
            gone += [user for user in self.users(played.case) if user.needs[played.case] is played]

    def clear(self) -> None:
        self.changed.update(self)
        self._by_case, self._users = {}, {}
