from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pytest_apifuzz import Fault, Field, Matches, Mentions, Observation, Plan, Resource, Unavailable, Unique
from pytest_apifuzz.checks.common.places import Pointer, name_of, values_in
from pytest_apifuzz.lexicon import leaks, words
from pytest_apifuzz.lexicon.sentences import MASKED

_LAST_STEP = -1
_SEARCHED = 200_000
_ANY_VALUE = rf"(?is)^(?!.*(?:{MASKED.pattern})|(?:x+|\W*|none|null|true|false)$)."


class DataLeak:
    """An answer shows a stack trace, a database error, a password, a password hash or a `writeOnly` value.

    Not reported for what a create issues once, for a refusal that repeats the request, for a masked value, or for a
    trace that is stored data, such as a post or a job's log.
    """

    name = "data-leak"

    def __call__(self, seen: Observation) -> Iterator[Fault]:
        """Each answer passes here, so the few that may hold a leak are picked out by plain searches."""
        response = seen.exchange.response
        text = response.text[:_SEARCHED]
        kinds = [kind for kind in leaks.BY_TEXT if any(map(text.__contains__, kind.hints))]
        schema = _schema_of(seen)
        has_secrets = response.ok and (
            ("ass" in text and bool(re.search("(?i)passw|pass_?hash", text)))
            or "pwd" in text
            or bool(schema and _has_write_only(schema))
        )
        if not (kinds or has_secrets):
            return
        values = values_in(response.json if isinstance(response.json, dict | list) else text)
        found: dict[tuple[str, str], str] = {}
        for at, value in values.items():
            for kind in kinds if isinstance(value, str) else ():
                if (match := re.search(kind.pattern, value[:_SEARCHED])) and not _is_meant(
                    seen, kind, values, at, match[0]
                ):
                    found.setdefault((kind.name, _path(at)), kind.pattern)
                    break
            else:
                if has_secrets and at and (what := _secret(seen, schema, values, at)):
                    found.setdefault((what, _path(at)), _ANY_VALUE)
        for (what, path), pattern in found.items():
            field = "body" + re.sub(r'\["(.*?)"\]', r".\1", path[1:])
            yield _fault(what, field, {"bug_if": Matches(_LAST_STEP, path, pattern).stored()})

    def plans(self, resource: Resource) -> Iterator[Plan]:
        """What only the create's schema calls a secret, a read may show all the same."""
        if resource.role not in ("read", "query") or resource.has_finding(self.name):
            return
        own = resource.item() if resource.role == "query" else resource.another(full=True)
        create = own.create()
        secrets = [field for field in own.fields(create) if _is_secret_input(field) and field.unique()]
        for field in secrets[:3]:
            with suppress(Unavailable):
                value = create.get(field.pointer)
                made = own.made_by(create if isinstance(value, Unique) else field.put(create, field.unique()))
                read = made.request()
                sent = made.send(made.create(), read)
                secret = sent[made.create()].sent.get(field.pointer)
                places = [
                    at
                    for at, leaf in sent[read].shown.items()
                    if leaf == secret and _may_not_show(sent[read], at, field)
                ]
                if places and sent[made.create()].succeeded:
                    bug_if = Mentions(read, made.create(), field.pointer[1:])
                    summary = f"the answer shows the {field.label} that was only to be written"
                    yield Plan([made.create(), read], bug_if=bug_if, summary=summary, field=field.spelt)


def _fault(what: str, field: str, check: dict[str, Any]) -> Fault:
    place = f'"{field.removeprefix("body").lstrip(".")}"' if field != "body" else "the answer"
    is_text = what in (leaks.STACK_TRACE.name, leaks.DATABASE_ERROR.name)
    name = "" if is_text else field.rpartition(".")[2]
    return Fault(DataLeak.name, f"{place} shows {what}", f"{what} {name}".strip(), field, check)


def _path(at: Pointer) -> str:
    return "$" + "".join("[*]" if isinstance(key, int) else f"[{json.dumps(key)}]" for key in at)


