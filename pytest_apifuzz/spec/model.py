"""What a document says, in terms that no longer depend on its version."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pytest_apifuzz.spec.schema import Schema

Location = Literal["path", "query", "header", "cookie"]
LOCATIONS: tuple[Location, ...] = ("path", "query", "header", "cookie")
SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "QUERY", "TRACE")
PATH_VARIABLE = re.compile(r"\{([^{}]*)\}")


def base_path(server: str) -> str:
    """The path of a server URL, which may be relative and may still hold `{variables}`."""
    path = re.sub(r"^([^/]*//[^/]*|\{[^/]*|\./|\.$)|[?#].*", "", server).strip("/")
    return f"/{path}" if path else ""


def route_of(path: str) -> str:
    """A path in which each variable lies within one segment.

    It lacks the `?query` or `#fragment` that some documents add to tell operations apart.
    """
    return "/" + re.split("[?#]", PATH_VARIABLE.sub(_within_segments, path))[0].removeprefix("/")


def _within_segments(variable: re.Match[str]) -> str:
    """gRPC's `{name=shelves/*}` is `shelves/{shelves_id}`, and a router's `{key:[^/]+}` is `{key}`."""
    if template := re.fullmatch(r"([\w.-]+)=(.+)", variable[1]):
        segments = template[2].split("/")
        names = [template[1], *(f"{segment}_id" for segment in segments)]
        names = [f"{template[1]}_{at}" if "*" in name else name for at, name in enumerate(names)]
        return "/".join(f"{{{names[at]}}}" if "*" in segment else segment for at, segment in enumerate(segments))
    return "{" + re.split("[:/]", variable[1])[0] + "}" if "/" in variable[1] else variable[0]


@dataclass(frozen=True)
class Parameter:
    name: str
    location: Location
    schema: Schema
    required: bool
    style: str
    explode: bool
    media_type: str | None = None
    """Set when the value is sent as a document of this type instead of in a style."""
    allow_reserved: bool = False
    allow_empty: bool = False
    examples: tuple[Any, ...] = ()
    description: str = ""
    form: Content | None = None
    """Set when the value is the whole query string, which is then written as a form is."""
    nameless: bool = False
    """Whether the value is the whole query string, as a document of `media_type`."""


@dataclass(frozen=True)
class Encoding:
    """How one property of a form or multipart body is sent."""

    content_type: str | None = None
    style: str | None = None
    explode: bool = True


@dataclass(frozen=True)
class Content:
    media_type: str
    schema: Schema
    encoding: Mapping[str, Encoding] = field(default_factory=dict)
    examples: tuple[Any, ...] = ()
    item_schema: Schema | None = None
    """For an answer that is a stream, the schema of each of its items."""


@dataclass(frozen=True)
class Link:
    """An OpenAPI link: `parameters` maps the target's parameter names to constants or runtime expressions."""

    operation_id: str | None
    operation_ref: str | None
    parameters: Mapping[str, Any]
    body: Any = None
    """The target's request body: a constant or an expression, or JSON that holds some."""


@dataclass(frozen=True)
class Answer:
    """One documented response."""

    contents: tuple[Content, ...] = ()
    headers: tuple[Parameter, ...] = ()
    links: tuple[Link, ...] = ()


@dataclass(frozen=True)
class Inputs:
    parameters: tuple[Parameter, ...]
    """Without those that carry credentials."""
    bodies: tuple[Content, ...]
    """JSON first."""
    body_required: bool
    any_json: Content
    """For a server that asks for a body which the document does not mention."""
    defects: tuple[str, ...] = ()
    """Optional parameters that are left out, each with the reason."""


