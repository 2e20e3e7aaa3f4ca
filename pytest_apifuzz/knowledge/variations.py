"""Ways to vary a refused request when the refusal gives no hint: more fields, or another request first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import apply, fields_of
from pytest_apifuzz.generate.plausible import plausible, provided, unique_for
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import common_length, destroys, noun, only_asks, shape, shared_variables
from pytest_apifuzz.lexicon import Words, words
from pytest_apifuzz.lexicon.fields import OF_SWITCHES, RESTRICTING
from pytest_apifuzz.lexicon.lists import OFFSETS, PAGE_NUMBERS, PAGE_SIZES
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, leaves
from pytest_apifuzz.model.refs import (
    Played,
    Ref,
    ancestry,
    beneath_parents_of,
    prerequisites,
    refs,
    sent_by,
    substitute,
    target,
    unique_places,
)
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.spec.positions import branch_for
from pytest_apifuzz.wire.messages import Response

_LONG_PAGE = 100
_MOST_BRANCHES = 4
_MOST_KEY_PLACES = 3
_MOST_BY_WORD, _MOST_BY_RESOURCE = 4, 12


def extras(case: Case, memory: Memory, prepared: Callable[[Case], Case]) -> list[Change]:
    """The optional fields that the case lacks, with plausible values. `operator` is "sure" for the harmless ones."""
    try:
        full = plausible_case(case.operation, full=True, content=case.content, providers=memory.providers)
    except DocumentDefect:
        return []
    full = memory.binder.link(prepared(full).set(("path",), case.values.get("path", {})))
    slots = memory.binder.slots(full)
    for pointer, leaf in reversed(list(leaves(full.values))):
        name = words(next(key for key in reversed(pointer) if isinstance(key, str)))
        slot = slots.get(pointer)
        invented = not isinstance(leaf, Ref) and slot and (slot.is_foreign_key or slot.wants_version or name == ("id",))
        spoils = (leaf is True and RESTRICTING & set(name)) or (
            pointer[0] in ("header", "cookie") and not isinstance(leaf, Ref)
        )
        if spoils or (invented and slot and not slot.required):
            full = full.set(pointer, ABSENT)
    found = []
    for location, members in full.values.items():
        if isinstance(members, dict) and isinstance(case.values.get(location, {}), dict):
            for name, value in members.items():
                if case.get((location, name)) is ABSENT and value != []:
                    sure = all(isinstance(leaf, bool) and 0 not in at for at, leaf in leaves(value)) and value != [{}]
                    found.append(Change((location, name), value, "sure" if sure else "", "", breaks_schema=False))
    return found


def with_extras(case: Case, additions: Iterable[Change]) -> Case:
    for addition in additions:
        case = case.set(addition.pointer, addition.value)
    return case


def other_branches(case: Case, memory: Memory) -> Iterator[Case]:
    """The case with another alternative in one of its unions of objects. The first may be switched off."""
    for field in fields_of(case):
        if isinstance(value := case.get(field.pointer), dict):
            objects = [branch for branch in field.schema.branches if branch.main.properties]
            for branch in [one for one in objects if one.main is not branch_for(field.schema, value)][:_MOST_BRANCHES]:
                with suppress(DocumentDefect):
                    other = plausible(branch, field.name, field.place, providers=memory.providers)
                    yield memory.binder.link(case.set(field.pointer, other), only=field.pointer)


def with_common_parents(case: Case) -> Case:
    """The case with the parents that its other references have: a task must be in the project that is named with it."""
    named = [ref.case for _, ref in refs(case)]
    theirs = [found for made in named for earlier in (made, *ancestry(made)) for found in refs(earlier)]
    for pointer, own in list(refs(case)):
        if any(parent.case is own.case for _, parent in theirs):
            continue
        for place, parent in theirs:
            if parent.case.operation is own.case.operation and parent.case not in named:
                case = substitute(case, {own.case: parent.case})
            elif pointer[0] != "path" and place[1:] == pointer[1:]:
                case = case.set(pointer, parent)
            else:
                continue
            break
    return case


def with_other_makers(case: Case, memory: Memory) -> Iterator[Case]:
    """The case about a thing that another create makes beneath its other references, as a team's own repository."""
    named = list(dict.fromkeys(ref.case for _, ref in refs(case) if not ref.case.operation.safe))
    for made in named:
        others = Case(case.operation, {}, after=tuple(other for other in named if other is not made))
        around = {earlier.operation for earlier in ancestry(others)} - {made.operation}
        kind, selectors = noun(shape(made.operation)), [ref.selector for _, ref in refs(case) if ref.case is made]
        for maker in memory.routes.named_like(kind) if around else ():
            if maker is not made.operation and maker in memory.recipes and noun(shape(maker)) == kind:
                recipe, success = memory.recipes[maker][0], memory.successes[maker]
                is_beneath = not around.isdisjoint(earlier.operation for earlier in ancestry(recipe))
                if is_beneath and memory.created(success) and ABSENT not in map(success.select, selectors):
                    yield with_common_parents(substitute(case, {made: beneath_parents_of(others, recipe)}))


