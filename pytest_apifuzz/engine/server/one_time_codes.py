"""Operations such as a password reset, which act on whoever a code was made for, and not on the caller."""

from __future__ import annotations

from pytest_apifuzz.engine.server.provenance import is_fresh, is_ours
from pytest_apifuzz.generate.fields import Field, fields_of
from pytest_apifuzz.generate.formats import ends_in
from pytest_apifuzz.generate.plausible import unique_for
from pytest_apifuzz.knowledge.routes import deletes, destroys, only_asks, shape
from pytest_apifuzz.knowledge.scope import says_everything
from pytest_apifuzz.lexicon import plain_words
from pytest_apifuzz.lexicon.fields import PASSWORD, USER_NAME
from pytest_apifuzz.lexicon.paths import CALLER, SAYS_REDEEM
from pytest_apifuzz.model.case import Case, leaves
from pytest_apifuzz.model.refs import Ref, ancestry

_CODE, _SOMEBODY = "token|code|otp", f"id|uid|uuid|phone|account|{USER_NAME}"


def with_random_code(case: Case) -> Case:
    """Any other might be somebody's. An empty one may even match every account that has none."""
    field = _code_field(case)
    unique = field and unique_for(field.schema, field.name)
    return field.put(case, unique) if field and unique else case


def redeems_own_code(case: Case) -> bool:
    """Whether the code is random, or was just made by steps that name somebody of the run's own and nobody else."""
    if not (field := _code_field(case)) or not all(_owned(case)):
        return False
    code = case.get(field.pointer)
    if not (isinstance(code, Ref) and code.ours and code.selector.parts_inside()):
        return is_fresh(code)
    writes = [step for step in ancestry(case) if not only_asks(step.operation) and step.operation is not case.operation]
    return bool(writes) and all(_owned(step) and all(_owned(step)) for step in writes)


def _code_field(case: Case) -> Field | None:
    operation = case.operation
    if operation.method != "POST" or operation.secured or operation.path_names or says_everything(operation):
        return None
    said = plain_words("/".join(shape(operation)))
    if not (CALLER.isdisjoint(said) and any(map(SAYS_REDEEM.match, said))):
        return None
    outermost = [field for field in fields_of(case) if len(field.pointer) == 2 and field.required]
    if deletes(operation) or (destroys(operation) and not any(ends_in(one.name, PASSWORD) for one in outermost)):
        return None  # Only a reset that takes a password is known to be about one account.
    return next((field for field in outermost if ends_in(field.name, _CODE)), None)


def _owned(case: Case) -> list[bool]:
    """For each value that names somebody."""
    return [is_ours(leaf) for at, leaf in leaves(case.values) if ends_in(str(at[-1]), _SOMEBODY)]
