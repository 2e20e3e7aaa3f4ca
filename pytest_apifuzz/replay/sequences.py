"""A trace's calls as scenarios, one for each sequence.

With a document, later scenarios may use the variables of earlier ones: checkers, clean-up and our own engine all
reach back to resources that another sequence created.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from pytest_apifuzz.errors import DocumentDefect, UsageError
from pytest_apifuzz.formats import raw
from pytest_apifuzz.formats.trace import TracedRequest
from pytest_apifuzz.replay.rebind import Rebinder, Renew
from pytest_apifuzz.scenario.guards import operation_for
from pytest_apifuzz.scenario.model import Scenario, Step, Unique
from pytest_apifuzz.spec.model import Api, Operation

_MOST_STEPS = 100
_POLL_SECONDS = 20
_CLEAN_UP = ("gc", "cleanup")
_UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def scenarios(calls: Iterable[TracedRequest], api: Api | None) -> Iterator[Scenario]:
    binder = Rebinder()
    for sequence in _sequences(calls):
        steps: list[Step] = []
        for call in sequence:
            step = raw.step_from(call.request, identity=call.identity, recorded=call.response)
            if api is None:
                steps.append(step)
            elif _is_poll(call):
                # How often to poll is the live server's affair.
                steps[-1:] = [replace(polled, wait=_POLL_SECONDS) for polled in steps[-1:]]
            else:
                step = binder.bind(step, _our_uniques(call, api) if call.ours else _restler_uniques(call))
                # Clean-up of something that this replay did not create would hit whoever has that id now.
                if call.origin not in _CLEAN_UP or not isinstance(step.target, str):
                    steps.append(step)
        if steps:
            uniques, binder.uniques = binder.uniques, {}
            yield Scenario(tuple(steps), uniques, sequence[0].request.base or None)


def _sequences(calls: Iterable[TracedRequest]) -> Iterator[list[TracedRequest]]:
    sequence: list[TracedRequest] = []
    try:
        for call in calls:
            alone = not call.sequence and not _is_poll(call)
            if sequence and (alone or call.sequence != sequence[0].sequence or len(sequence) == _MOST_STEPS):
                yield sequence
                sequence = []
            sequence.append(call)
    except UsageError:
        yield sequence  # What stands before a bad line is still replayed.
        raise
    yield sequence


def _is_poll(call: TracedRequest) -> bool:
    """RESTler's polls carry the blocks of the request that caused them."""
    return call.origin == "poll" or bool(call.blocks and not call.blocks[0][1].startswith(call.request.method))


def _restler_uniques(call: TracedRequest) -> Renew:
    """The blocks say that a value was made up, but not where: it is the one that no block spells out."""
    kinds = {kind for kind, _ in call.blocks}

    def renew(name: str, value: str) -> Unique | None:
        if any(value in text for _, text in call.blocks) or name.lower() == "x-restler-sequence-id":
            return None
        if "restler_fuzzable_uuid4" in kinds and re.fullmatch(_UUID, value):
            return Unique("uuid")
        if "restler_custom_payload_uuid4_suffix" in kinds and re.fullmatch(".*[0-9a-f]{10}", value):
            return Unique(alphabet="0-9a-f", length=10, prefix=value[:-10])
        return None

    return renew


def _our_uniques(call: TracedRequest, api: Api) -> Renew | None:
    """A value is made anew if it has the very shape that the engine gives to that field's unique values."""
    operation = operation_for(api, call.request.method, call.request.path)
    if operation is None or operation.method not in ("POST", "PUT", "PATCH"):
        return None

    def renew(name: str, value: str) -> Unique | None:
        if name == "" and (operation.method != "PUT" or not call.request.path.endswith(f"/{value}")):
            return None
        unique = _uniques_of(operation).get(name)
        return unique if unique and f"/{value}" not in operation.route and _has_shape(unique, value) else None

    return renew


@lru_cache(maxsize=1024)
def _uniques_of(operation: Operation) -> dict[str, Unique]:
    """By field name; the last path variable is under the empty name."""
    # Imported here: only this kind of replay needs the generator.
    from pytest_apifuzz.generate.plausible import unique_for
    from pytest_apifuzz.generate.requests import plausible_case
    from pytest_apifuzz.model.case import leaves

    try:
        found = leaves(dict(plausible_case(operation, full=True).values))
        uniques = {str(pointer[-1]): leaf for pointer, leaf in found if isinstance(leaf, Unique)}
        for parameter in operation.inputs.parameters:
            last = operation.route.endswith(f"{{{parameter.name}}}")
            if last and (unique := unique_for(parameter.schema, parameter.name)):
                uniques[""] = unique
    except DocumentDefect:
        return {}
    return uniques


def _has_shape(unique: Unique, value: str) -> bool:
    letters = re.escape(unique.alphabet).replace("\\-", "-")
    text = f"{re.escape(unique.prefix)}[{letters}]{{{unique.length}}}{re.escape(unique.suffix)}"
    shapes = {"text": text, "uuid": _UUID, "integer": f"[1-9][0-9]{{{unique.length - 1}}}"}
    # One character over and over is a boundary value, not a draw.
    return bool(re.fullmatch(shapes[unique.kind], value)) and len(set(value)) > 2