def with_path_values(case: Case) -> Case:
    """The case with each path variable repeated in the body's field of that name."""
    given = {words(name): leaf for name, leaf in case.values.get("path", {}).items() if isinstance(leaf, Ref)}
    for field in fields_of(case) if isinstance(case.get(("body",)), dict) else ():
        if field.pointer[:-1] == ("body",) and words(field.name) in given:
            case = case.set(field.pointer, given[words(field.name)])
    return case


def with_own_key(case: Case, places: Sequence[Pointer], kind: Words, memory: Memory) -> Iterator[Case]:
    """The case with a key of the run's own in one of these places: a created one, a new one, or none at all."""
    for pointer in places[:_MOST_KEY_PLACES]:
        with suppress(DocumentDefect):
            filled = apply(case, Change(pointer, 1, "", "", breaks_schema=False))
            if slot := memory.binder.slots(filled).get(pointer):
                slots = (slot, slot.for_kind(kind)) if kind else (slot,)
                found = (ref for each in slots for ref in memory.binder.alternatives(each, filled) if ref.ours)
                yield from (filled.set(pointer, ref) for ref in list(dict.fromkeys(found))[:2])
            field = next((field for field in fields_of(filled) if field.pointer == pointer), None)
            if not (field and field.required) and case.get(pointer) is not ABSENT:
                yield case.set(pointer, ABSENT)
            if field and (fresh := unique_for(field.schema, field.name)):
                yield filled.set(pointer, fresh)
            yield from (
                filled.set(pointer, member) for member in (field.schema.main.flat.get("enum", ()) if field else ())
            )


def same_as(create: Case, pointer: Pointer) -> Ref:
    """The unique value that a create of ours had there."""
    return replace(sent_by(create, pointer), ours=True)


def repeated(create: Case) -> Case:
    """The same request after the first, with the same unique values."""
    again = replace(create, after=(*create.after, create))
    for pointer in unique_places(create):
        again = again.set(pointer, same_as(create, pointer))
    return again


def with_fresh_text(create: Case, memory: Memory) -> Iterator[Case]:
    """A create with unique values for its required texts, since any may be a unique column. Failing that, for one."""
    changes = []
    for field in fields_of(create):
        if field.pointer[0] == "body" and field.required and isinstance(create.get(field.pointer), str):
            has_meaning = any(provided(field.schema, field.name, field.place, memory.providers))
            if not has_meaning and (fresh := unique_for(field.schema, field.name)):
                changes.append(Change(field.pointer, fresh, "", "", breaks_schema=False))
    if changes:
        yield with_extras(create, changes)
    if changes[1:] and not unique_places(create):
        yield with_extras(create, changes[:1])


def with_long_page(listing: Case) -> Case:
    """A list's request, asking for as many items as it is likely to give."""
    for parameter in listing.operation.inputs.parameters:
        if parameter.location == "query" and words(parameter.name) in PAGE_SIZES:
            size = min(parameter.schema.main.flat.get("maximum", _LONG_PAGE), 10 * _LONG_PAGE)
            if parameter.schema.accepts(int(size)):
                return listing.set(("query", parameter.name), int(size))
    return listing


def from_first_page(listing: Played) -> Case | None:
    """For a list that is empty on its default page, the request for its first."""
    is_empty = listing.response.json is not None and not any(0 in at for at in listing.shown)
    for parameter in listing.case.operation.inputs.parameters if is_empty and listing.case.operation.safe else ():
        place, flat = (parameter.location, parameter.name), parameter.schema.main.flat
        if words(parameter.name) in PAGE_NUMBERS | OFFSETS:
            first = flat.get("minimum", int(words(parameter.name) in PAGE_NUMBERS))
            asked = flat.get("default") if listing.sent.get(place) is ABSENT else listing.sent.get(place)
            if type(asked) is int and asked > first:
                return listing.case.set(place, first)
    return None


