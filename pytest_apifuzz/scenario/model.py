"""A scenario: a short list of HTTP steps whose values may refer to earlier responses.

A plain `str` is always literal. Only `Expr` and `Template` are filled in, so text that happens to
contain `{{` stays text.
"""

from __future__ import annotations

import random
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.wire.messages import Request, Response, essence

Identity = Literal["user", "other", "anonymous", "wrong", "throwaway"]
MOST_COPIES, MOST_TRIES = 50, 1000

# Not the global generator: Hypothesis and some suites seed that one, and these values must never repeat.
_entropy = random.Random()


@dataclass(frozen=True)
class Expr:
    """What stands between `{{` and `}}`: a variable's name or a computed field."""

    source: str


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Expr, ...]


Text = str | Expr | Template


@dataclass(frozen=True)
class Unique:
    """A variable that gets a new value in each execution."""

    kind: Literal["text", "integer", "uuid"] = "text"
    alphabet: str = "a-z"
    length: int = 12
    """Random characters, or digits of an integer."""
    prefix: str = ""
    suffix: str = ""

    def new(self, source: random.Random = _entropy) -> str | int:
        if self.kind == "integer":
            return source.randrange(10 ** (self.length - 1), 10**self.length)
        if self.kind == "uuid":
            return str(uuid.UUID(int=source.getrandbits(128), version=4))
        letters = re.sub("(.)-(.)", lambda m: "".join(map(chr, range(ord(m[1]), ord(m[2]) + 1))), self.alphabet)
        return self.prefix + "".join(source.choices(letters, k=self.length)) + self.suffix


@dataclass(frozen=True)
class Configured:
    """A variable whose value comes from the settings or `apifuzz_values`, by name."""

    name: str


@dataclass(frozen=True)
class Made(Configured):
    """One that a factory gives. What it names is the run's own."""


@dataclass(frozen=True)
class JsonBody:
    value: Any
    """JSON in which any value may be an `Expr` (it keeps its type) or a `Template` (it is a string)."""


@dataclass(frozen=True)
class FormBody:
    fields: tuple[tuple[str, Text], ...]


@dataclass(frozen=True)
class Part:
    name: str
    content: Text | bytes
    content_type: str | None = None
    filename: str | None = None


@dataclass(frozen=True)
class MultipartBody:
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class RawBody:
    content: Text | bytes


Body = JsonBody | FormBody | MultipartBody | RawBody


@dataclass(frozen=True)
class Save:
    """Where in a response a variable's value is: by JSONPath, in a header, or in the body's text."""

    json: Text | None = None
    """A JSONPath. A variable in it is filled in as a JSON literal: `$[?@.name == {{ name }}].id`."""
    header: str | None = None
    regex: str | None = None
    """Narrows the header, or else the body, to the first group."""
    inside: str | None = None
    """In place of the response: an expression in the code of an app in this process, as `Test.name_of` gives it."""
    item: int = -1
    """Which of that expression's values, counted from the end."""


@dataclass(frozen=True)
class Step:
    method: str
    target: Text
    """Path and query below the base URL. Literal parts are already percent-encoded."""
    headers: tuple[tuple[str, Text], ...] = ()
    """Content-Type may be left out where the kind of body implies it."""
    body: Body | None = None
    identity: Identity = "user"
    save: Mapping[str, Save] = field(default_factory=dict)
    wait: float = 0
    """Seconds to poll for asynchronous creation."""
    delay: float = 0
    """Seconds to pause afterwards."""
    recorded: Response | None = None
    timeout: float | None = None
    """Seconds to wait for the answer, in place of the setting."""
    copies: int = 1
    """How many are sent at the same moment. A copy that succeeded, if there is one, gives the step's answer."""
    poll: str = ""
    """What `wait` asks if no header says: an address relative to the request's, such as `../jobs/{$.job.id}`."""
    watched: bool = False
    """What the app does with it is noted, so the app must run in this process."""

    @property
    def media_type(self) -> str:
        """As its Content-Type header has it; empty without one."""
        return essence(next((str(text) for name, text in self.headers if name.lower() == "content-type"), ""))


@dataclass(frozen=True)
class Claim:
    """What is wrong with the answer to a scenario's last step."""

    oracle: str
    operation: str
    summary: str
    check: Mapping[str, Any] = field(default_factory=dict)
    """What the oracle needs to judge a replay without the document."""
    group: str = ""
    """Equal for two sightings of one fault, on any seed."""
    field: str | None = None
    """The field at fault, as ignore rules name it: `body.tags[*].name`."""

    @property
    def attempt(self) -> int | None:
        """The number of the earlier step that a mended server may refuse."""
        return number if type(number := self.check.get("attempt")) is int and number > 0 else None

    @property
    def tries(self) -> int:
        """How often a replay tries, for a bug that does not show each time."""
        return min(max(tries, 1), MOST_TRIES) if type(tries := self.check.get("tries")) is int else 1


@dataclass(frozen=True)
class Scenario:
    steps: tuple[Step, ...]
    variables: Mapping[str, Any] = field(default_factory=dict)
    """Each a `Unique`, a `Configured` or a literal value."""
    base: str | None = None
    claim: Claim | None = None
    from_run: bool = False
    """A capture of a fuzzing run, or a past replay whose secrets were taken out when it was stored."""
    came_from: str = field(default="", compare=False)
    """In words, for people: `shop.har, request 12`."""
    edited: bool = field(default=False, compare=False)
    """Its steps are no longer those with which its finding was made."""

    @property
    def is_simultaneous(self) -> bool:
        """Whether a step is sent several times at once."""
        return any(step.copies > 1 for step in self.steps)

    @property
    def is_watched(self) -> bool:
        return any(step.watched for step in self.steps)

    def require_plain_steps(self, writer: str) -> None:
        """For a format that can neither send copies at once nor look inside the app. Raises `Unsendable`."""
        if self.is_watched:
            raise Unsendable(f"a step needs to look inside the app, which {writer} cannot do")
        if self.is_simultaneous:
            raise Unsendable(f"a step sends several requests at once, which {writer} cannot do")

    @property
    def generated(self) -> bool:
        """The engine made its values up, so none of them is a secret."""
        return self.from_run or bool(self.claim and self.claim.group)


@dataclass(frozen=True)
class Exchange:
    request: Request
    response: Response
    identity: Identity = "user"
    operation: str | None = None
    """`METHOD /path` as the document has it, where known."""
    origin: str = ""
    """Why it was sent: a strategy's name, `setup`, `shrink`, `confirm`, `poll`, `cleanup` or `replay`."""
    sequence: str = ""
    """Shared by the exchanges of one execution."""
    started: float = 0
    """Seconds since the epoch."""
    settled: Response | None = None
    """The created resource, after a step's `wait`. Variables are saved from it first."""
    statuses: tuple[int, ...] = ()
    """If it is one of several copies: the status of each."""
    poll: str = ""
    """As in `Step`."""
    inside: Any = field(default=None, compare=False, repr=False)
    """An `Inside`, if the app was watched. It is taken out before an exchange is shown or stored."""


def value_inside(exchange: Exchange, name: str, item: int) -> Any:
    """Raises `LookupError`."""
    values = exchange.inside.values(name) if exchange.inside else []
    if not -len(values) <= item < len(values) or type(values[item]) not in (str, int, float):
        raise LookupError(f"the app's code gave no value for `{name}`")
    return values[item]


@dataclass(frozen=True)
class Execution:
    """A scenario's exchanges, one per step that was sent."""

    exchanges: tuple[Exchange, ...]
    variables: Mapping[str, Any]
    stopped: str | None = None
    """Why the remaining steps were not sent."""
