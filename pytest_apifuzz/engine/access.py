"""Security strategies about who may do what: no credentials, wrong ones, and a second user's."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pytest_apifuzz.engine.addressing import whole_subject
from pytest_apifuzz.engine.effects import leaves_a_mark, takes_effect
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.case import Case, leaves, spell
from pytest_apifuzz.knowledge.refs import Played, refs
from pytest_apifuzz.knowledge.routes import only_asks, positions, shape, shared_variables
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.scenario.model import Identity
from pytest_apifuzz.settings import Phase

_ASKED_ABOUT_OVERRIDE = 5
_ABOUT_THE_ROUTE = ("OPTIONS", "TRACE")
"""Their answers show nobody's data, and a browser sends OPTIONS without credentials."""


class Authentication:
    name = "authentication"
    phase: Phase = "sweep"
    share = 0.4

    def __call__(self, probe: Probe) -> None:
        operation, crew = probe.operation, probe.crew
        if not (probe.reached and operation.secured and probe.settings.checks("auth-ignored")):
            return
        if operation.method in _ABOUT_THE_ROUTE:
            return
        transport = crew.sender.env.runner.transport
        if operation.certificate_only and (transport.in_process or not transport.base.lower().startswith("https:")):
            probe.note("auth-ignored is not checked where only a client certificate is asked for: there is no TLS here")
            return
        if not crew.sender.env.runner.credentials["user"]:
            probe.note("auth-ignored is not checked: no credentials are configured, yet secured operations succeed")
            return
        wrong, anonymous = (_accepted(probe, probe.base, identity) for identity in ("wrong", "anonymous"))
        if not (wrong or anonymous):
            return
        if crew.sender.env.in_process and _nothing_is_guarded(probe):
            probe.note("auth-ignored is not checked: no secured operation of this app asks for credentials")
        elif not wrong and only_asks(operation) and not operation.own_security:
            # A server that does check credentials, with one requirement for the whole document and public reads.
            probe.note("some reads are open to anonymous callers, though the document's default security covers them")
        else:
            how = "without credentials" if anonymous else "with wrong credentials"
            case = replace(probe.base, identity="anonymous" if anonymous else "wrong")
            probe.verify(case, Fault("auth-ignored", f"a secured operation succeeds {how}"))


class SecondUser:
    name = "cross-user"
    phase: Phase = "sweep"
    share = 0.4

    def __call__(self, probe: Probe) -> None:
        if not (probe.reached and probe.crew.sender.env.runner.credentials["other"]):
            return
        owned = [ref.case for pointer, ref in refs(probe.base) if pointer[0] == "path" and ref.ours and ref.home]
        if not probe.operation.path_names and (made := whole_subject(probe.base)):
            owned = [made]
        if not owned or probe.operation.method in _ABOUT_THE_ROUTE or not probe.settings.checks("cross-user"):
            return
        played = probe.play(_as_other(probe.base))
        if played:
            probe.watch(played, 'it is sent as "other"')
        if not (played and played.response.ok):
            return
        reads = probe.operation.safe or _shows_owners_data(played, owned[0])
        if reads and (_is_empty(played.response.json) or _is_public_view(probe, played)):
            reads = False
        if not reads and only_asks(probe.operation):
            return
        if _is_private(probe, owned[0]) and ((changes := _changes(probe, owned[0])) or reads):
            summary = f"the second user can {'change' if changes else 'read'} the first one's private resource"
            probe.verify(_as_other(probe.base), Fault("cross-user", summary))


def _as_other(case: Case) -> Case:
    return replace(case, identity="other")


def _changes(probe: Probe, made: Case) -> bool:
    """Whether the owner can see that the second user's request did something."""
    if only_asks(probe.operation):
        return False
    effect = takes_effect(probe, _as_other)
    return leaves_a_mark(probe, made, _as_other) if effect is None else effect


def _shows_owners_data(theirs: Played, made: Case) -> bool:
    """Whether the answer holds a value that the owner gave, and that this request did not."""
    owners, asked = theirs.needs[made], theirs.exchange.request
    given = (leaf for _, leaf in leaves(owners.sent.get(("body",))) if isinstance(leaf, str) and len(leaf) > 4)
    is_its_record = isinstance(owners.response.json, dict) and theirs.response.json == owners.response.json
    return is_its_record or any(
        text in theirs.response.text and text not in asked.target + asked.text for text in given
    )


