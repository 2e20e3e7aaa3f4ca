"""The references in a request that succeeded, as OpenAPI links."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_apifuzz.knowledge.links import consumer_of, is_at, written_values
from pytest_apifuzz.learned.records import LinkFact
from pytest_apifuzz.model.case import Pointer, dig, put
from pytest_apifuzz.model.refs import Played, Selector, refs
from pytest_apifuzz.spec.model import Operation


def links_to(success: Played, is_lasting: Callable[[Any], bool]) -> list[LinkFact]:
    consumer = success.case.operation
    links: dict[Operation, tuple[Played, dict[str, Any]]] = {}
    for pointer, ref in refs(success.case):
        source = success.needs[ref.case]
        # The run trusts a link to name its own resource, so a mere guess must not become one for a write.
        is_sure = ref.ours or consumer.safe or source.case.operation.safe
        place, expression = _place(pointer, consumer), _expression(ref.selector, source)
        is_new = source.succeeded and not _is_linked(source, consumer, pointer)
        if is_sure and is_new and place and expression and is_lasting([*pointer, *ref.selector.pointer]):
            first, link = links.get(source.case.operation, (source, {}))
            if first is source:  # One link cannot give two resources of a kind.
                links[source.case.operation] = source, put(link, place, expression)
    return [LinkFact(producer.label, _status(source), link) for producer, (source, link) in links.items()]


def _place(pointer: Pointer, consumer: Operation) -> Pointer | None:
    if pointer[0] == "body":
        return ("requestBody", *pointer[1:])
    locations = [parameter.location for parameter in consumer.inputs.parameters if (parameter.name,) == pointer[1:2]]
    if pointer[0] not in locations:
        return None
    return ("parameters", f"{pointer[0]}.{pointer[1]}" if locations[1:] else pointer[1], *pointer[2:])


def _expression(selector: Selector, source: Played) -> str | None:
    """None for what a link cannot say: a piece of a header, a search in a list, the result of a background job."""
    pointer = selector.pointer
    if selector.where or selector.regex:
        return None
    if selector.source == "response" and dig(source.response.json, pointer) == source.select(selector):
        return f"$response.body{_fragment(pointer)}"
    if selector.source == "header" and source.response.header(str(pointer[0])):
        return f"$response.header.{pointer[0]}"
    if selector.source == "request" and pointer[0] == "body":
        return f"$request.body{_fragment(pointer[1:])}"
    if selector.source == "request" and len(pointer) == 2 and pointer[0] != "cookie":
        return f"$request.{pointer[0]}.{pointer[1]}"
    return None


def _fragment(pointer: Pointer) -> str:
    return "#" * bool(pointer) + "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in pointer)


def _is_linked(source: Played, consumer: Operation, pointer: Pointer) -> bool:
    answer = source.case.operation.answer_for(source.response.status)
    links = (
        (link for link in answer.links if consumer_of(link) in (consumer.label, consumer.operation_id))
        if answer
        else ()
    )
    return any(is_at(place, pointer[: len(place)]) for link in links for place, _ in written_values(link))


def _status(source: Played) -> str:
    status = source.response.status
    return next(
        (key for key in (str(status), f"{status // 100}XX", "default") if key in source.case.operation.answers),
        str(status),
    )
