"""Relations between the steps of a scenario. A check says that its bug is there if one holds.

Each relation is defined once, by what it asks of a `Reader`. One reader judges exchanges, for fuzzing, confirming and
replaying. Another writes the same questions as Java.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Protocol, TypeVar
from urllib.parse import parse_qsl

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.model.case import ABSENT, Case, Pointer, leaves
from pytest_apifuzz.scenario.fill import compiled_path, select
from pytest_apifuzz.scenario.model import Claim, Exchange
from pytest_apifuzz.scenario.templates import json_path
from pytest_apifuzz.wire.messages import Response

StepName = Case | int
"""A case in a plan. In a replay file, the step's number, counted from 1."""
Place = Pointer | str
"""In a JSON body: a pointer such as `("items", 0)`, or a JSONPath."""
LAST = -1
"""Stands for the last step, in the relation of a fault that one answer shows."""
_Truth = TypeVar("_Truth")
_ONE_STEP, _SEVERAL_STEPS = ("step", "other"), ("pages", "others")
_FORMAT_1_ORACLES = (
    *("use-after-delete", "leaked-create", "wrong-parent", "lost-write"),
    *("mass-assignment", "auth-ignored", "cross-user"),
)


class Reader(Protocol[_Truth]):
    def status(self, step: Any, low: int, high: int) -> _Truth: ...
    def accepted_copies(self, step: Any, at_least: int) -> _Truth: ...
    def shown(self, step: Any, path: str) -> Any: ...
    def sent(self, step: Any, path: str) -> Any: ...
    def constant(self, value: Any) -> Any: ...
    def equal(self, one: Any, other: Any) -> _Truth:
        """False if either is missing."""

    def contains(self, step: Any, value: Any) -> _Truth: ...
    def computed(self, relation: Computed) -> _Truth: ...
    def all_of(self, parts: Iterable[_Truth]) -> _Truth: ...
    def any_of(self, parts: Iterable[_Truth]) -> _Truth: ...
    def negated(self, part: _Truth) -> _Truth: ...


@dataclass(frozen=True)
class Relation:
    """Combine them with `&`, `|` and `~`."""

    _kinds: ClassVar[dict[str, type[Relation]]] = {}
    _key: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls._key = re.sub(r"\B(?=[A-Z])", "_", cls.__name__).lower()
        Relation._kinds[cls._key] = cls

    def __post_init__(self) -> None:
        try:
            if isinstance(at := getattr(self, "at", None), str):
                compiled_path(at)
        except LookupError as error:
            raise UsageError(f"in the relation {type(self).__name__}, {error}") from None

    def __bool__(self) -> bool:
        raise UsageError("combine relations with &, | and ~; `and`, `or` and `not` would drop one of them")

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        raise NotImplementedError

    def __and__(self, other: Relation) -> Relation:
        return All((*self.parts, other) if isinstance(self, All) else (self, other))

    def __or__(self, other: Relation) -> Relation:
        return Either((*self.parts, other) if isinstance(self, Either) else (self, other))

    def __invert__(self) -> Relation:
        return Not((self,))

    def steps(self) -> Iterator[StepName]:
        yield from (getattr(self, name) for name in _ONE_STEP if hasattr(self, name))
        yield from (step for name in _SEVERAL_STEPS for step in getattr(self, name, ()))

    def renamed(self, name: Callable[[Any], StepName]) -> Relation:
        names: dict[str, Any] = {key: name(getattr(self, key)) for key in _ONE_STEP if hasattr(self, key)}
        names |= {key: [*map(name, getattr(self, key))] for key in _SEVERAL_STEPS if hasattr(self, key)}
        return replace(self, **names)

    def stored(self) -> dict[str, Any]:
        """As a replay file has it. Its steps must be numbers."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        given |= {name: value.stored() for name, value in given.items() if hasattr(value, "stored")}
        return {self._key: given | ({"at": path_of(given["at"])} if "at" in given else {})}

    @staticmethod
    def read(stored: Mapping[str, Any]) -> Relation:
        ((name, given),) = stored.items()
        kind = Relation._kinds[name]
        return kind(tuple(map(Relation.read, given))) if issubclass(kind, _Combination) else kind(**given)


@dataclass(frozen=True)
class Status(Relation):
    """The step's status lies in this range."""

    step: StepName
    low: int
    high: int

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        return reader.status(self.step, self.low, self.high)


