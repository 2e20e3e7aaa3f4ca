"""Of all that an operation's test has sent, the sequences that show something new."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta

from pytest_apifuzz.baseline import OF_A_CHECK
from pytest_apifuzz.baseline.loosening import is_about_now
from pytest_apifuzz.baseline.runs import inputs_of, outer_lists
from pytest_apifuzz.baseline.scripting import is_page
from pytest_apifuzz.engine.findings.shrinking import differences
from pytest_apifuzz.engine.server.settling import NO_CACHE
from pytest_apifuzz.generate.fields import label_of
from pytest_apifuzz.knowledge.bodies import changed_media_type
from pytest_apifuzz.knowledge.refusals import gist
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.lexicon import is_date, lists
from pytest_apifuzz.lexicon.secret_names import looks_random
from pytest_apifuzz.model.case import ABSENT, Case, Exact, Verbatim, leaves, spell
from pytest_apifuzz.model.refs import Played, Ref, ancestry, refs
from pytest_apifuzz.spec.model import Operation

_CHECKS = ("authentication", "cross-user", "mass-assignment", "lifecycle", "conflicts", "lists")
_MOST_STEPS, _MOST_LIST_READS, _MOST_REFUSALS, _LONGEST_BODY = 30, 30, 8, 3000
_MOST_NAMED = 3
Chain = list[Played]


class Captures:
    def __init__(self) -> None:
        self._sequences: dict[str, Chain] = {}
        self._refusals: dict[object, Played] = {}

    def notice(self, played: Played) -> None:
        origin, status = played.exchange.origin, played.response.status
        if origin in _CHECKS and played.case.get(("header", NO_CACHE[0])) is ABSENT:
            self._sequences.setdefault(played.exchange.sequence, []).append(played)
        elif origin in ("examples", "sweep") and 300 <= status < 500 and _size(played) < _LONGEST_BODY:
            self._refusals.setdefault(_kind_of_refusal(played), played)

    def new_ones(self, base: Case, shown: Sequence[Chain]) -> Iterator[tuple[str, Chain]]:
        """Each with a name, if the chains that are `shown` already lack something of it."""
        operation = base.operation
        seen = {pair for chain in shown for pair in _pairs(chain, operation)}
        room = {"lists": _MOST_LIST_READS, "others": _MOST_STEPS}
        for chain in self._chains(operation):
            kind = "lists" if chain[-1].exchange.origin == "lists" else "others"
            cost = 1 if kind == "lists" else len(chain)
            if not seen >= _pairs(chain, operation) and cost <= room[kind] and not any(map(_is_of_this_run, chain)):
                seen |= _pairs(chain, operation)
                room[kind] -= cost
                yield _name(chain, operation), chain
        said = {_kind_of_refusal(one) for chain in shown for one in chain if not one.succeeded}
        fresh = [one for kind, one in self._refusals.items() if one.case.operation is operation and kind not in said]
        for played in fresh[:_MOST_REFUSALS]:
            if not _is_of_this_run(played):
                yield _what_differs(played.case, base), played.chain()

    def _chains(self, operation: Operation) -> Iterator[Chain]:
        for sent in self._sequences.values():
            if sent[0].exchange.origin != "lists":
                chains = [] if any(map(_follows_a_page, sent)) else [_with_needs(sent)]
            else:  # Each read is a scenario of its own, and they share the items.
                writes = [one for one in sent if not only_asks(one.case.operation) and one.succeeded]
                reads = [one for one in sent if one.case.operation is operation and not _is_later_page(one)]
                reads = [one for one in reads if not _may_be_unsorted(one, reads)]
                chains = [_with_needs([*writes, read]) for read in reads if writes and writes[-1].number < read.number]
            yield from (chain for chain in chains if any(one.case.operation is operation for one in chain))


def _kind_of_refusal(played: Played) -> object:
    """The same for one complaint about different fields and values."""
    names = {word for at, _ in leaves(played.case.values) for key in at for word in re.findall(r"\w+", str(key))}
    said = {word for word in re.findall(r"\w+", gist(played.response)) if word.islower() or word.istitle()}
    return played.case.operation, played.response.status, frozenset(said - names)


def _what_differs(case: Case, base: Case) -> str:
    at, leaf = next(((at, leaf) for at, leaf in leaves(case.values) if leaf != base.get(at)), (("body",), ABSENT))
    if isinstance(leaf, Verbatim):
        return f"the body is {leaf.content[:20]!r}, sent as {leaf.content_type or 'no media type'}"
    return f"{label_of(at)} is {'unusual' if leaf is ABSENT else _shown(leaf)}"


def differences_in(case: Case, recipes: Mapping[Operation, Sequence[Case]]) -> str:
    """How it differs from its operation's usual request. The words are the same in every recording."""
    media_type = changed_media_type(case, recipes.get(case.operation, [case])[0])
    said = [f"the body is {media_type}"] if media_type else []
    for step in case, *reversed(ancestry(case)):
        versions = (differences(recipe.values, step.values) for recipe in recipes.get(step.operation, [step]))
        edits = min(([edit for edit in found if not isinstance(edit.value, Ref)] for found in versions), key=len)
        of_step = f" in {step.operation.label}" * (step is not case)
        said += [f"{label_of(edit.pointer)}{of_step} is {_shown(edit.value)}" for edit in edits]
    said += [f"after {step.operation.label}" for step in case.after[-1:]]
    said += [f"sent as {case.identity}"] * (case.identity != "user")
    more = f", and {len(said) - _MOST_NAMED} more" * (len(said) > _MOST_NAMED)
    return ", ".join(said[:_MOST_NAMED]) + more or "the usual request"