@dataclass(frozen=True, eq=False)
class Operation:
    """Listing operations is cheap: their inputs and answers are read on first use."""

    method: str
    path: str
    operation_id: str | None
    tags: tuple[str, ...]
    summary: str
    secured: bool
    """Whether the document rules out anonymous calls."""
    own_security: bool
    """Whether the operation says so itself, instead of inheriting the document's default."""
    read_inputs: Callable[[], Inputs] = field(repr=False)
    read_answers: Callable[[], Mapping[str, Answer]] = field(repr=False)
    prefix: str = ""
    """What the operation's own server adds to the document's base path."""
    deprecated: bool = False
    certificate_suffices: bool = False
    """Whether one of its security requirements asks for a client certificate and nothing else."""
    certificate_only: bool = False
    """Whether all of them do."""
    description: str = field(default="", repr=False)
    template: str = ""
    """The path with its resource names spelt out, if it has any: `/{name=shelves/*}` for `/{name}`."""
    scopes: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """What it asks of a token, by the name of the security scheme."""

    def __repr__(self) -> str:
        return f"<{self.label}>"

    @cached_property
    def label(self) -> str:
        return f"{self.method} {self.path}"

    @cached_property
    def route(self) -> str:
        return self.prefix + route_of(self.template or self.path)

    @cached_property
    def path_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(PATH_VARIABLE.findall(self.route)))

    @cached_property
    def route_pattern(self) -> re.Pattern[str]:
        """Matches the paths of this route, with a group for each variable."""
        return re.compile("([^/]+)".join(map(re.escape, PATH_VARIABLE.split(self.route)[::2])))

    @property
    def safe(self) -> bool:
        return self.method in SAFE_METHODS

    @cached_property
    def inputs(self) -> Inputs:
        """Raises `DocumentDefect` if no request can be built."""
        return self.read_inputs()

    @cached_property
    def answers(self) -> Mapping[str, Answer]:
        """By `200`, `4XX` or `default`."""
        return self.read_answers()

    def answer_for(self, status: int) -> Answer | None:
        answers = self.answers
        return answers.get(str(status)) or answers.get(f"{status // 100}XX") or answers.get("default")

    def succeeded(self, status: int) -> bool:
        """2xx, or a redirect that the document names."""
        return status // 100 == 2 or (status // 100 == 3 and bool(self.answers.keys() & {str(status), "3XX"}))


@dataclass(frozen=True)
class TokenFlow:
    """An OAuth2 flow that needs no browser."""

    scheme: str
    kind: str
    """Its `grant_type`."""
    url: str


_ByLiterals = dict[tuple[str, ...], list[tuple[int, Operation]]]


@dataclass(frozen=True, eq=False)
class Api:
    title: str
    uri: str
    server: str
    """The document's first server URL, which may be relative or empty."""
    operations: tuple[Operation, ...]
    credential_places: frozenset[tuple[str, str]]
    """(location, lower-case name) of each parameter that a security scheme uses."""
    defects: tuple[str, ...] = ()
    """Path items that could not be read at all."""
    token_flows: tuple[TokenFlow, ...] = ()
    warnings: tuple[str, ...] = ()
    """The actions of overlays that changed nothing."""
    data: Any = field(default=None, repr=False)
    """The root document, with the overlays applied."""
    decided: frozenset[tuple[str | int, ...]] = field(default=frozenset(), repr=False)
    """The places in it that people's own overlays have set or removed."""

    @cached_property
    def by_label(self) -> Mapping[str, Operation]:
        return {operation.label: operation for operation in self.operations}

    def match(self, method: str, path: str) -> Operation | None:
        """The operation that a router would pick for this path, which is relative to the base URL."""
        segments = path.split("/")
        candidates = [
            ranked
            for places, routes in self._routes.get((method, len(segments)), {}).items()
            for ranked in routes.get(tuple(segments[place] for place in places), ())
        ]
        return next((found for _, found in sorted(candidates) if found.route_pattern.fullmatch(path)), None)

    @cached_property
    def _routes(self) -> Mapping[tuple[str, int], Mapping[tuple[int, ...], _ByLiterals]]:
        """By method and number of segments, and then by the places of the segments that have no variable."""

        def literal_first(operation: Operation) -> list[tuple[bool, int]]:
            return [("{" in part, -len(PATH_VARIABLE.sub("", part))) for part in operation.route.split("/")]

        routes: dict[tuple[str, int], dict[tuple[int, ...], _ByLiterals]] = {}
        for rank, operation in enumerate(sorted(self.operations, key=literal_first)):
            segments = PATH_VARIABLE.sub("{}", operation.route).split("/")
            literals = {place: segment for place, segment in enumerate(segments) if "{}" not in segment}
            alike = routes.setdefault((operation.method, len(segments)), {}).setdefault(tuple(literals), {})
            alike.setdefault(tuple(literals.values()), []).append((rank, operation))
        return routes