@dataclass(frozen=True)
class Accepted(Relation):
    """The step got a 2xx. A 202 does not count, because it promises nothing yet."""

    step: StepName

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        return (Status(self.step, 200, 299) & ~Status(self.step, 202, 202)).ask(reader)


@dataclass(frozen=True)
class AcceptedCopies(Relation):
    """Of the copies that the step sent at once, at least so many were `Accepted`."""

    step: StepName
    at_least: int

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        return reader.accepted_copies(self.step, self.at_least)


@dataclass(frozen=True)
class Refused(Relation):
    """The step got a 4xx."""

    step: StepName

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        return reader.status(self.step, 400, 499)


@dataclass(frozen=True)
class Shows(Relation):
    """The step got a 2xx, and its answer has this value there."""

    step: StepName
    at: Place
    value: Any

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        equal = reader.equal(reader.shown(self.step, path_of(self.at)), reader.constant(self.value))
        return reader.all_of([reader.status(self.step, 200, 299), equal])


@dataclass(frozen=True)
class Same(Relation):
    """Both steps got a 2xx, and their answers are equal there."""

    step: StepName
    other: StepName
    at: Place = ()

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        equal = reader.equal(*(reader.shown(step, path_of(self.at)) for step in self.steps()))
        return reader.all_of([*(reader.status(step, 200, 299) for step in self.steps()), equal])


@dataclass(frozen=True)
class Differs(Relation):
    """Both steps got a 2xx, and their answers are not equal there. The first must have a value there."""

    step: StepName
    other: StepName
    at: Place = ()

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        has_value = Same(self.step, self.step, self.at)
        return (has_value & Status(self.other, 200, 299) & ~Same(self.step, self.other, self.at)).ask(reader)


@dataclass(frozen=True)
class Mentions(Relation):
    """The step got a 2xx, and somewhere its answer has the value that the other step's body had there."""

    step: StepName
    other: StepName
    at: Place

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        contains = reader.contains(self.step, reader.sent(self.other, path_of(self.at)))
        return reader.all_of([reader.status(self.step, 200, 299), contains])


@dataclass(frozen=True)
class Computed(Relation):
    """One that takes more than a reader's questions. Only Python judges it, so the Java writers leave it out."""

    def ask(self, reader: Reader[_Truth]) -> _Truth:
        return reader.computed(self)

    def holds(self, answers: Answers) -> bool:
        raise NotImplementedError


@dataclass(frozen=True)
class Matches(Computed):
    """The step's answer has a value, there or beneath, in which this regular expression is found."""

    step: StepName
    at: Place
    pattern: str
    header: str = ""
    """To search that header instead."""

    def holds(self, answers: Answers) -> bool:
        response = answers.response(self.step)
        is_structured = isinstance(response.json, dict | list)
        found = compiled_path(path_of(self.at)).findall(response.json) if is_structured else [response.text]
        found = response.header_lines(self.header) if self.header else found
        try:
            return any(re.search(self.pattern, str(leaf)) for _, leaf in leaves(found) if leaf is not None)
        except re.error as error:
            raise UsageError(f"{self.pattern!r} is not a regular expression: {error}") from None


@dataclass(frozen=True)
class _Combination(Relation):
    parts: tuple[Relation, ...]

    def steps(self) -> Iterator[StepName]:
        return (step for part in self.parts for step in part.steps())

    def renamed(self, name: Callable[[Any], StepName]) -> Relation:
        return replace(self, parts=tuple(part.renamed(name) for part in self.parts))

    def stored(self) -> dict[str, Any]:
        return {self._key: [part.stored() for part in self.parts]}