def with_chosen_key(create: Case, memory: Memory) -> Case:
    """A create of which the document requires nothing, with new values in the fields that may be its key."""
    operation = create.operation
    if operation.method != "POST" or unique_places(create) or not memory.routes.may_create(operation):
        return create
    below = memory.routes.next_keys(operation)[:1]
    keys = set(below) - {("id",), ("uuid",)}
    keys |= {("name",), (*noun(shape(operation)), "id")}
    for field in fields_of(create) if below and create.get(("body",)) == {} else ():
        is_key = field.pointer[:-1] == ("body",) and words(field.name) in keys and "string" in field.schema.main.types
        if is_key and (fresh := field.unique()):
            create = create.set(field.pointer, fresh)
    return create


def with_flagged_parent(case: Case, refusal: Response, memory: Memory) -> Iterator[Case]:
    """The case beneath a new parent with the flag that the refusal names: `has_issues`, for "issues are disabled"."""
    said = set(words(refusal.text[:300])) - OF_SWITCHES
    for parent in reversed(ancestry(case)):
        for field in fields_of(parent) if memory.has_own_life(parent) else ():
            name = set(words(field.name)) - OF_SWITCHES
            wanted = RESTRICTING.isdisjoint(words(field.name))
            if "boolean" in field.schema.main.types and name and name <= said and parent.get(field.pointer) != wanted:
                flagged = memory.facts.setdefault(("flagged", parent, field.pointer), field.put(parent, wanted))
                yield substitute(case, {parent: flagged})


def with_own_prelude(case: Case, memory: Memory) -> Case | None:
    """The case after the write that gives its path something to read, change or delete."""
    for maker in memory.routes.makers_of(case.operation):
        for recipe in memory.recipes.get(maker, ())[-1:]:
            case = _after(recipe, case)
            # To delete what was added, say the same again.
            for pointer, leaf in leaves(recipe.values) if destroys(case.operation) else ():
                if pointer[0] == "body" and (case.get(pointer[:2]) is not ABSENT or _declares(case, pointer[1:2])):
                    case = case.set(pointer, sent_by(recipe, pointer) if isinstance(leaf, Unique) else leaf)
            return case
    return None


def preludes(case: Case, memory: Memory, *, anew: bool = False) -> Iterator[Case]:
    """The case after a neighbouring action, as `stop` needs `start`, and `restore` needs a delete.

    If `anew`, the action is sent even if it has been sent before, since another may have undone it.
    """
    for operation in () if case.after else memory.routes.actions_near(case.operation):
        for recipe in memory.recipes.get(operation, ())[-1:]:
            yield _after(recipe.copy() if anew else recipe, case)


def referring_to(made: Case, recipe: Case) -> Case | None:
    """A new create like the recipe, which needs `made` in place of another of its kind. None if it needs no such."""
    kin = {needed: made for needed in prerequisites(recipe) if needed.operation is made.operation}
    return substitute(recipe, kin).copy() if kin else None


def contexts(case: Case, memory: Memory) -> list[list[Case]]:
    """Writes that may have put there what the case saw: those with a word of its path, then those on its resource."""
    needed = {earlier.operation: earlier for earlier in ancestry(case)}
    about, mine = topic(case.operation), target(case)
    by_word, by_resource = [], []
    for operation, recipes in memory.recipes.items():
        if not (only_asks(operation) or destroys(operation) or operation.method == "PATCH"):
            for recipe in recipes:
                # The same parents as the case has.
                parents = {old: needed[old.operation] for old in ancestry(recipe) if old.operation in needed}
                if about & topic(operation):
                    by_word.append(replace(substitute(recipe, parents)))
                elif mine and (own := target(recipe)) and own.operation is mine.operation and recipe is recipes[-1]:
                    by_resource.append(replace(substitute(recipe, parents)))
    by_word.sort(key=lambda write: -common_length(shape(write.operation), shape(case.operation)))
    return [by_word[:_MOST_BY_WORD], by_resource[:_MOST_BY_RESOURCE]]


def topic(operation: Operation) -> set[str]:
    """The stem of the last noun in the path: `pinned` meets `pin`."""
    return set(noun(shape(operation))[-1:])


def _after(recipe: Case, case: Case) -> Case:
    for mine, theirs in shared_variables(case.operation, recipe.operation):
        leaf = recipe.get(("path", theirs))
        case = case.set(("path", mine), same_as(recipe, ("path", theirs)) if isinstance(leaf, Unique) else leaf)
    return replace(case, after=(recipe,))


def _declares(case: Case, name: tuple[str | int, ...]) -> bool:
    return bool(case.content and name and name[0] in case.content.schema.main.properties)
