"""Taking the secrets out of a scenario. Each becomes a variable that the user configures by name."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from http import HTTPMethod
from itertools import count
from typing import Any

from pytest_apifuzz.formats import masking
from pytest_apifuzz.lexicon.secret_names import Secrecy, secrecy
from pytest_apifuzz.scenario.computed import inputs_of, with_names
from pytest_apifuzz.scenario.model import (
    Configured,
    Expr,
    FormBody,
    JsonBody,
    Scenario,
    Step,
    Template,
    Text,
    Unique,
)
from pytest_apifuzz.scenario.templates import expressions, joined, map_texts, parse_text, parts_of, texts_of, write_text
from pytest_apifuzz.wire.redaction import MASK, Redactor

_SOME_DIGEST = "9f8e7d6c5b4a3f2e"
_LABEL = re.compile(rf"(?i)\W*(\w{{,3}}|{'|'.join(HTTPMethod)}|(bearer|basic|token|(hmac-?)?(sha\d*)?)[ :=])\W*")
"""What a computed field joins to its parts and is no key, such as `.`, `v1:`, `POST` or `sha256=`."""


def is_secret(name: str, value: Any) -> bool:
    """Going by a variable's name and the look of its value."""
    return MASK in masking.Masker().text(json.dumps({name: value}, default=str), "application/json")


def hidden_values(masked: str, plain: str) -> list[str]:
    """What each marker stands for; nothing if `masked` is not `plain` with markers."""
    # Atomic groups, so that many markers cannot make the search explode.
    first, *others = (re.escape(text) for text in (masked + "\0").split(MASK))
    found = re.fullmatch(first + "".join(f"(?>(.*?){text})" for text in others), plain + "\0", re.DOTALL)
    return list(found.groups()) if found else []


