"""What a replay file may hold, and the scenario that it means."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Mapping
from http import HTTPMethod
from typing import Annotated, Any, Literal, Self, TypeVar

import jsonpath
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError
from pydantic import model_validator as rule

from pytest_apifuzz.formats.raw import split_url
from pytest_apifuzz.scenario import model
from pytest_apifuzz.scenario.computed import checked_text
from pytest_apifuzz.scenario.model import Text
from pytest_apifuzz.scenario.templates import map_json, parse_text, parts_of
from pytest_apifuzz.settings import Regex, nearest
from pytest_apifuzz.wire.messages import TOKEN, Failure, Response


class Mistake(Exception):
    def __init__(self, place: tuple[str | int, ...], cause: str) -> None:
        super().__init__(cause)
        self.place = place


_T = TypeVar("_T", bound=BaseModel)


def scenario(data: Mapping[str, Any]) -> model.Scenario:
    return validated(_File, data).scenario()


def validated(table: type[_T], data: Mapping[str, Any]) -> _T:
    """Raises `Mistake`."""
    try:
        return table.model_validate(data)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the more useful of the two to hear of.
        problem = min(error.errors(), key=lambda problem: problem["type"] == "missing")
        key = next((f"{key}: " for key in reversed(problem["loc"]) if isinstance(key, str)), "")
        cause = "expected keys and values" if problem["type"] == "model_type" else problem["msg"]
        found = problem.get("ctx", {}).get("error")
        if isinstance(found, _UnknownKey):
            raise Mistake((*problem["loc"], found.args[0]), found.args[1]) from None
        raise Mistake(problem["loc"], key + cause.removeprefix("Value error, ")) from None


def save_from(written: Any) -> model.Save:
    """A `save` entry on its own. Raises `ValueError`."""
    try:
        return _Save.model_validate(written).save()
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def claim_from(text: str) -> model.Claim:
    """A `finding` on its own, as JSON. Raises `ValueError`."""
    return model.Claim(**_Finding.model_validate(json.loads(text)).model_dump())


class _UnknownKey(ValueError):
    pass


def _string(value: Any) -> str:
    """People leave the quotes off numbers and booleans."""
    if not isinstance(value, str | int | float | None):
        raise ValueError("expected text")
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _text(value: Any) -> Text:
    return checked_text(_string(value))


def _name(written: str) -> str:
    if not isinstance(name := parse_text(written), str):
        raise ValueError(f"a name cannot hold a variable: {written}")
    return name


def _pairs(value: Any) -> tuple[tuple[str, Text], ...]:
    tables = value if isinstance(value, list) else [value or {}]
    if not all(isinstance(table, dict) for table in tables):
        raise ValueError("expected `name: value` lines, or a list of them")
    return tuple((_name(name), _text(text)) for table in tables for name, text in table.items())


def _headers(value: Any) -> tuple[tuple[str, Text], ...]:
    pairs = _pairs(value)
    for name, text in pairs:
        if not TOKEN.fullmatch(name):
            raise ValueError(f"{name!r} is not a header name")
        if any(isinstance(part, str) and re.search("[\0\r\n]|[^\0-\xff]", part) for part in parts_of(text)):
            raise ValueError(f"the value of {name} must be one line of Latin-1")
    return pairs


def _request(line: Any) -> tuple[str, Text]:
    found = re.fullmatch(rf"({TOKEN.pattern})\s+((?:/|\{{\{{).*)", _string(line).strip())
    if found is None:
        raise ValueError('write "METHOD /path"; the scheme and host belong in "base"')
    return found[1], _text(re.sub(r" HTTP/[0-9.]+$", "", found[2]))


def _json_path(value: Any) -> Text:
    text = _text(value)
    try:
        jsonpath.compile("".join(part if isinstance(part, str) else "0" for part in parts_of(text)))
    except (jsonpath.JSONPathError, re.error, RecursionError) as error:
        raise ValueError(f"{value!r} is not a JSONPath: {error.args[0]}") from None
    return text


def _base64(value: Any) -> bytes:
    return base64.b64decode("".join(_string(value).split()), validate=True)


def _json(value: JsonValue) -> Any:
    return map_json(value, _text, _name)


_String = Annotated[str, BeforeValidator(_string)]
_Seconds = Annotated[float, Field(ge=0, le=3600)]


class Table(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.removesuffix("_"))

    @rule(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            known = [name.removesuffix("_") for name in cls.model_fields]
            for key in table:
                if key not in known:
                    raise _UnknownKey(key, f"unknown key {key!r}; {nearest(key, known)}")
            if len(bodies := [key for key in table if key in ("json", "form", "multipart", "text", "base64")]) > 1:
                raise ValueError(f"give one body, not {' and '.join(bodies)}")
            return table | {
                key: {} for key in ("vars", "save", "headers", "check", "unique") if table.get(key, 0) is None
            }
        return table


class _Content(Table):
    text: Annotated[Any, AfterValidator(_text)] = None
    base64: Annotated[Any, AfterValidator(_base64)] = None

    def content(self) -> Any:
        return self.text if self.base64 is None else self.base64


class _Part(_Content):
    name: _String
    filename: _String | None = None
    type: str | None = None


class _Save(Table):
    json_: Annotated[Any, AfterValidator(_json_path)] = None
    header: str | None = None
    regex: Regex | None = None
    inside: str | None = None
    item: Annotated[int, Field(le=-1, strict=True)] = -1

    @rule(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        kind, _, argument = value.partition(":")
        if kind in ("header", "regex") and argument:
            return {kind: argument.strip() if kind == "header" else argument}
        return {"json": value}

    def save(self) -> model.Save:
        return model.Save(self.json_, self.header, self.regex, self.inside, self.item)


class _Recorded(Table):
    status: Annotated[int, Field(ge=0, le=999)]
    headers: dict[str, _String] = {}
    json_: JsonValue = None
    text: _String = ""
    base64: Annotated[Any, AfterValidator(_base64)] = None
    truncated: bool = False
    failure: Failure | None = None
    note: str = ""
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0

    def response(self) -> Response:
        text = json.dumps(self.json_, ensure_ascii=False) if "json_" in self.model_fields_set else self.text
        body, headers = self.base64 or text.encode(), tuple(self.headers.items())
        return Response(self.status, headers, body, self.seconds, self.failure, self.note, self.truncated)


class StepTable(_Content):
    request: Annotated[Any, AfterValidator(_request)]
    as_: model.Identity = "user"
    at_once: Annotated[int, Field(ge=1, le=model.MOST_COPIES, strict=True)] = 1
    watch: bool = False
    headers: Annotated[Any, AfterValidator(_headers)] = ()
    json_: Annotated[JsonValue, AfterValidator(_json)] = None
    form: Annotated[Any, AfterValidator(_pairs)] = None
    multipart: list[_Part] | None = None
    save: dict[str, _Save] = {}
    wait: _Seconds = 0
    poll: _String = ""
    delay: _Seconds = 0
    timeout: Annotated[float, Field(gt=0, le=3600)] | None = None
    recorded: _Recorded | None = None

    def body(self) -> model.Body | None:
        if "json_" in self.model_fields_set:
            return model.JsonBody(self.json_)
        if self.form is not None:
            return model.FormBody(self.form)
        if self.multipart is not None:
            parts = [(part, "" if part.content() is None else part.content()) for part in self.multipart]
            return model.MultipartBody(tuple(model.Part(p.name, content, p.type, p.filename) for p, content in parts))
        return None if self.content() is None else model.RawBody(self.content())

    def step(self, *, generated: bool) -> model.Step:
        method, target = self.request
        # Methods are case-sensitive, and a document may define `Purge`. But people type `get`, and `purge` too.
        if method.upper() in HTTPMethod.__members__ or (method.islower() and not generated):
            method = method.upper()
        saves = {name: save.save() for name, save in self.save.items()}
        recorded = self.recorded.response() if self.recorded else None
        sent = method, target, self.headers, self.body(), self.as_
        watched = self.watch or any(save.inside for save in saves.values())
        return model.Step(*sent, saves, self.wait, self.delay, recorded, self.timeout, self.at_once, self.poll, watched)


class _Unique(Table):
    kind: Literal["text", "integer", "uuid"] = "text"
    alphabet: _String = "a-z"
    length: Annotated[int, Field(ge=1, le=4000)] = 12
    prefix: _String = ""
    suffix: _String = ""

    @rule(mode="after")
    def _has_letters(self) -> Self:
        if not self.alphabet or any(low > high for low, high in re.findall("(.)-(.)", self.alphabet)):
            raise ValueError("write an alphabet such as a-z0-9")
        return self


class VariableTable(Table):
    unique: _Unique | None = None
    configured: str | None = None
    made: str | None = None
    value: JsonValue = None

    @rule(mode="before")
    @classmethod
    def _bare_value(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"value": value}

    def variable(self) -> Any:
        if self.unique:
            return model.Unique(**self.unique.model_dump())
        if self.made:
            return model.Made(self.made)
        return model.Configured(self.configured) if self.configured else self.value


class _Finding(Table):
    oracle: str
    operation: str = ""
    summary: _String = ""
    check: dict[str, JsonValue] = {}
    group: _String = ""
    field: str | None = None


def _base(url: str) -> str:
    split_url(url)
    return url.rstrip("/")


class _File(Table):
    apifuzz: int
    base: Annotated[str, AfterValidator(_base)] | None = None
    finding: _Finding | None = None
    vars: dict[str, VariableTable] = {}
    steps: Annotated[list[StepTable], Field(min_length=1)]

    def scenario(self) -> model.Scenario:
        variables = {name: variable.variable() for name, variable in self.vars.items()}
        claim = model.Claim(**self.finding.model_dump()) if self.finding else None
        steps = tuple(step.step(generated=bool(claim and claim.group)) for step in self.steps)
        return model.Scenario(steps, variables, self.base, claim)