def is_repeatable(played: Played) -> bool:
    is_small = _size(played) < 2 * _LONGEST_BODY
    return is_small and not any(_is_of_this_run(one) or _follows_a_page(one) for one in played.chain())


def _size(played: Played) -> int:
    request = played.exchange.request
    return len(request.body) + len(request.target) + sum(len(value) for _, value in request.headers)


def _shown(leaf: object) -> str:
    shown = leaf.text if isinstance(leaf, Exact) else json.dumps(leaf) if isinstance(leaf, str | int | float) else ""
    return "left out" if leaf is ABSENT else shown if 0 < len(shown) < 30 else "unusual"


def _with_needs(sent: Sequence[Played]) -> Chain:
    return sorted({needed for one in sent for needed in one.chain()}, key=lambda one: one.number)


def _is_later_page(read: Played) -> bool:
    """How many pages there are depends on the server's other data."""
    return is_page(read.case) or _follows_a_page(read)


def _may_be_unsorted(read: Played, reads: Sequence[Played]) -> bool:
    """It asks for an order and gets the usual one, so the server may have ignored that input."""

    def asks_for_order(one: Played) -> bool:
        return any(not lists.DIRECTIONS.isdisjoint(name) for name, _ in inputs_of(one.exchange))

    usual = ([*outer_lists(one.response.json)] for one in reads if not asks_for_order(one))
    return asks_for_order(read) and [*outer_lists(read.response.json)] in usual


def _follows_a_page(played: Played) -> bool:
    operation = played.case.operation
    return only_asks(operation) and any(ref.case.operation is operation for _, ref in refs(played.case))


def _is_of_this_run(played: Played) -> bool:
    """It repeats a time or a key that the server gave, which would mean something else in another run."""
    days = tuple(str(date.today() + timedelta(days)) for days in (-1, 0, 1))
    for at, leaf in leaves(played.case.values):
        value = played.sent.get(at)
        if is_about_now(value) or (is_date(value) and value.startswith(days)):
            return True
        if isinstance(leaf, str) and (looks_random(leaf, uuid=True) or _was_issued(leaf, played)):
            return True
    return False


def _was_issued(text: str, played: Played) -> bool:
    earlier = played.chain()[:-1]
    is_shown = len(text) > 8 and any(
        text in one.response.text or text == one.response.header("ETag") for one in earlier
    )
    return is_shown and not any(leaf == text for one in earlier for _, leaf in leaves(one.case.values))


def _inputs(played: Played) -> list[str]:
    """For a read, with the values, since each order and filter is a behaviour of its own."""
    asks = only_asks(played.case.operation)
    return [
        spell(at[1:] or at) + (f"={leaf}" if asks and isinstance(leaf, str | int | float) else "")
        for at, leaf in leaves(played.case.values)
        if at[0] != "path" and not isinstance(leaf, Verbatim)
    ]


def _pairs(chain: Chain, operation: Operation) -> set[object]:
    """Each request after the set-up, and for a read the last write before it."""
    pairs: set[object] = set()
    write: object = None
    for one in chain:
        keys = tuple(isinstance(leaf, Ref) and leaf.case.identity for _, leaf in leaves(one.case.values.get("path")))
        request: object = one.case.operation, one.case.identity, one.response.status, keys, frozenset(_inputs(one))
        if only_asks(one.case.operation):
            request = write, request
        else:
            write = request
        if pairs or one.case.operation is operation:
            pairs.add(request)
    return pairs


def _name(chain: Chain, operation: Operation) -> str:
    own = [one for one in chain if one.case.operation is operation]
    if chain[-1].exchange.origin == "lists":
        return "a list with " + (", ".join(_inputs(own[-1])) or "several items")
    steps = chain[chain.index(own[0]) :]
    said = (one.case.operation.method + f" as {one.case.identity}" * (one.case.identity != "user") for one in steps)
    return OF_A_CHECK + ", ".join(said)
