"""Watches a run, and turns what it saw into records."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from pytest_apifuzz.engine.run import Run
from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.learned.answers import AnswerGaps
from pytest_apifuzz.learned.fields import FieldEvidence
from pytest_apifuzz.learned.links import links_to
from pytest_apifuzz.learned.records import Learned
from pytest_apifuzz.lexicon.secret_names import looks_random
from pytest_apifuzz.model.case import leaves, map_leaves
from pytest_apifuzz.model.refs import Played, unique_places
from pytest_apifuzz.spec.model import Api, Operation
from pytest_apifuzz.wire.redaction import Redactor


class Learner:
    def __init__(self, api: Api, redactor: Redactor) -> None:
        self._api, self._redactor = api, redactor
        self._answers, self._fields = AnswerGaps(api), FieldEvidence(self._is_lasting)
        self._made_up: set[str] = set()

    def notice(self, played: Played) -> None:
        self._made_up.update(str(played.sent.get(pointer)) for pointer in unique_places(played.case))
        self._answers.notice(played)
        self._fields.notice(played)

    def learned(self, runs: Collection[Run], tested: Iterable[Operation]) -> Learned:
        """Of requests, only for the `tested` operations: another xdist worker knows more about the others."""
        successes = {operation: played for run in runs for operation, played in run.successes.items()}
        rules = {operation: stated for run in runs for operation, stated in run.stated_rules.items()}
        # Parts of the document are copied into the overlay, and an example there may be a real password.
        mask = self._redactor.configured
        document = json.dumps(map_leaves(self._api.data, lambda _, leaf: mask(leaf) if isinstance(leaf, str) else leaf))
        learned = Learned(document, [*self._api.decided], [*self._answers.statuses], self._answers.nulls())
        for operation in tested:
            success = successes.get(operation)
            with suppress(DocumentDefect):
                learned.fields[operation.label] = self._fields.facts(operation, success, rules.get(operation, {}))
                learned.links[operation.label] = links_to(success, self._is_lasting) if success else []
        return learned

    def _is_lasting(self, value: Any) -> bool:
        """Whether it holds no secret, and nothing that belongs to this run."""
        parts = (part for pointer, leaf in leaves(value) for part in (*pointer, leaf))
        return not any(
            text in self._made_up or looks_random(text, uuid=True) or self._redactor.holds_secret(text)
            for text in map(str, parts)
        )
