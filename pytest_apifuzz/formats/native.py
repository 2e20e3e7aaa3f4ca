"""Replay files (`.replay.yaml`): a scenario to YAML and back. `layout` says what a file may hold."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import yaml

from pytest_apifuzz.errors import UsageError, pasting_hint
from pytest_apifuzz.formats.markers import redacted_scenario
from pytest_apifuzz.scenario.model import (
    Body,
    Configured,
    FormBody,
    JsonBody,
    Made,
    MultipartBody,
    RawBody,
    Save,
    Scenario,
    Step,
    Template,
    Text,
    Unique,
)
from pytest_apifuzz.scenario.templates import joined, map_json, parts_of, write_text
from pytest_apifuzz.spec.documents import Yaml12
from pytest_apifuzz.wire.messages import Response, is_json
from pytest_apifuzz.wire.redaction import Redactor

FORMAT = 2
"""Format 2 has relations, `at_once` and `watch`. Any other file is written as format 1, which any release reads."""
RECORDED_BYTES = 8 * 1024
_T = TypeVar("_T")
_DEEPEST = 200
_LARGEST_AS_YAML = 64 * 1024
"""A longer JSON answer is recorded as text, which is many times faster to write and to read."""


def parse(content: bytes, name: str) -> Scenario:
    try:
        return from_yaml(content, name, _scenario)
    except UsageError as error:
        raise UsageError(f"{error}{pasting_hint(content.decode(errors='replace'))}") from None


def _scenario(data: Any) -> Scenario:
    from pytest_apifuzz.formats import layout

    if not isinstance(data, dict) or "apifuzz" not in data:
        raise layout.Mistake((), 'a replay file starts with "apifuzz: 1"')
    if str(data["apifuzz"]) not in map(str, range(1, FORMAT + 1)):
        raise layout.Mistake(
            ("apifuzz",), f"this version of pytest-apifuzz reads formats 1 and {FORMAT}, not {data['apifuzz']!r}"
        )
    return layout.scenario(data)


def from_yaml(content: bytes, name: str, convert: Callable[[Any], _T]) -> _T:
    """Raises `UsageError` with the line, for bad YAML and for a `Mistake` that `convert` finds."""
    # Imported here: a fuzzing run only writes these files.
    from pytest_apifuzz.formats import layout

    try:
        _refuse_what_explodes(content)
        root = yaml.compose(content, Yaml12)
        _check_keys(root)
        _keep_spelling(root)
        data = root and Yaml12("").construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabs = "; indent with spaces, not tabs" * bool(re.search(rb"(?m)^ *\t", content))
        raise UsageError(f"{name}, line {line}: {error.problem} {error.context or ''}".strip() + tabs) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        # PyYAML raises the last four for a value that does not fit its explicit `!!tag`.
        raise UsageError(f"{name} is not YAML in UTF-8: {' '.join(str(error).split())}") from None
    try:
        return convert(data)
    except layout.Mistake as mistake:
        raise UsageError(f"{name}, line {_line_of(mistake.place, root) if mistake.place else 1}: {mistake}") from None


def _refuse_what_explodes(content: bytes) -> None:
    depth = 0
    event: Any
    for event in yaml.parse(content, Yaml12):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST or isinstance(event, yaml.AliasEvent):
            problem = "nested too deeply" if depth > _DEEPEST else "YAML aliases are not supported; use vars"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _check_keys(node: yaml.Node | None) -> None:
    """PyYAML lets both of these mistakes pass in silence."""
    seen = set()
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if not isinstance(key, yaml.ScalarNode):
            raise yaml.MarkedYAMLError(
                problem='put quotes around a value that starts with "{{"', problem_mark=key.start_mark
            )
        if key.value in seen:
            raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
        seen.add(key.value)
        _check_keys(value)
    for entry in node.value if isinstance(node, yaml.SequenceNode) else ():
        _check_keys(entry)


def _keep_spelling(node: yaml.Node | None, is_text: bool = False) -> None:
    """Where the format takes text, `1.10` and `77e0` are no numbers."""
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if is_text or key.value not in ("json", "vars", "check"):
                _keep_spelling(value, is_text or key.value in ("headers", "form", "multipart", "text", "base64"))
    elif isinstance(node, yaml.SequenceNode):
        for entry in node.value:
            _keep_spelling(entry, is_text)
    elif node and is_text and node.tag.endswith((":int", ":float", ":bool")):
        node.tag = "tag:yaml.org,2002:str"


def line_of_step(content: bytes, number: int) -> int:
    """In a file that parses. Steps count from 1."""
    return _line_of(("steps", number - 1), yaml.compose(content, Yaml12))


def _line_of(place: Sequence[str | int], node: Any) -> int:
    marked = node
    for key in place:
        if isinstance(node, yaml.MappingNode):
            marked, node = next((pair for pair in node.value if pair[0].value == key), (marked, node))
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int):
            marked = node = node.value[key]
    return int(marked.start_mark.line) + 1


class OneLine(dict[str, Any]):
    pass


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        if not text.isprintable():
            style = "|" if text.replace("\n", "").isprintable() and text.strip() else '"'
            text = text.encode(errors="backslashreplace").decode()
        elif re.fullmatch(r"[-+]?\.?[0-9][0-9.eE+-]*", text):
            style = "'"  # YAML 1.2 reads more of these as numbers than PyYAML knows of.
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(tuple, _Dumper.represent_list)
_Dumper.add_representer(OneLine, lambda dumper, data: dumper.represent_mapping("tag:yaml.org,2002:map", data, True))


def dump(scenario: Scenario, redactor: Redactor, recorded_bytes: int | None = RECORDED_BYTES) -> str:
    """Requests are written as they are: they hold no configured credentials, and masking would break them."""
    scenario = redacted_scenario(scenario, redactor)
    is_new = scenario.is_simultaneous or scenario.is_watched or (scenario.claim and "bug_if" in scenario.claim.check)
    document: dict[str, Any] = {"apifuzz": FORMAT if is_new else 1}
    if scenario.base:
        document["base"] = scenario.base
    if claim := scenario.claim:
        finding = {"oracle": claim.oracle, "operation": claim.operation, "summary": claim.summary}
        check = map_json(dict(claim.check), str)
        document["finding"] = finding | given(field=claim.field, group=claim.group) | {"check": check}
    if scenario.variables:
        document["vars"] = {name: written_variable(value) for name, value in scenario.variables.items()}
    document["steps"] = [
        written_step(step) | given(recorded=step.recorded and _recorded(step.recorded, recorded_bytes))
        for step in scenario.steps
    ]
    return to_yaml(document)


def to_yaml(document: Mapping[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def given(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value}


def written_variable(value: Any) -> Any:
    if isinstance(value, Unique):
        shown = {"alphabet", "length"} if value.kind == "text" else set()
        recipe = {
            field.name: getattr(value, field.name)
            for field in fields(value)
            if field.name in shown or getattr(value, field.name) != field.default
        }
        return OneLine(unique=recipe)
    if isinstance(value, Made):
        return OneLine(made=value.name)
    if isinstance(value, Configured):
        return OneLine(configured=value.name)
    return OneLine(value=value) if isinstance(value, dict) else value


def written_step(step: Step) -> dict[str, Any]:
    return {
        "request": f"{step.method} {write_text(step.target)}",
        **({} if step.identity == "user" else {"as": step.identity}),
        **given(at_once=step.copies > 1 and step.copies, watch=step.watched, headers=_pairs(step.headers)),
        **_body(step.body),
        **given(save={name: _save(save) for name, save in step.save.items()}),
        **given(wait=step.wait, poll=step.poll, delay=step.delay),
        **given(timeout=step.timeout),
    }


def _pairs(pairs: Sequence[tuple[str, Text]]) -> Mapping[str, str] | list[Mapping[str, str]]:
    written = [(write_text(name), write_text(text)) for name, text in pairs]
    table = dict(written)
    return table if len(table) == len(written) else [{name: text} for name, text in written]


def _body(body: Body | None) -> dict[str, Any]:
    match body:
        case JsonBody(value):
            return {"json": map_json(value, _inner_text, write_text)}
        case FormBody(form):
            return {"form": _pairs(form)}
        case MultipartBody(parts):
            return {
                "multipart": [
                    {"name": part.name}
                    | ({} if part.filename is None else {"filename": part.filename})
                    | given(type=part.content_type)
                    | _content(part.content)
                    for part in parts
                ]
            }
        case RawBody(content):
            return _content(content)
    return {}


def _inner_text(text: Text) -> str:
    # A variable that stands alone keeps its JSON type and is not escaped. One in a template must not look like that.
    alone = isinstance(text, Template) and [type(part) is str for part in parts_of(joined(text.parts))] == [False]
    return '{{ "" }}' * alone + write_text(text)


def _content(content: Text | bytes) -> dict[str, str]:
    return (
        {"base64": base64.b64encode(content).decode()} if isinstance(content, bytes) else {"text": _inner_text(content)}
    )


def _save(save: Save) -> Any:
    if save.inside:
        return OneLine(inside=save.inside, **given(item=save.item != -1 and save.item))
    path = save.json and write_text(save.json)
    if path and not (save.header or save.regex):
        return path
    return OneLine(given(json=path, header=save.header, regex=save.regex))


def _recorded(response: Response, limit: int | None) -> dict[str, Any]:
    headers: dict[str, str] = {}
    for name, value in response.headers:
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    if limit is not None and len(response.body) > limit:
        start = response.body[: limit // 4]
        whole_characters = start.decode(errors="ignore").encode()
        response = replace(
            response, body=whole_characters if start.startswith(whole_characters) else start, truncated=True
        )
    body: dict[str, Any] = {}
    if is_json(response.media_type) and _fits_yaml(response):
        body = {"json": response.json}
    elif response.body:
        body = {"text": response.text} if response.text.encode() == response.body else _content(response.body)
    details = given(
        truncated=response.truncated, failure=response.failure, note=response.note, seconds=round(response.seconds, 3)
    )
    return {"status": response.status, "headers": headers, **body, **details}


def _fits_yaml(response: Response) -> bool:
    def depth(value: Any, level: int = 0) -> int:
        entries = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return max((depth(entry, level + 1) for entry in entries if level < _DEEPEST), default=level)

    def spelled(text: str | bytes) -> Any:
        return json.loads(text, parse_float=str, parse_int=str, object_pairs_hook=list)

    if len(response.body) > _LARGEST_AS_YAML or response.json is None or "\\ud" in response.text.lower():
        return False
    # YAML would keep neither the spelling of 1.10 or 1e400, nor a repeated key.
    return depth(response.json) < _DEEPEST // 4 and spelled(json.dumps(response.json)) == spelled(response.body)