class All(_Combination):
    def ask(self, reader: Reader[_Truth]) -> _Truth:
        return reader.all_of([part.ask(reader) for part in self.parts])


class Either(_Combination):
    def ask(self, reader: Reader[_Truth]) -> _Truth:
        return reader.any_of([part.ask(reader) for part in self.parts])


class Not(_Combination):
    def ask(self, reader: Reader[_Truth]) -> _Truth:
        return reader.negated(All(self.parts).ask(reader))


def path_of(at: Place) -> str:
    return at if isinstance(at, str) else json_path(at)


def is_judged_by_relation(claim: Claim) -> bool:
    return "bug_if" in claim.check or claim.oracle in _FORMAT_1_ORACLES


def relation_of(claim: Claim, steps: int) -> Relation:
    """Raises `LookupError`, `TypeError`, `ValueError` or `AttributeError` for a check that is malformed."""
    check = claim.check
    if "bug_if" in check:
        return Relation.read(check["bug_if"]).renamed(lambda step: steps if step == LAST else step)
    # Format 1 had a fixed list of conditions, and the last step had to succeed.
    parts: list[Relation] = [Status(steps, 200, 299), *map(Accepted, check.get("accepted", ()))]
    parts += [*map(Refused, check.get("refused", ())), *(Shows(**shown) for shown in check.get("shows", ()))]
    if same := check.get("same"):
        parts.append(Same(same["step"], steps, at := same.get("at") or "$"))
        parts += [~Shows(steps, at, same["unlike"])] if "unlike" in same else []
    if leak := check.get("leaks"):
        pages = range(steps - leak.get("pages", 1) + 1, steps + 1)
        parts.append(Either(tuple(Mentions(page, leak["step"], leak["at"]) for page in pages)))
    return All(tuple(parts))


def holds(relation: Relation, exchanges: Sequence[Exchange]) -> bool:
    """For a relation whose steps are numbers."""
    return holds_for(relation, dict(enumerate(exchanges, 1)))


def holds_for(relation: Relation, exchanges: Mapping[Any, Exchange]) -> bool:
    return relation.ask(Answers(exchanges))


@dataclass(frozen=True)
class Answers:
    """The reader that judges exchanges."""

    by_step: Mapping[StepName, Exchange]

    def response(self, step: StepName) -> Response:
        return self.by_step[step].response

    def computed(self, relation: Computed) -> bool:
        return relation.holds(self)

    def status(self, step: StepName, low: int, high: int) -> bool:
        return low <= self.by_step[step].response.status <= high

    def accepted_copies(self, step: StepName, at_least: int) -> bool:
        statuses = self.by_step[step].statuses or [self.by_step[step].response.status]
        return sum(status // 100 == 2 and status != 202 for status in statuses) >= at_least

    def shown(self, step: StepName, path: str) -> Any:
        response = self.by_step[step].response
        return response.body if path == "$" and response.json is None else value_at(response.json, path)

    def sent(self, step: StepName, path: str) -> Any:
        request = self.by_step[step].request
        is_form = request.media_type == "application/x-www-form-urlencoded"
        return value_at(dict(parse_qsl(request.text)) if is_form else request.json, path)

    def constant(self, value: Any) -> Any:
        return value

    def equal(self, one: Any, other: Any) -> bool:
        return one is not ABSENT and one == other and isinstance(one, bool) == isinstance(other, bool)

    def contains(self, step: StepName, value: Any) -> bool:
        return any(self.equal(value, shown) for _, shown in leaves(self.by_step[step].response.json))

    def all_of(self, parts: Iterable[bool]) -> bool:
        return all(parts)

    def any_of(self, parts: Iterable[bool]) -> bool:
        return any(parts)

    def negated(self, part: bool) -> bool:
        return not part


def value_at(data: Any, path: str) -> Any:
    """`ABSENT` for null too."""
    try:
        return select(path, data)
    except LookupError:
        return ABSENT
