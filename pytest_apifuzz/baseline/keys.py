"""Which inputs name a record. A number that is made up for one may be that of a stranger's record on another server."""

from __future__ import annotations

from pytest_apifuzz.baseline.runs import name_at
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.lexicon import ISSUED_KEYS, PEOPLE
from pytest_apifuzz.model.case import Pointer, leaves
from pytest_apifuzz.model.refs import Played, refs

NOBODYS_NUMBER = 2_000_000_011
"""No record has it yet, and a column of 32 bits can hold it."""


class Keys:
    def __init__(self, memory: Memory) -> None:
        self._recipes = memory.recipes

    def holds_one(self, at: Pointer, *, is_number: bool) -> bool:
        """By its name, or because some request that works has another's answer under that name."""
        name = name_at(at[1:])
        if at[0] == "path" or not ISSUED_KEYS.isdisjoint(name[-1:]):
            return True
        linked = (at for cases in self._recipes.values() for case in cases for at, ref in refs(case) if ref.ours)
        return is_number and (not PEOPLE.isdisjoint(name[-1:]) or any(name_at(other) == name for other in linked))

    def is_guess(self, played: Played) -> bool:
        """It has a small number for a key, and the operation works without that number."""
        recipes = self._recipes.get(played.case.operation, ())
        return any(
            str(leaf).isdecimal()
            and len(str(leaf)) < 10
            and int(leaf) > 0
            and at[0] != "header"
            and self.holds_one(at, is_number=True)
            and not (recipes and recipes[0].get(at) == leaf)
            and not (played.succeeded and any(recipe.get(at) == leaf for recipe in recipes))
            for at, leaf in leaves(played.case.values)
        )