def _is_empty(answer: Any) -> bool:
    """Nothing, or a page of no items."""
    members = answer.values() if isinstance(answer, dict) and "id" not in answer else [answer]
    containers = [member for member in members if isinstance(member, dict | list)]
    return answer == {} or ([] in containers and not any(isinstance(one, list) and one for one in containers))


def _is_public_view(probe: Probe, theirs: Played) -> bool:
    """A server that shows a stranger fewer fields than the owner has thought about strangers."""
    mine = probe.play(probe.base)
    if not mine or not mine.succeeded:
        return False
    shown, whole = ({spell(at) for at, _ in leaves(played.response.json)} for played in (theirs, mine))
    return shown < whole


def _accepted(probe: Probe, case: Case, identity: Identity) -> bool:
    probe.crew.stage.renew(case)
    played = probe.play(replace(case, identity=identity))
    if played:
        probe.watch(played, f'it is sent as "{identity}"')
    return bool(played and played.response.ok)


def _nothing_is_guarded(probe: Probe) -> bool:
    """Whether the suite has overridden the app's authentication. One open operation among guarded ones is a bug."""
    crew = probe.crew
    if "overridden" not in crew.facts:
        others = [op for op in crew.memory.routes.operations if op.secured and op is not probe.operation]
        asked = sorted(others, key=lambda operation: not operation.safe)[:_ASKED_ABOUT_OVERRIDE]
        answers = [_accepted(probe, crew.memory.recipes[op][0], "anonymous") for op in asked if crew.reacher.reach(op)]
        crew.facts["overridden"] = bool(answers) and all(answers)
    return crew.facts["overridden"]


def _is_private(probe: Probe, made: Case) -> bool:
    """Refused to an anonymous caller and, where there is a list, in the first user's but not in the second's."""
    facts = probe.crew.facts
    if ("private", made) not in facts:
        read = _read_on_the_way(probe, made) or (probe.reader(made) if not made.operation.safe else None)
        anonymous = probe.play(replace(read or probe.base, identity="anonymous"))
        private = bool(anonymous and anonymous.response.status in (401, 403, 404))
        listing = probe.long_list(made)
        if private and listing:
            mine, theirs = (probe.play(replace(listing, identity=identity)) for identity in ("user", "other"))
            private = bool(mine and theirs and _lists_differ(mine, theirs, made, probe))
        facts["private", made] = private
    return facts["private", made]


def _read_on_the_way(probe: Probe, made: Case) -> Case | None:
    """The read of the resource at the start of the probe's own path. Other routes to it may have other rules."""
    operation, path = probe.operation, probe.base.values.get("path")
    if not path:
        return None
    end = max(positions(operation)[str(at[1])] for at, ref in refs(probe.base) if at[0] == "path" and ref.case is made)
    for read in probe.crew.memory.routes.at(shape(operation)[: end + 1], "GET"):
        if probe.crew.reacher.reach(read):
            aimed = {mine: path[theirs] for mine, theirs in shared_variables(read, operation)}
            return replace(probe.crew.memory.recipes[read][0].set(("path",), aimed), after=())
    return None


def _lists_differ(mine: Played, theirs: Played, made: Case, probe: Probe) -> bool:
    naming = [ref for _, ref in refs(probe.base) if ref.case is made]
    key = ([ref for ref in naming if ref.home] or naming)[-1].selector
    wanted = str(mine.needs[made].select(key))

    def keys(listing: Played, anywhere: bool) -> set[str]:
        shown = leaves(listing.response.json)
        return {str(value) for at, value in shown if anywhere or at[-1:] in (key.pointer[-1:], ("id",))}

    # A number may be anything but in a key's field.
    anywhere = not wanted.isdecimal()
    if str(theirs.needs[made].select(key)) in keys(theirs, anywhere):
        return False
    # Ours may be on a later page. Then it is enough that the two lists have nothing in common.
    first_page = keys(mine, anywhere=False)
    return wanted in keys(mine, anywhere) or (bool(first_page) and first_page.isdisjoint(keys(theirs, anywhere=False)))