class Placeholders:
    """`values` are what the variables stood for. Those named in `configured` are in the settings already.

    The `made_up` steps are known to hold no secret, whatever their fields are called.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        configured: Collection[str],
        made_up: Sequence[Step],
        masker: masking.Masker,
        redactor: Redactor,
    ) -> None:
        self.needs: dict[str, str] = {}
        """Each value that must be configured, with where it is used."""
        self.left_out: list[str] = []
        """Ordinary headers into which a configured credential was copied."""
        self._values, self._configured, self._masker, self._redactor = values, configured, masker, redactor
        self._harmless_texts = {text for step in made_up for text in texts_of(step)}
        self._harmless_values = {value for step in made_up for value in _masked_values(step)}
        self._variables: dict[str, Any] = {}
        self._taken: dict[str, Any] = {}

    def put_into(self, scenario: Scenario) -> Scenario:
        self._variables = dict(scenario.variables)
        saved = {name: None for step in scenario.steps for name in step.save}
        self._taken = {**self._values, **scenario.variables, **saved}
        steps = [self._without_keys(step, number) for number, step in enumerate(scenario.steps, 1)]
        for name, value in scenario.variables.items():
            self._settle(name, value, made_up=scenario.generated)
        steps = [self._without_literals(step, number) for number, step in enumerate(steps, 1)]
        return replace(scenario, steps=tuple(steps), variables=self._variables)

    def _value_of(self, name: str) -> Any:
        value = self._variables.get(name)
        return self._values.get(value.name) if isinstance(value, Configured) else value

    def _need(self, name: str, where: str) -> None:
        value, variable = self._value_of(name), self._variables.get(name)
        if isinstance(value, str) and len(value) >= 8:
            self._masker.secrets.add(value)  # The answer may repeat it.
        variable = self._variables[name] = variable if isinstance(variable, Configured) else Configured(name)
        if variable.name not in self._configured:
            self.needs.setdefault(variable.name, where)

    def _new_variable(self, word: str, value: str, where: str) -> str:
        """One name for one value, and never the name of another value."""
        names = (f"{word}_{number}" if number > 1 else word for number in count(1))
        name = next(name for name in names if self._taken.setdefault(name, value) == value)
        self._variables[name] = value
        self._need(name, where)
        return name

    def _settle(self, name: str, variable: Any, *, made_up: bool) -> None:
        """A harmless variable goes into the file with its value."""
        is_own = not isinstance(variable, Configured)
        value, source = self._value_of(name), name if is_own else variable.name
        if isinstance(variable, Unique) or source in self.needs or (made_up and is_own):
            return
        missing = not is_own and source not in self._values
        if missing or isinstance(value, bytes) or is_secret(source, value) or self._redactor.holds_secret(str(value)):
            self._need(name, f"the variable {name}")
        elif is_own or source not in self._configured:
            self._variables[name] = value

    def _without_keys(self, step: Step, number: int) -> Step:
        """Inside `{{ }}`, a secret is told by what is done with it."""
        names: dict[str, str] = {}
        for expr in dict.fromkeys(expressions(step)):
            inputs = [each for each in sorted(inputs_of(expr, step)) if each.is_literal or self._is_given(each.word)]
            alone = self._is_given(expr.source)
            value = str(self._value_of(expr.source)) if alone else _SOME_DIGEST
            guarded = bool(inputs) and _lands_in_secret(step, expr, value)
            for is_literal, word, use in inputs:
                value = word if is_literal else str(self._value_of(word))
                certain = (use == "key" and re.search(r"\w", value)) or (guarded and alone)
                if certain or ((guarded or use == "hashed") and not _LABEL.fullmatch(value)):
                    where = f"{'a credential' if use == 'plain' else 'the key'} of step {number}"
                    if is_literal:
                        names[word] = self._new_variable("signing_secret", word, f"{where}, which was written inline")
                    else:
                        self._need(word, where)
        changed = {expr: with_names(expr, names) for expr in expressions(step)}
        return map_texts(step, lambda text: _with_parts(text, changed)) if names else step

    def _is_given(self, name: str) -> bool:
        """Whether the variable is neither made up nor saved from an answer."""
        return name in self._variables and not isinstance(self._variables[name], Unique)

    def _without_literals(self, step: Step, number: int) -> Step:
        masked = _masked(step, self._masker)
        copies = {
            name
            for (name, text), (_, hidden) in zip(step.headers, masked.headers, strict=True)
            if text == hidden and masking.is_masked(masking.within(text, self._redactor.configured))
        }
        self.left_out += sorted(copies)
        partners = zip(texts_of(masked), _labels(step), strict=True)

        def named(text: Text) -> Text:
            hidden, (label, place) = next(partners)
            if text in self._harmless_texts:
                hidden = masking.within(text, self._redactor.configured)
            else:
                hidden = masking.within(hidden, self._redactor.text)
            if label in copies or not masking.is_masked(hidden):
                return text
            return self._named(write_text(hidden), write_text(text), label, f"{place} of step {number}")

        step = map_texts(step, named)
        return replace(step, headers=tuple(header for header in step.headers if header[0] not in copies))

    def _named(self, masked: str, plain: str, label: str, where: str) -> Text:
        # A secret number is masked as a string, so the quotes are matched as part of the value.
        masked = masked.replace(f'"{MASK}"', MASK)
        *befores, rest = masked.split(MASK)
        values = hidden_values(masked, plain) or [f"{MASK} {index}" for index in range(len(befores))]
        written = ""
        for before, value in zip(befores, values, strict=True):
            quote = '"' if re.fullmatch('(?s)".*"', value) else ""
            value = value.removeprefix(quote).removesuffix(quote)
            if value not in self._harmless_values or self._redactor.configured(value) != value:
                key = re.search(r"([A-Za-z_]\w*)\W{1,5}$", before[-80:], re.ASCII)
                word = label or (key[1] if key and key[1] != "body" else "secret")
                value = f"{{{{ {self._new_variable(_name_for(word, where), value, where)} }}}}"
            written += before + quote + value + quote
        return parse_text(written + rest)


def _name_for(word: str, where: str) -> str:
    name = re.sub(r"\W+", "_", word, flags=re.ASCII).strip("_") or "secret"
    if where.startswith("the header"):
        # pytest keeps a value out of its output if the name says that it is a secret.
        name = name.lower()
        return name if secrecy(name) is Secrecy.CERTAIN else f"{name}_secret"
    return name


def _masked(step: Step, masker: masking.Masker) -> Step:
    def cookies(text: Text) -> Text:
        """Beside a variable, the masker leaves a header alone."""
        parts = parts_of(text)
        return joined(re.sub("=[^;]{8,}(?=;|$)", f"={MASK}", part) if isinstance(part, str) else part for part in parts)

    masked = masker.step(replace(step, recorded=None))
    headers = tuple((name, cookies(text) if name.lower() == "cookie" else text) for name, text in masked.headers)
    return map_texts(replace(masked, headers=headers), lambda text: masking.within(text, masker.text))


def _masked_values(step: Step) -> Iterator[str]:
    for hidden, text in zip(texts_of(_masked(step, masking.Masker(bodies=True))), texts_of(step), strict=True):
        for value in hidden_values(write_text(hidden), write_text(text)) if masking.is_masked(hidden) else ():
            yield from (value, json.dumps(value, ensure_ascii=False)[1:-1])


def _lands_in_secret(step: Step, expr: Expr, value: str) -> bool:
    """Whether this value would be masked, had it been typed in place of the field."""

    def markers(each: Step) -> int:
        return sum(write_text(text).count(MASK) for text in texts_of(_masked(each, masking.Masker(bodies=True))))

    return markers(map_texts(step, lambda text: _with_parts(text, {expr: value}))) > markers(step)


def _with_parts(text: Text, changed: Mapping[Expr, str | Expr]) -> Text:
    if isinstance(text, Template):
        return joined(part if isinstance(part, str) else changed.get(part, part) for part in text.parts)
    return text if isinstance(text, str) else changed.get(text, text)


def _labels(step: Step) -> Iterator[tuple[str, str]]:
    """For each of the step's texts, the name that it stands under, if any, and its place in words."""

    def keys(value: Any, key: str) -> Iterator[str]:
        if isinstance(value, dict | list | tuple):
            for name, entry in value.items() if isinstance(value, dict) else ((key, entry) for entry in value):
                yield from keys(entry, name)
        elif isinstance(value, Text):
            yield key

    yield "", "the URL"
    yield from ((name, f"the header {name}") for name, _ in step.headers)
    match step.body:
        case JsonBody(value):
            names = list(keys(value, ""))
        case FormBody(fields):
            names = [name for name, _ in fields]
        case _:
            names = [""] * len(texts_of(replace(step, headers=()))[1:])
    yield from ((name, "the body") for name in names)