def _schema_of(seen: Observation) -> Any:
    answer = seen.case.operation.answer_for(seen.exchange.response.status)
    return answer.contents[0].schema if answer and answer.contents else None


@lru_cache(maxsize=4096)
def _has_write_only(schema: Any) -> bool:
    return any(part.get("writeOnly") for part in schema.parts())


def _is_meant(seen: Observation, kind: leaks.Kind, values: dict[Pointer, Any], at: Pointer, found: str) -> bool:
    given, path, is_success = (
        values_in(dict(seen.case.values)),
        {*words(seen.case.operation.path)},
        seen.exchange.response.ok,
    )
    if any(found in str(value) for value in given.values()):
        return True
    if kind is leaks.PASSWORD_HASH:
        return is_success and " " in values[at].strip()  # It is quoted in a text.
    if kind is leaks.DATABASE_ERROR and "sql" in path.union(*map(name_of, given)):
        return True  # The caller wrote the statement.
    # Elsewhere in a success, it is what a user has written or what a user's job has printed.
    is_in_record = any((*at[:end], key) in values for key in ("id", "uuid", "sha") for end in range(len(at)))
    is_of_an_item = any(isinstance(key, int) for key in at[:-1]) and not leaks.COMPLAINTS.intersection(name_of(at[:1]))
    is_complaint = not at or (leaks.COMPLAINTS.intersection(name_of(at)) and not (is_of_an_item or is_in_record))
    return is_success and bool(leaks.REPORTS & path or not is_complaint)


def _declared(schema: Any, at: Pointer) -> list[Any] | None:
    """The schemas that the document has for this place. None if it does not describe the object around it."""
    schemas = [schema] if schema else []
    for key in at:
        options = [branch for each in schemas for branch in (each.branches or [each])]
        options = [inner for each in options for inner in (each.branches or [each])]
        if isinstance(key, int):
            schemas = [each.items for each in options]
        elif any(each.properties for each in options):
            schemas = [each.properties[key] for each in options if key in each.properties]
        else:
            return None
    return schemas


def _secret(seen: Observation, schema: Any, values: dict[Pointer, Any], at: Pointer) -> str | None:
    value, name = values[at], name_of(at[-1:])
    if isinstance(value, bool) or value is None or not re.match(_ANY_VALUE, str(value)):
        return None
    if name in leaks.HASH_NAMES and isinstance(value, str) and len(value) >= 8:
        return leaks.PASSWORD_HASH.name
    declared, is_read = _declared(schema, at), seen.case.operation.safe
    is_write_only = bool(declared) and all(each.flat.get("writeOnly") for each in declared or ())
    if not (is_write_only or (name in leaks.PASSWORDS and isinstance(value, str))):
        return None
    # What the answer to a write has and its request did not, the server issues this once.
    if not (is_read or value in values_in(seen.case.get(("body",))).values() or seen.case.operation.method == "PATCH"):
        return None
    if is_write_only:
        return "a writeOnly value"
    # A vault, a network or a meeting has a password in order to show it.
    holders = {
        *words(seen.case.operation.path.rpartition("/{")[0] or seen.case.operation.path)[-1:],
        *name_of(at[:-1])[-1:],
    }
    is_of_a_login = any(place[:-1] == at[:-1] and leaks.LOGINS.intersection(name_of(place[-1:])) for place in values)
    is_word = leaks.STATES.issuperset(words(value)) and not any(map(str.isdigit, value))
    return "a password" if not is_word and (declared == [] or (leaks.HAVE_LOGINS & holders and is_of_a_login)) else None


def _is_secret_input(field: Field) -> bool:
    return "string" in field.schema.main.types and bool(
        field.schema.flat.get("writeOnly") or field.schema.main.flat.get("writeOnly")
    )


def _may_not_show(read: Any, at: Pointer, field: Field) -> bool:
    """A `writeOnly` input may be there to set a field of another name. A password is for no other field."""
    schema = read.schema_at(at)
    is_documented = bool(schema and schema.data and not schema.flat.get("writeOnly"))
    return (name_of(at[-1:]) == words(field.name) and not is_documented) or words(field.name) in leaks.PASSWORDS
