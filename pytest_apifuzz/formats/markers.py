"""Masking a server's secrets in what is stored, so that it still replays.

A secret that a later request needs gets a label after its marker, as in `[redacted][1]`. A replay takes the live
secret from the place where the recorded answer has that marker, and sends it where a request has the same one.
"""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from pytest_apifuzz.model.case import leaves
from pytest_apifuzz.model.refs import LAST_SEGMENT
from pytest_apifuzz.scenario.fill import extract
from pytest_apifuzz.scenario.model import Claim, Exchange, Expr, Save, Scenario, Step, Text
from pytest_apifuzz.scenario.templates import joined, json_path, map_json, map_texts, parts_of
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.redaction import LABELLED, MASK, Redactor

_IN_REQUEST = re.compile(r"(?:\[|%5B)redacted(?:\]\[|%5D%5B)([0-9a-f]{1,8})(?:\]|%5D)")
_PER_ANSWER, _REMEMBERED = 20, 5000
_OUR_CHECKS = ("schema", "described", "shows", "same", "bug_if", "identity")
"""The parts of a claim's check that come from the document or that we made up. Masking them would change verdicts."""


class _Numbers(dict[str, str]):
    def __call__(self, secret: str) -> str:
        return self.setdefault(secret, str(len(self) + 1))


def redacted_exchanges(exchanges: Sequence[Exchange], redactor: Redactor) -> tuple[Exchange, ...]:
    """Those of one scenario. Only the secrets that one of the requests holds are labelled."""
    for seen in exchanges:
        redactor.observe(seen.request, seen.response)  # In a long run, they may have been forgotten.
    numbers = _Numbers()
    requests = [redactor.request(seen.request, numbers) for seen in exchanges]
    return tuple(
        replace(
            seen, request=request, response=redactor.response(seen.response, numbers.get), settled=None, inside=None
        )
        for seen, request in zip(exchanges, requests, strict=True)
    )


def redacted_scenario(scenario: Scenario, redactor: Redactor) -> Scenario:
    """Requests stay as they are: where they need a secret, they have a variable."""
    numbers = _Numbers()

    def redacted(step: Step) -> Step:
        recorded = step.recorded and redactor.response(step.recorded, numbers if step.save else numbers.get)
        # The keys of an object may be secrets too.
        saves = {
            name: replace(save, json=redactor.text(save.json)) if isinstance(save.json, str) else save
            for name, save in step.save.items()
        }
        return replace(step, recorded=recorded, save=saves)

    steps = tuple(map(redacted, scenario.steps))
    base, claim = scenario.base and redactor.configured(scenario.base), scenario.claim
    return replace(scenario, steps=steps, base=base, claim=claim and _redacted_claim(claim, redactor))


def _redacted_claim(claim: Claim, redactor: Redactor) -> Claim:
    check = {
        key: map_json(value, redactor.configured if key in _OUR_CHECKS else redactor.text)
        for key, value in claim.check.items()
    }
    if isinstance(check.get("header"), str) and isinstance(check.get("value"), str):
        check["value"] = redactor.response(Response(200, ((check["header"], check["value"]),))).headers[0][1]
    field = claim.field and redactor.text(claim.field)
    return replace(claim, summary=redactor.text(claim.summary), field=field, check=check)


def has_masked_value(check: Mapping[str, Any]) -> bool:
    """If so, the check cannot recognise the answer that it describes."""
    return MASK in str(check.get("value"))


class Relinker:
    """Takes a file's scenarios in order, and turns their labelled markers into variables."""

    def __init__(self) -> None:
        self._saved: OrderedDict[str, None] = OrderedDict()

    def __call__(self, scenario: Scenario) -> Scenario:
        return replace(scenario, steps=tuple(map(self._step, scenario.steps)))

    def _step(self, step: Step) -> Step:
        step = map_texts(step, self._text) if self._saved else step
        saves = dict(self._saves(step.recorded)) if step.recorded else {}
        return replace(step, save={**saves, **step.save}) if saves else step

    def _text(self, text: Text) -> Text:
        parts: list[str | Expr] = []
        for part in parts_of(text):
            position = 0
            for marker in _IN_REQUEST.finditer(part) if isinstance(part, str) else ():
                if (name := f"issued_{marker[1]}") in self._saved:
                    parts += [marker.string[position : marker.start()], Expr(name)]
                    position = marker.end()
            parts.append(part[position:] if isinstance(part, str) else part)
        return joined(parts) if len(parts) > len(parts_of(text)) else text

    def _saves(self, response: Response) -> Iterator[tuple[str, Save]]:
        markers = LABELLED.findall("\n".join([response.text, *(value for _, value in response.headers)]))
        names = {f"issued_{marker[len(MASK) + 1 : -1]}": marker for marker in markers}
        for name in islice([name for name in names if name not in self._saved], _PER_ANSWER):
            if save := _place_of(names[name], response):
                self._saved[name] = None
                yield name, save
        while len(self._saved) > _REMEMBERED:
            self._saved.popitem(last=False)


def _place_of(marker: str, response: Response) -> Save | None:
    texts = [(Save(json=json_path(at)), leaf) for at, leaf in leaves(response.json) if isinstance(leaf, str)]
    texts += [*((Save(header=name), value) for name, value in response.headers), (Save(), response.text)]
    for save, text in sorted((pair for pair in texts if marker in pair[1]), key=lambda pair: pair[1] != marker):
        before, _, after = text.partition(marker)
        lead = re.search(r"[A-Za-z_-]*\W{0,4}$", before[-40:])
        framed = re.escape(lead[0] if lead else "") + (f"(.+?){re.escape(after[0])}" if after else "(.+)")
        for regex in None, framed, LAST_SEGMENT:
            with suppress(LookupError):
                if extract(narrowed := replace(save, regex=regex), response, {}) == marker:
                    return narrowed
    return None
