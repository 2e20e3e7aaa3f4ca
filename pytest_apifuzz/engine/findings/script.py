"""A chain of played cases, written as a scenario that stands alone."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_apifuzz.engine.server.jobs import CREATION_WAIT
from pytest_apifuzz.generate.encode import to_step
from pytest_apifuzz.model.case import Pointer, map_leaves
from pytest_apifuzz.model.refs import LAST_SEGMENT, Played, Ref, Selector
from pytest_apifuzz.scenario.model import Claim, Configured, Expr, Save, Scenario, Step, Template, Text, Unique
from pytest_apifuzz.scenario.templates import joined, json_path, parts_of
from pytest_apifuzz.wire.styles import text_of


def script(last: Played, claim: Claim | None = None) -> Scenario:
    chain, names = last.chain(), Variables()
    steps = (replace(step, recorded=played.response) for step, played in zip(names.steps(chain), chain, strict=True))
    return Scenario(tuple(steps), names.declared, last.exchange.request.base, claim)


class Variables:
    """Turns the symbols of played cases into variables."""

    def __init__(self) -> None:
        self.declared: dict[str, Any] = {}
        self.saves: defaultdict[Played, dict[str, Save]] = defaultdict(dict)
        self._names: dict[object, str] = {}

    def steps(self, chain: Sequence[Played]) -> list[Step]:
        steps = [to_step(replace(p.case, values=map_leaves(p.case.values, partial(self.express, p)))) for p in chain]
        return [
            replace(step, save=self.saves[played], wait=CREATION_WAIT, poll=played.exchange.poll)
            if played.exchange.settled and (not played.read_later or any(s.json for s in self.saves[played].values()))
            else replace(step, save=self.saves[played])
            for step, played in zip(steps, chain, strict=True)
        ]

    def stem(self, source: Played | Configured, at: Pointer, used_at: Pointer) -> str:
        """For the name of a value that comes from that place of that source."""
        return next(part for part in reversed(used_at) if isinstance(part, str))

    def express(self, played: Played, pointer: Pointer, leaf: Any) -> Any:
        if isinstance(leaf, Unique | Configured):
            source = leaf if isinstance(leaf, Configured) else played
            name = self._name(leaf if source is leaf else (played, pointer), self.stem(source, pointer, pointer))
            self.declared[name] = leaf
            return Expr(name)
        if not isinstance(leaf, Ref):
            return leaf
        producer, selector = played.needs[leaf.case], leaf.selector
        if selector.source == "parts":
            parts = [
                self.express(played, pointer, replace(leaf, selector=part)) if isinstance(part, Selector) else part
                for part in selector.parts
            ]
            pieces = (piece for part in parts for piece in parts_of(part))
            return parts[0] if len(parts) == 1 else joined(p if isinstance(p, Expr) else text_of(p) for p in pieces)
        if selector.source == "request":
            return self.express(producer, selector.pointer, producer.case.get(selector.pointer))
        name = self._name((producer, selector), self.stem(producer, selector.pointer, pointer))
        self.saves[producer][name] = self._save(producer, selector)
        return Expr(name)

    def _name(self, key: object, word: str) -> str:
        if key not in self._names:
            name = stem = re.sub(r"^(?![A-Za-z])", "v", re.sub(r"[^A-Za-z0-9]+", "_", word).strip("_"))
            taken, number = {*self._names.values(), "body"}, 1
            while name in taken:
                name = f"{stem}_{(number := number + 1)}"
            self._names[key] = name
        return self._names[key]

    def _save(self, producer: Played, selector: Selector) -> Save:
        pointer = selector.pointer
        if selector.source == "inside":
            return Save(inside=str(pointer[0]), item=int(pointer[1]))
        if selector.source != "response":
            regex = LAST_SEGMENT if selector.source == "location" else selector.regex
            return Save(header=str(pointer[0]), regex=regex)
        if selector.where is None:
            return Save(json=json_path(pointer), regex=selector.regex)
        (key, ref), at = selector.where, pointer.index(0)
        before = f"{json_path(pointer[:at])}[?{json_path((key,), '@')} == "
        path: Text = Template((before, self.express(producer, (key,), ref), json_path(pointer[at + 1 :], "]")))
        return Save(json=path, regex=selector.regex)
