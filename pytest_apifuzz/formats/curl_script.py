"""A scenario as a shell script of curl commands. It makes its own resources, since the recorded ones are deleted."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.formats import shell
from pytest_apifuzz.scenario.fill import extract, fill
from pytest_apifuzz.scenario.model import Configured, Exchange, Expr, Save, Scenario, Step, Unique
from pytest_apifuzz.scenario.templates import expressions, parts_of
from pytest_apifuzz.wire.messages import Response

_PLACEHOLDER = re.compile(r"~apifuzz~(\w+)~")
"""Stands for a variable while a request is built. No encoding changes it, and a shell word that holds it is quoted."""
_NEEDS_NO_ESCAPE = re.compile(r"[\w.~:@-]+", re.ASCII)
_KEY = re.compile(r"""\.(\w+)|\[(\d+|"(?:[^"\\]|\\.)*"|'[^'\\]*')\]""")
_FILTER = re.compile(r"(?P<list>.*)\[\?@(?P<key>.*) == ~(?P<variable>\w+)~\](?P<rest>.*)")


def curl_script(scenario: Scenario, values: Mapping[str, Any], command: Callable[[Exchange], str]) -> str | None:
    """`command` gives one request's curl command. None if only a replay can send the scenario faithfully."""
    if scenario.is_simultaneous or shell.is_windows() or any(step.wait for step in scenario.steps):
        return None
    try:
        return "\n".join(_lines(scenario, values, command))
    except (LookupError, Unsendable):
        return None


def _lines(scenario: Scenario, values: Mapping[str, Any], command: Callable[[Exchange], str]) -> Iterator[str]:
    variables: dict[str, Any] = {}
    numbers: set[str] = set()
    for name, value in scenario.variables.items():
        if isinstance(value, Unique) and (maker := _random_text(value)):
            yield f"{_shell_name(name)}=$({maker})"
            variables[name] = f"{value.prefix}~apifuzz~{name}~{value.suffix}"
            numbers |= {name} if value.kind == "integer" else set()
        elif isinstance(value, Unique):
            variables[name] = value.new()
        else:
            variables[name] = values[value.name] if isinstance(value, Configured) else value
    for number, step in enumerate(scenario.steps, 1):
        if any(expr.source not in variables for expr in expressions(step)) or isinstance(step.target, Expr):
            raise Unsendable("a computed field")
        request = fill(step, variables, scenario.base or "http://localhost")
        for name in numbers:
            request = replace(
                request, body=request.body.replace(f'"~apifuzz~{name}~"'.encode(), f"~apifuzz~{name}~".encode())
            )
        line = command(Exchange(request, Response(0), step.identity))
        line = _with_variables(line)
        yield from [line] if number == len(scenario.steps) else _set_up(step, line, variables)
        for name, save in step.save.items():
            example = _recorded(save, step.recorded or Response(0), variables)
            variables[name] = f"~apifuzz~{name}~"
            numbers |= set() if isinstance(example, str) else {name}
        if step.delay:
            yield f"sleep {step.delay:g}"


def _with_variables(quoted: str) -> str:
    """Each placeholder stands within single quotes, which are closed around its variable."""
    text = _PLACEHOLDER.sub(lambda found: f"'\"${{{_shell_name(found[1])}}}\"'", quoted)
    return re.sub(r"(\"\$\{\w+\}\")''", r"\1", text)


def _shell_name(name: str) -> str:
    """`path` and `status` mean something to zsh."""
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise Unsendable("not a name for a shell")
    return f"my_{name}"


def _random_text(unique: Unique) -> str | None:
    if unique.kind == "uuid":
        return "python3 -c 'import uuid; print(uuid.uuid4())'"
    alphabet = "1-9" if unique.kind == "integer" else unique.alphabet
    if not re.fullmatch(r"\w[\w-]*", alphabet, re.ASCII):
        return None
    return f"LC_ALL=C tr -dc {alphabet} </dev/urandom | head -c {unique.length}"


def _recorded(save: Save, response: Response, variables: Mapping[str, Any]) -> Any:
    """The script escapes nothing, so it takes only values that look as if they needed none."""
    if save.json and not isinstance(save.json, str):  # The item that it looks for had another name then.
        save = replace(save, json=_FILTER.sub(r"\g<list>[0]\g<rest>", _path(save)))
    value = extract(save, response, variables)
    if save.header and not save.regex:
        return value
    if type(value) not in (str, int) or not _NEEDS_NO_ESCAPE.fullmatch(str(value)):
        raise Unsendable("a value that needs escaping")
    return value


def _set_up(step: Step, line: str, variables: Mapping[str, Any]) -> Iterator[str]:
    if not step.save:
        yield f"{line} --silent --output /dev/null"
        return
    has_header = any(save.header for save in step.save.values())
    yield f"answer=$({line} --silent{' --include' * has_header})"
    for name, save in step.save.items():
        code, arguments = _reader(save, has_header, variables)
        program = shlex.quote(f"import json, re, sys; text = sys.stdin.read(); print({code})")
        yield f'{_shell_name(name)}=$(printf %s "$answer" | python3 -c {" ".join([program, *arguments])})'


def _reader(save: Save, has_header: bool, variables: Mapping[str, Any]) -> tuple[str, list[str]]:
    """Python that gives the saved value from `text`, and the arguments that it needs."""
    code, arguments = 'text.rpartition("\\r\\n\\r\\n")[2]' if has_header else "text", []
    if save.header:
        code = f"re.search({json.dumps(f'(?im)^{re.escape(save.header)}: *(.*)')}, text)[1].strip()"
    elif save.json and (found := _FILTER.fullmatch(_path(save))):
        wanted = _with_variables(shlex.quote(str(variables[found["variable"]])))
        items, key = f"json.loads({code}){_subscripts(found['list'][1:])}", _subscripts(found["key"])
        code = f"next(it for it in {items} if str(it{key}) == sys.argv[1]){_subscripts(found['rest'])}"
        arguments = [wanted]
    elif save.json:
        code = f"json.loads({code}){_subscripts(_path(save)[1:])}"
    if save.regex:
        code = f"re.search({json.dumps(save.regex)}, str({code}))[{min(re.compile(save.regex).groups, 1)}]"
    return code, arguments


def _path(save: Save) -> str:
    return "".join(part if isinstance(part, str) else f"~{part.source}~" for part in parts_of(save.json or ""))


def _subscripts(path: str) -> str:
    """Of a JSONPath that has only names and positions."""
    if _KEY.sub("", path):
        raise Unsendable("a JSONPath that Python has no short form for")
    keys = [name or (key[1:-1] if key[0] == "'" else json.loads(key)) for name, key in _KEY.findall(path)]
    return "".join(f"[{json.dumps(key)}]" for key in keys)
