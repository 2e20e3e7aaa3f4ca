"""The parameters, headers and cookies that the app's code reads although the document lacks them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_apifuzz.guided.looks import Input, Look
from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.watch.model import Holder, Reading
from pytest_apifuzz.wire.messages import TOKEN

_HOLDERS = {
    "header": re.compile("headers?$", re.IGNORECASE),
    "cookie": re.compile("cookies$", re.IGNORECASE),
    "query": re.compile("^(args|GET|values|qs)$|query|params$|(Multi|Query)Dict$", re.IGNORECASE),
}
"""By the name that the code has for it, or failing that by its type."""
_OF_THE_BODY = ("form", "files", "POST", "FILES", "data", "json", "path_params")
_NEVER_SENT = re.compile(
    "host|authorization|cookie|connection|upgrade|expect|te|range|(content|transfer|proxy|accept|if|sec)(-.*)?|.*method.*"
)
"""They would change how the request travels, who sends it, or which operation it is."""
_OF_HTTP = re.compile("user-agent|origin|referer|forwarded|x-forwarded-.*|x-real-ip|x-request-id|cache-control|prefer")


def lacking(look: Look, reading: Reading) -> Iterator[Input]:
    """The places that may be what the reading looked for in vain."""
    test, declared = reading.test, look.case.operation.inputs.parameters
    places = [("query", test.parameter), ("header", test.parameter.replace("_", "-"))] if test.parameter else []
    if test.kind in ("key", "in") and reading.values[1:]:
        operand = int(test.kind == "in")
        holder, key = reading.values[operand], reading.values[1 - operand]
        if isinstance(holder, Holder) and type(key) is str and key not in holder.members and reading.result is not True:
            found = _places(holder, next(iter(test.operands[operand].names), ""), key)
            # Any dict may be called `args`. The request's own has what was sent.
            sent = {*look.case.values.get("query", ())}
            places += [at for at in found if at[0] != "query" or holder.type != "dict" or sent == {*holder.members}]
    for location, name in places:
        is_declared = any(one.location == location and one.name.lower() == name.lower() for one in declared)
        is_barred = location == "header" and _NEVER_SENT.fullmatch(name.lower())
        if TOKEN.fullmatch(name) and not (is_declared or is_barred) and look.case.get((location, name)) is ABSENT:
            yield Input(look.case, (location, name), ABSENT)


def _places(holder: Holder, name: str, key: str) -> Iterator[tuple[str, str]]:
    if key.startswith("HTTP_"):
        yield "header", key.removeprefix("HTTP_").replace("_", "-").title()
    elif name not in _OF_THE_BODY:
        found = (location for text in (name, holder.type) for location, names in _HOLDERS.items() if names.search(text))
        yield from [(location, key) for location in found][:1]


def is_worth_telling(place: Input) -> bool:
    """No document lists the headers that any client or proxy may add."""
    return place.pointer[0] != "header" or not _OF_HTTP.fullmatch(place.name.lower())
