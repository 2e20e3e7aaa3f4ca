"""Whole valid requests for an operation."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from random import Random
from typing import Any

from hypothesis.strategies import DrawFn, SearchStrategy, composite

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.addresses import NOWHERE, with_public_domain
from pytest_apifuzz.generate.builder import settle
from pytest_apifuzz.generate.formats import with_reserved_hosts
from pytest_apifuzz.generate.negotiation import ACCEPT, offered_types
from pytest_apifuzz.generate.places import Place, place_of
from pytest_apifuzz.generate.plausible import BUILT_IN_PROVIDERS, ValueProvider, plausible, sendable, without_read_only
from pytest_apifuzz.generate.strategies import Dice, Drawn
from pytest_apifuzz.generate.waiting import with_brief_wait
from pytest_apifuzz.lexicon.sentences import SAYS_BAD_ADDRESS, SAYS_UNREACHABLE
from pytest_apifuzz.model.case import Case, Exact, Pointer
from pytest_apifuzz.spec.model import Content, Operation, Parameter
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.bodies import body_kind
from pytest_apifuzz.wire.messages import Response

_MOST_EXAMPLES = 3
_SAID = 5000


def plausible_case(
    operation: Operation,
    *,
    full: bool = False,
    content: Content | None = None,
    providers: Sequence[ValueProvider] = BUILT_IN_PROVIDERS,
) -> Case:
    """The smallest likely request, or if `full` one with the optional parts too. Raises `DocumentDefect`.

    An optional body is sent in both: many documents forget to say that theirs is required.
    """
    case = _assemble(
        operation,
        [parameter for parameter in operation.inputs.parameters if full or parameter.required],
        [content] if content else operation.inputs.bodies,
        lambda schema, name, place: plausible(schema, name, place, full=full, providers=providers),
    )
    return with_brief_wait(case)


def example_cases(operation: Operation, providers: Sequence[ValueProvider] = BUILT_IN_PROVIDERS) -> list[Case]:
    """The first few of the document's valid examples, laid over the smallest request."""
    examples: dict[Pointer, list[Any]] = {(p.location, p.name): _examples(p) for p in operation.inputs.parameters}
    content = next(iter(operation.inputs.bodies), None)
    if content:
        examples["body",] = _examples(content)
    cases = []
    for index in range(min(max(map(len, examples.values()), default=0), _MOST_EXAMPLES)):
        case = plausible_case(operation, providers=providers)
        for pointer, values in examples.items():
            if values:
                case = case.set(pointer, values[index % len(values)])
        cases.append(with_brief_wait(replace(case, content=content) if examples.get(("body",)) else case))
    return cases


def answer_to_refusal(case: Case, refusal: Response) -> Iterator[Case]:
    """The case with other choices where we made one for the server: the type to ask for, and the made-up domain."""
    said = refusal.text[:_SAID].lower().replace(NOWHERE, "")
    if refusal.status == 406 or (refusal.status in (400, 415) and re.search(r"\baccept\b", said)):
        for media_type in [*offered_types(case.operation), "*/*"]:
            yield case.set(ACCEPT, Exact(media_type))
    is_about_spelling = SAYS_BAD_ADDRESS.search(said) and not SAYS_UNREACHABLE.search(said)
    if refusal.status in (400, 422) and is_about_spelling and (moved := with_public_domain(case.values)) != case.values:
        yield replace(case, values=moved)


@cache
def cases_for(operation: Operation, *, symbols: bool = False) -> SearchStrategy[Case]:
    """With `symbols`, names that must be fresh stay `Unique`. Raises `DocumentDefect`."""
    plausible_case(operation)  # a defect is raised here, not from inside Hypothesis
    return _cases(operation, symbols)


@composite
def _cases(draw: DrawFn, operation: Operation, symbols: bool) -> Case:
    dice = Dice(draw)

    def build(schema: Schema, name: str, place: Place) -> Any:
        try:
            return Drawn(dice, place, symbols).build(schema, name)
        except DocumentDefect:  # these choices led nowhere, but others may
            return settle(plausible(schema, name, place), lambda: Random(0))

    chooser, parameters = Drawn(dice, "json"), operation.inputs.parameters
    optional = chooser.subset([index for index, parameter in enumerate(parameters) if not parameter.required])
    chosen = [parameter for index, parameter in enumerate(parameters) if parameter.required or index in optional]
    return _assemble(operation, chosen, chooser.pick(_body_menu(operation)), build)


@cache
def _body_menu(operation: Operation) -> list[Sequence[Content]]:
    """Each entry lists bodies to try in turn. Most start with the first, which the server most likely reads."""
    bodies = operation.inputs.bodies
    others: list[Sequence[Content]] = [(body, *bodies) for body in bodies[1:] if _can_spell(body)]
    if bodies and not operation.inputs.body_required:
        others.append(())
    return [bodies] * (6 if others else 1) + others


def _can_spell(body: Content) -> bool:
    """An object goes out as JSON under any other type, which is right for YAML but not for, say, CBOR."""
    return body_kind(body) != "text" or place_of(body) == "text" or bool(re.search("yaml|json", body.media_type))


def concrete(case: Case, source: Random | None = None) -> Case:
    """The case with a new value for each `Unique`."""
    return replace(case, values=settle(case.values, lambda: source or Random()))


def _assemble(
    operation: Operation,
    parameters: Iterable[Parameter],
    bodies: Sequence[Content],
    build: Callable[[Schema, str, Place], Any],
) -> Case:
    """Sends the first of the bodies that can be built. Optional parts with a defect are left out."""
    values: dict[str, Any] = {}
    for parameter in parameters:
        try:
            value = build(parameter.schema, parameter.name, place_of(parameter))
            values.setdefault(parameter.location, {})[parameter.name] = value
        except DocumentDefect as defect:
            # Such as a path value whose pattern asks for a slash, which only the document may put there.
            if not parameter.schema.defect and (examples := _examples(parameter)):
                values.setdefault(parameter.location, {})[parameter.name] = examples[0]
            elif parameter.required:
                raise DocumentDefect(f"{parameter.location} parameter {parameter.name}: {defect}") from None
    failure = None
    for content in bodies:
        try:
            body = build(content.schema, "", place := place_of(content))
            if place == "form" and not isinstance(body, dict):
                if content.schema.main.types:
                    raise DocumentDefect("the schema of a form must be an object")
                body = {"key": body}
            return Case(operation, {**values, "body": body}, content)
        except DocumentDefect as defect:
            failure = failure or DocumentDefect(f"request body ({content.media_type}): {defect}")
    if failure and operation.inputs.body_required:
        raise failure
    return Case(operation, values)


def _examples(holder: Parameter | Content) -> list[Any]:
    """A body's examples, or a parameter's, that fit the schema."""
    name = holder.name if isinstance(holder, Parameter) else ""
    schema, place = holder.schema, place_of(holder)
    examples = [*holder.examples, *(() if name else schema.flat.get("examples", ()))]
    if place == "path":  # the schema's own example is the usual value, unless it has a slash
        given = (*schema.flat.get("examples", ()), schema.flat.get("default"))
        examples += [example for example in given if isinstance(example, str) and "/" in example]
    harmless = [without_read_only(schema, with_reserved_hosts(example, schema, name)) for example in examples]
    return [example for example in harmless if sendable(schema, place, example, documented=True)]
