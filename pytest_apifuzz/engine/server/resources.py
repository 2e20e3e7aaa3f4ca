"""The resources that exist now, by the case that made each: built on demand, reused while intact, then deleted."""

from __future__ import annotations

import copy
import math
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary, WeakSet

from pytest_apifuzz.engine.server.ledger import Ledger
from pytest_apifuzz.engine.server.live import Live
from pytest_apifuzz.engine.server.provenance import is_far_fetched
from pytest_apifuzz.engine.server.removal import Remover
from pytest_apifuzz.engine.server.sender import Blocked, Sender
from pytest_apifuzz.engine.server.settling import NO_CACHE, settled
from pytest_apifuzz.engine.server.stock import Stock
from pytest_apifuzz.errors import Forbidden, Unsendable
from pytest_apifuzz.knowledge.addressing import subject, whole_subject
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.refusals import is_taken
from pytest_apifuzz.knowledge.routes import deletes, destroys, is_item, names_collection, noun, only_asks, shape
from pytest_apifuzz.knowledge.tokens import ends_its_token, tokens_in
from pytest_apifuzz.knowledge.variations import repeated
from pytest_apifuzz.lexicon import KEYS, Words, words
from pytest_apifuzz.model.case import Case, Pointer, leaves
from pytest_apifuzz.model.refs import Played, Ref, ancestry, prerequisites, refs, target, unique_places
from pytest_apifuzz.scenario.model import Made
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire import interrupts, lanes

_REMEMBERED_CHANGES = 100
_STOCK = 24
_SLOW = 0.8


