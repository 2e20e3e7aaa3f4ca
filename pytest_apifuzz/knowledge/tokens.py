"""Actions such as `POST /tokens/revoke`, whose body says which token is meant. A token is its own key."""

from __future__ import annotations

from pytest_apifuzz.knowledge.routes import alters, shape
from pytest_apifuzz.lexicon import plain_words, words
from pytest_apifuzz.lexicon.fields import OF_TOKENS
from pytest_apifuzz.lexicon.paths import CALLER, EVERYTHING, INVALIDATING
from pytest_apifuzz.model.case import Case, Pointer
from pytest_apifuzz.model.refs import Ref, refs
from pytest_apifuzz.spec.model import Operation


def is_token_place(operation: Operation, pointer: Pointer) -> bool:
    segments = shape(operation)
    if pointer[:-1] != ("body",) or words("".join(segments[-2:-1]))[-1:] != ("token",):
        return False
    # `/me/token/rotate` and `/token/set` may take the caller's next token instead.
    if operation.method != "POST" or operation.path_names or alters(operation):
        return False
    is_about_one = (CALLER | EVERYTHING).isdisjoint(plain_words("/".join(segments)))
    return is_about_one and OF_TOKENS.issuperset(words(str(pointer[-1])) or "?")


def tokens_in(case: Case) -> list[Ref]:
    return [ref for pointer, ref in refs(case) if is_token_place(case.operation, pointer)]


def ends_its_token(operation: Operation) -> bool:
    return not (INVALIDATING | {"revoke"}).isdisjoint(plain_words(shape(operation)[-1]))