class Resources:
    def __init__(self, sender: Sender, memory: Memory, *, timed: bool) -> None:
        self._sender, self._memory = sender, memory
        self._live, self._retired = Live(), 0
        self._own: WeakSet[Played] = WeakSet()
        """What this lane has made, and so deletes."""
        self._stock = Stock()
        self._altered: set[Case] = set()
        self._updated: set[Case] = set()
        """Those of them that were written themselves, and not a part of them."""
        self._timed = timed
        self._seconds: dict[tuple[Operation, int], float] = {}
        self._changes: deque[Played] = deque(maxlen=_REMEMBERED_CHANGES)
        self._writes = 0
        self._checked: WeakKeyDictionary[Case, int] = WeakKeyDictionary()
        """When each was last read, by the count of writes that may have destroyed something."""
        self._sequence = ""
        self._name_places: defaultdict[Words, set[Pointer]] = defaultdict(set)
        self._used_names: set[int] = set()
        self.ledger = Ledger(Remover(memory, self._send_about), self._let_settle, timed=timed)

    @property
    def isolated(self) -> bool:
        return self._sender.env.isolate is not None

    def fork(self, base: Case | None = None) -> Resources:
        """For another lane. It shares those prerequisites of `base` that its requests leave as they are."""
        fork = copy.copy(self)
        fork._own, fork._stock, fork._altered, fork._checked = WeakSet(), Stock(), set(), WeakKeyDictionary()
        fork._updated = set()
        fork._live = Live(self._live.of(self._unwritten(base) if base else ()))
        return fork

    def _unwritten(self, base: Case) -> list[Case]:
        written = {subject(base), *base.after, *(ref.case for at, ref in refs(base) if at[0] != "path")}
        if only_asks(base.operation) or (self._memory.routes.may_create(base.operation) and not whole_subject(base)):
            written = set()
        return [case for case in ancestry(base) if written.isdisjoint((case, *ancestry(case)))]

    def join(self, fork: Resources) -> None:
        """Take over what another lane has left."""
        self._own |= fork._own
        self._live.changed |= fork._own
        for played in fork._live:
            if played.case not in self._live and played in fork._own:
                self._live.add(played)
        self._altered |= fork._altered
        self._updated |= fork._updated

    def lacks_any(self, case: Case) -> bool:
        return any(needed not in self._live for needed in prerequisites(case))

    def is_pending(self, write: Played) -> bool:
        return write in self._sender.jobs.pending

    def is_slow(self, operation: Operation) -> bool:
        return operation in self._sender.jobs.slow

    def prepare_for_use(self, made: Played) -> None:
        """Wait for a new recipe's result. If that is slow, have more of its kind made meanwhile."""
        self._stock_up(made.case, made.needs)
        self._sender.jobs.finish(made)

    def _stock_up(self, create: Case, needs: Mapping[Case, Played]) -> None:
        def send() -> Played:
            self._account_for(played := self._sender.send(create.copy(), needs, "setup", self._sequence))
            return played

        memory, operation = self._memory, create.operation
        if self.is_slow(operation) and not (self.isolated or lanes.are_running()) and memory.is_like_recipe(create):
            size = _STOCK if memory.deletion(create) else _STOCK // 3 if memory.about(create, "GET") else 0
            with suppress(Blocked, Forbidden, Unsendable):
                self._stock.fill(create, needs, size if memory.routes.may_create(operation) else 0, send)

    def play(
        self, case: Case, origin: str, doubted: Callable[[Played], bool] | None = None, until: float = math.inf
    ) -> Played:
        """Send the case, after those of its prerequisites that do not exist now. Nothing is sent after `until`.

        While its answer is `doubted`, the last reads are sent again, until the writes have had time to settle.
        """

        def perform() -> Played:
            played = self._perform(case, self._live, origin, sent, until)
            if not doubted:
                return played
            seconds = self._sender.settle_seconds(*(step.case.operation for step in played.chain()))
            return settled(played, doubted, partial(self._again, origin=origin), self._sender.pause, seconds)

        case = case.copy() if case in self._live else case
        self._sequence = str(uuid.uuid4())
        isolate, sent = self._sender.env.isolate, list[Played]()
        try:
            with isolate() if isolate else nullcontext():
                try:
                    return perform()
                except Blocked as blocked:
                    reused = any(played not in sent for played in blocked.played.chain())
                    self._live.forget(blocked.played.case)
                    if reused and (self.renew(case) or self.mend(blocked.played.case) or blocked.played.succeeded):
                        return perform()
                    raise
        finally:
            if isolate:
                self._live.clear()
                self._use_up()
            else:
                for played in sent:
                    self._account_for(played)
                if origin != "reach" and only_asks(case.operation):  # nothing builds on it, and it may be large
                    self._live.drop(case)

    @contextmanager
    def together(self, origin: str, until: float) -> Iterator[Callable[[Case], Played]]:
        """Gives a way to send a sequence one case at a time. Until the end, nothing is forgotten or rolled back."""
        isolate, sent = self._sender.env.isolate, list[Played]()
        live, self._sequence = Live() if isolate else self._live, str(uuid.uuid4())
        try:
            with isolate() if isolate else nullcontext():
                yield lambda case: live.get(case) or self._perform(case, live, origin, sent, until)
        finally:
            for played in () if isolate else sent:
                self._account_for(played)
            if isolate:
                self._use_up()

    def setup_seconds(self, case: Case, *, anew: bool = False) -> float:
        """About how long the prerequisites that do not exist now, or all of them, would take."""
        missing = (needed for needed in ancestry(case) if anew or needed not in self._live)
        return sum(self._seconds.get(_kind(needed), 0) for needed in missing)

    def usual_seconds(self, case: Case) -> float:
        """How long such a request took when it last succeeded."""
        return self._seconds.get(_kind(case), 0)

    def writes(self) -> list[Played]:
        """The writes whose effects may still be there, in the order of sending."""
        return sorted([*self.ledger, *self._changes], key=lambda played: played.number)

    def notice_upsert(self, create: Case) -> None:
        """If a create answers with the record that has its name already, a common name could hit the user's."""
        memory, names = self._memory, [place for place in unique_places(create) if place[0] != "path"]
        if not (names and memory.is_recipe(create) and memory.routes.may_create(create.operation)):
            return
        about = memory.deletion(create) or memory.about(create, "GET")
        keys = [ref.selector for _, ref in refs(about) if ref.case is create] if about else []
        with suppress(Blocked, Forbidden, Unsendable):
            second = self.play(repeated(create), "setup") if keys else None
            if second and second.succeeded and all(second.select(k) == second.needs[create].select(k) for k in keys):
                self._sender.safety.note_upsert(create.operation, names)
                self.ledger.strike(second)

    def clashes(self, played: Played) -> list[Pointer]:
        """Where a write that crashed happens to repeat a name which an earlier one stored."""
        names = self._names(played) if played.response.status >= 500 and not self.isolated else {}
        return [place for place, name in names.items() if name in self._used_names]

    def _names(self, played: Played) -> dict[Pointer, int]:
        """What a write has in the fields that get unique values, unless it repeats them on purpose."""
        case, kind = played.case, noun(shape(played.case.operation))
        self._name_places[kind].update(unique_places(case))
        texts = {at: played.sent.get(at) for at in self._name_places[kind] if not isinstance(case.get(at), Ref)}
        # A blank that one operation stored may well be what crashes another.
        return {
            at: hash((kind if text.strip() else case.operation, at, text.lower()))
            for at, text in texts.items()
            if isinstance(text, str)
        }

    def _again(self, played: Played, origin: str) -> Played:
        """Repeat a read, and the reads just before it, on the same resources and past any cache that obeys."""
        needs = dict(played.needs)
        last_write = max((step.number for step in played.chain() if not only_asks(step.case.operation)), default=0)
        for case, step in played.needs.items():
            if step.number > last_write:
                needs[case] = self._again(step, origin)
        fresh = played.case.set(("header", NO_CACHE[0]), NO_CACHE[1])
        return replace(self._sender.send(fresh, needs, origin, self._sequence), case=played.case)

    def _perform(self, case: Case, live: Live, origin: str, sent: list[Played], until: float = math.inf) -> Played:
        needs = {}
        for needed in prerequisites(case):
            needs[needed] = live.get(needed) or self._perform(needed, live, "setup", sent, until)
            if not needs[needed].succeeded and needed not in case.after and not needed.watched:
                live.drop(needed)
                raise Blocked(needs[needed])
            self._sender.jobs.finish(needs[needed])
        if time.monotonic() > until:
            raise Forbidden("the time is up")
        if origin == "setup" and case.copies == 1 and self.is_slow(case.operation):
            self._stock_up(case, needs)
            if ordered := self._stock.take(case, needs):
                return live.add(ordered)
        with interrupts.put_off() if case.operation.method in ("POST", "PUT") else nullcontext():
            sent += (copies := self._sender.send_copies(case, needs, origin, self._sequence))
            played = live.add(copies[0])
        if origin in ("setup", "reach") and played.succeeded:
            self._seconds[_kind(case)] = played.response.seconds
        return played

    def _account_for(self, played: Played) -> None:
        """Runs when a whole chain has been sent, so that a sequence can go on using what it has deleted."""
        case, operation, aimed_at = played.case, played.case.operation, subject(played.case)
        self._account_for_given(played)
        if only_asks(operation) or played.response.status // 100 == 4:
            return
        # A version or checksum that a read gave is stale now.
        for pointer, ref in refs(case):
            if pointer[0] != "path" and ref.case.operation.safe and ref.case.operation.path_names:
                self._live.drop(ref.case)
        if played.succeeded:
            self._used_names.update(self._names(played).values())
        updates = not operation.path_names and whole_subject(case)  # as `PUT /pets` does, with the id in its body
        creates = played.succeeded and self._memory.created(played) and not (updates and operation.method == "PUT")
        if (creates and self._is_resource(played)) or self._puts_anew(played):
            self.ledger.add(played)
            self._own.add(played)
            self._live.changed.add(played)
            return
        self._writes += 1
        if (
            played.succeeded
            and aimed_at
            and any(deletes(one.operation) and target(one) is aimed_at for one in case.after)
        ):
            self._restored(played.needs[aimed_at])
        if played.succeeded and not destroys(operation):
            self._changes.append(played)
        if played.succeeded and destroys(operation):
            self._account_for_deletion(played)
        elif tokens := tokens_in(case):  # It is used for as long as it holds, since a user may be allowed only one.
            self._live.forget(*(token.case for token in tokens if played.succeeded and ends_its_token(operation)))
        elif aimed_at and (is_item(operation) or updates or not self._memory.routes.may_create(operation)):
            self._altered.add(aimed_at)
            if is_item(operation) or updates:
                self._updated.add(aimed_at)
            if played.succeeded and is_item(operation):
                self.ledger.update(played.needs[aimed_at], played)

    def _account_for_given(self, played: Played) -> None:
        """What a factory or `apifuzz_new_user` gave is used until a write may have changed it."""
        case, status = played.case, played.response.status
        given = (
            {leaf for _, leaf in leaves(case.values) if isinstance(leaf, Made)} if self._sender.factory_values else ()
        )
        if given and (status in (404, 410) or is_taken(played.response)):
            self._use_up(given)  # it may be good for only one use
        elif only_asks(case.operation) or status // 100 == 4:
            return
        elif given and not self._memory.created(played):
            self._use_up(given)
        if case.identity == "throwaway":
            self._sender.runner.credentials["throwaway"].discard()
            logins = [ref.case for _, ref in refs(case) if ref.case.identity == "anonymous"]
            self._live.forget(*(ref.case for login in logins for _, ref in refs(login)))

    def _use_up(self, given: Collection[Made] | None = None) -> None:
        """By default all, and the throwaway user too."""
        if given is None:
            self._sender.runner.credentials["throwaway"].discard()
        for leaf in list(self._sender.factory_values if given is None else given):
            self._sender.factory_values.pop(leaf, None)
            self._live.forget(*(one.case for one in self._live if leaf in dict(leaves(one.case.values)).values()))

    def _restored(self, made: Played) -> None:
        if self.ledger.was_deleted(made):
            self.ledger.add(made)
            self._live.changed.add(made)

    def _is_resource(self, made: Played) -> bool:
        """Some frameworks answer 201 to any POST. What an action or a conversion gives back has no key."""
        operation = made.case.operation
        has_key = made.response.header("Location") or any(
            KEYS.intersection(words(str(at[-1]))[-1:]) for at in made.shown if at
        )
        return bool(is_item(operation) or names_collection(operation) or has_key or self._memory.deletion(made.case))

    def _puts_anew(self, played: Played) -> bool:
        """A PUT that answers 200 has made something if its key was free: deleted earlier, or made up just now."""
        case, operation = played.case, played.case.operation
        if not (played.succeeded and operation.method == "PUT" and is_item(operation)):
            return False
        key = case.get(("path", operation.path_names[-1]))
        is_free = isinstance(key, Ref) and self.ledger.was_deleted(played.needs[key.case])
        return (is_free or is_far_fetched(operation, key)) and bool(self._memory.deletion(case))

    def _let_settle(self, made: Played, written: float) -> None:
        visible = written + self._sender.settle_seconds(made.case.operation)
        self._sender.pause(max(visible - time.time(), 0))

    def _account_for_deletion(self, played: Played) -> None:
        case, aimed_at = played.case, target(played.case)
        undone = [earlier for earlier in case.after if shape(earlier.operation) == shape(case.operation)]
        self._live.forget(case, *undone)
        if not case.operation.path_names:
            named = [ref.case for _, ref in refs(case)]
            if (made := whole_subject(case)) and deletes(case.operation) and case.identity == made.identity:
                self.ledger.strike(played.needs[made])
            self._live.forget(*(named or [made.case for made in self._live]))
        elif aimed_at and is_item(case.operation):
            if case.identity == aimed_at.identity:  # a stranger's delete may be accepted and match nothing
                self.ledger.strike(played.needs[aimed_at])
            # What only a list shows was made by the list's own prerequisite.
            self._live.forget(aimed_at, *(aimed_at.after if aimed_at.operation.safe else ()))
        elif aimed_at and (not undone or self._memory.routes.at((*shape(case.operation), "{}"), "GET")):
            self._altered.add(aimed_at)  # it has lost a part, or all its children

    def renew(self, case: Case) -> bool:
        """Have the case's altered prerequisites made anew. Returns whether there were any."""
        stale = [made for made in ancestry(case) if made in self._altered and made in self._live]
        self._altered.difference_update(stale)
        self._live.forget(*stale)
        return bool(stale)

    def mend(self, case: Case) -> bool:
        """After a refusal: have a prerequisite that is gone made anew, else the nearest ones. False if it has none."""
        if self.verify(case):
            return True
        # A parent that still reads well is kept, since much else may be built on it.
        nearest = [
            made for made in (target(case), *case.after) if made and made in self._live and not self._is_parent(made)
        ]
        self._live.forget(*nearest)
        return bool(nearest)

    def verify(self, case: Case) -> bool:
        """Read the prerequisites, and forget the first that is gone. Returns whether one was."""
        # A read's value may be stale, but what was made with it earlier is still there.
        own = prerequisites(case)
        existing = self._live.of(needed for needed in ancestry(case) if needed in own or not needed.operation.safe)
        unchecked = [made for made in existing if self._checked.get(made.case) != self._writes]
        self._checked |= dict.fromkeys((made.case for made in unchecked), self._writes)
        gone = next((made for made in unchecked if self.ledger.is_gone(made)), None)
        if gone and gone.case.operation.safe:
            self._live.drop(gone.case)
        elif gone:
            self._live.forget(gone.case)
        return gone is not None

    def _is_parent(self, made: Case) -> bool:
        return sum(self._memory.is_recipe(user.case) for user in self._live.users(made)) > 2

    def tidy(self) -> None:
        """Delete all but the unaltered resources of recipes, which later items share. Undo the writes without a key."""
        with lanes.uninterrupted():
            undone = self._sender.undo.restore()
        live, is_recipe = self._live, self._memory.is_built_on
        if undone or self._retired != self._memory.retired:
            self._retired = self._memory.retired
            live.changed.update(live)
        # Against the clock, what is slow to make stays in use after an action on it, until a request is refused.
        kept = {made for made in self._altered - self._updated if self._timed and self.usual_seconds(made) > _SLOW}
        live.forget(*self._altered - kept, *(one.case for one in self._changed() if one.case.operation in undone))
        self._altered.intersection_update(kept)
        self._updated.clear()
        # To delete what is still being made, we would have to wait for it.
        done = (one for one in self._changed() if not (self.is_pending(one) and one in self.ledger))
        live.forget(*(one.case for one in done if not is_recipe(one.case)))
        live.forget(*(one.case for one in self._changed() if one.case.operation.safe and not live.is_used(one)))
        live.changed -= [one for one in self._changed() if is_recipe(one.case) and not one.case.operation.safe]
        stocked = self._stock.kept(live.holds)
        spare = (one for one in live.changed if one in self._own and not (live.holds(one) or one in stocked))
        self.ledger.delete(one for one in spare if not self.is_pending(one))
        live.changed = WeakSet(one for one in live.changed if one in self.ledger or live.holds(one))

    def _changed(self) -> list[Played]:
        return list(filter(self._live.holds, self._live.changed))

    def remove_all(self, maker: Operation) -> bool:
        """Delete all that this operation has made. Returns whether nothing of that is left."""
        if self.isolated or maker in self.ledger.undeletable:
            return self.isolated
        self._live.forget(*(made.case for made in self._live if made.case.operation is maker))
        self.tidy()
        self.ledger.delete(one for one in self._own if one.case.operation is maker and self.is_pending(one))
        return maker not in self.ledger.undeletable

    def leave(self) -> None:
        """Delete what this lane has made."""
        self._live.clear()
        self._use_up()
        self._stock = Stock()
        self.tidy()

    def clear(self) -> None:
        """Delete everything."""
        self.leave()
        self._sender.jobs.finish_all()
        self.ledger.insist()
        self._sender.undo.forget()

    @contextmanager
    def anew(self) -> Iterator[None]:
        """Meanwhile nothing is reused, and what is made is deleted at the end."""
        shared, altered, earlier = self._live, self._altered, set(self.ledger)
        self._live, self._altered = Live(), set()
        self._use_up()
        try:
            yield
        finally:
            shared.changed.update(made := [one for one in self.ledger if one not in earlier])
            self._live, self._altered = shared, altered
        self.ledger.delete(one for one in made if not self.is_pending(one))

    def _send_about(self, made: Played, case: Case, origin: str) -> Played:
        """Send a case about a resource, whether or not that is still shared."""
        return self._perform(case, Live(made.chain()), origin, [])


def _kind(case: Case) -> tuple[Operation, int]:
    """Cases of one kind take about as long. A fuller body often makes the server do much more."""
    body = case.get(("body",))
    return case.operation, len(body) if isinstance(body, dict) else 0
