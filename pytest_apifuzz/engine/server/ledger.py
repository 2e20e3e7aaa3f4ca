"""What the run has created and not yet deleted."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakSet

from pytest_apifuzz.engine.server.removal import Remover, Undeleted
from pytest_apifuzz.knowledge.routes import is_item, shape
from pytest_apifuzz.model.refs import Played, refs
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire import lanes

_MOST_STUBBORN = 500
_SLOW_SECONDS = 0.3


@dataclass
class _Alike:
    """Resources of one kind with one fate. The first stands for all."""

    sample: Played
    why: str
    count: int = 0
    since: float = field(default_factory=time.time)


class Ledger:
    def __init__(self, remover: Remover, let_settle: Callable[[Played, float], object], *, timed: bool) -> None:
        """`let_settle` waits until a write about this resource, made at this time, has become visible."""
        self._remover, self._let_settle = remover, let_settle
        self._slow_seconds = _SLOW_SECONDS if timed else math.inf
        self._slow: set[Operation] = set()
        """Against the clock, what these creates make is left to go with its parent."""
        self._created: dict[Played, Played | None] = {}
        """Each with its last update, which may have changed its key."""
        self._children: WeakKeyDictionary[Played, WeakSet[Played]] = WeakKeyDictionary()
        self._stubborn: dict[Played, Played | None] = {}
        self._orphans: dict[Played, Played | None] = {}
        """Their parents were deleted first."""
        self._dependants: dict[tuple[Operation, Played], _Alike] = {}
        self._outlives_parent: dict[Operation, bool] = {}
        """For each create, as far as a read has shown it."""
        self._unseen: list[tuple[Played, str]] = []
        """Orphans that could not be deleted, and that no read can tell from others."""
        self._found_at_age: dict[Operation, float] = {}
        """The least age, in seconds, at which a delete has found what this create made."""
        self._unverified: dict[Operation, _Alike] = {}
        """What has been deleted, by its create."""
        self._survives_delete: dict[Operation, bool] = {}
        self._deleted: WeakSet[Played] = WeakSet()
        self._left: WeakSet[Played] = WeakSet()
        self.leftovers: list[str] = []
        """One line for each resource."""
        self.undeletable: set[Operation] = set()
        """The creates of which something could not be deleted."""

    def __iter__(self) -> Iterator[Played]:
        return iter(self._created)

    def __contains__(self, played: Played) -> bool:
        return played in self._created

    def add(self, made: Played) -> None:
        self._created[made] = None
        for parent in _parents(made):
            self._children.setdefault(parent, WeakSet()).add(made)
        if isinstance(made.sent.get(("body",)), list) and isinstance(made.response.json, list):
            for _ in made.response.json[1:]:
                self._leave(made, "the request made several, and only the first can be deleted")

    def update(self, made: Played, update: Played) -> None:
        if made in self._created:
            self._created[made] = update

    def was_deleted(self, made: Played) -> bool:
        return made in self._deleted

    def strike(self, made: Played) -> None:
        """It has been deleted. Whether all beneath it has gone too is still to be seen."""
        if made in self._created:
            self._note_deleted(made)
        self._deleted.add(made)
        self._created.pop(made, None)
        self._orphan_children(made)

    def _orphan_children(self, made: Played) -> None:
        for child in self._among(self._children.get(made, ())):
            self._orphans[child] = self._created.pop(child)

    def delete(self, wanted: Iterable[Played]) -> None:
        """Newest first, so children go before their parents."""
        newest_first = self._among(wanted)[::-1]
        with lanes.uninterrupted():
            self._delete_orphans()
        for made in newest_first:
            if made not in self._created:  # another lane has deleted its parent
                continue
            if (operation := made.case.operation) in self._slow and any(one in self._created for one in _parents(made)):
                continue
            age = time.time() - made.exchange.started
            why, update = self._remover.delete(made, self._created[made]), self._created.pop(made, None)
            if not why and time.time() - made.exchange.started - age > self._slow_seconds:
                self._slow.add(operation)
            if not why and self._slow:
                self._orphan_children(made)
            if not why:
                self._note_deleted(made)
                self._found_at_age[operation] = min(age, self._found_at_age.get(operation, math.inf))
            # Only a younger one than any that was ever found may be hidden by the server's lag.
            if not why or (why is Undeleted.NOT_FOUND and age >= self._found_at_age.get(operation, math.inf)):
                self._deleted.add(made)
                continue
            if why is not Undeleted.NOT_FOUND:
                self.undeletable.add(operation)
            parent = next((parent for parent in _parents(made) if parent in self._created), None)
            if parent and why is not Undeleted.NOT_FOUND:
                self._dependants.setdefault((operation, parent), _Alike(made, why)).count += 1
            elif why is Undeleted.NO_WAY:
                self._leave(made, why)
            else:
                self._stubborn[made] = update
            if len(self._stubborn) >= _MOST_STUBBORN and not lanes.are_running():
                self._try_again()

    def insist(self) -> None:
        """What was in use or too new, and so could not be deleted earlier, gets a second try."""
        self.delete(self)
        self._try_again()
        for operation, deleted in list(self._unverified.items()):
            if operation not in self._survives_delete:
                self._survives_delete[operation] = self._is_still_shown(deleted.sample, deleted.since)
            del self._unverified[operation]
            for _ in range(deleted.count if self._survives_delete[operation] else 0):
                self._leave(deleted.sample, deleted.why)
        while self._unseen:
            made, why = self._unseen.pop()
            if self._outlives_parent.get(made.case.operation):
                self._leave(made, why)
        for (operation, parent), dependants in list(self._dependants.items()):
            # A parent that could not be deleted may itself have gone with its own.
            stays = parent in self._left or self._outlives(dependants.sample)
            del self._dependants[operation, parent]
            for _ in range(dependants.count if stays else 0):
                self._leave(dependants.sample, dependants.why)

    def abandon(self) -> None:
        """List what is left when nothing more can be sent."""
        for made in (*self._created, *self._stubborn):
            self._leave(made, "the run could not go on")
        for (_, parent), dependants in self._dependants.items():
            for _ in range(dependants.count if parent in self._left else 0):
                self._leave(dependants.sample, dependants.why)
        self._created, self._stubborn, self._dependants = {}, {}, {}

    def is_gone(self, made: Played) -> bool:
        return self._remover.is_gone(made)

    def _among(self, steps: Iterable[Played]) -> list[Played]:
        """Those that are still to be deleted, oldest first."""
        return sorted((made for made in steps if made in self._created), key=lambda made: made.number)

    def _note_deleted(self, made: Played) -> None:
        """A delete may only move it to the trash, so one of each kind is looked for at the end."""
        why = "its delete was accepted, but such a resource can still be read"
        deleted = self._unverified.setdefault(made.case.operation, _Alike(made, why))
        deleted.count += 1

    def _is_still_shown(self, made: Played, deleted_at: float) -> bool:
        """A list may show a copy under the same name, so only its own read counts."""
        if not self._remover.is_shown(made, in_lists=False):
            return False
        self._let_settle(made, deleted_at)
        return bool(self._remover.is_shown(made, in_lists=False))

    def _try_again(self) -> None:
        for made in list(self._stubborn):
            operation = made.case.operation
            if operation not in self.undeletable and self._found_at_age.get(operation) != 0:
                self._let_settle(made, made.exchange.started + made.response.seconds)
            why = self._remover.delete(made, self._stubborn[made])
            if why is Undeleted.NOT_FOUND and not any(map(self.was_deleted, _parents(made))):
                if self._found_at_age.get(operation) != 0 and self._remover.is_shown(made):
                    self._leave(made, "its delete did not find it, though a read does; raise `settle`")
                else:
                    self._found_at_age[operation] = 0  # waiting did not help, so this server's 404 means what it says
            elif why is Undeleted.NOT_FOUND:
                self._orphans[made] = self._stubborn[made]
            elif why:
                self._leave(made, why)
            del self._stubborn[made]
        self._delete_orphans()

    def _delete_orphans(self) -> None:
        for made in list(reversed(self._orphans)):
            operation = made.case.operation
            shown = self._outlives_parent.get(operation, True) and self._remover.is_shown(made)
            if shown is not None:
                self._outlives_parent.setdefault(operation, shown)
            why = self._remover.delete_anywhere(made, self._orphans[made]) if shown is not False else None
            if why and shown:
                self._leave(made, why)
            elif why:
                self._unseen.append((made, why))
            del self._orphans[made]

    def _outlives(self, made: Played) -> bool:
        if any(parent in self._left for parent in _parents(made)) or self._outlives_parent.get(made.case.operation):
            return True
        return bool(self._remover.is_shown(made))

    def _leave(self, made: Played, why: str) -> None:
        request = made.exchange.request
        self._left.add(made)
        self.leftovers.append(f"{request.method} {request.path}: {why}")


def _parents(child: Played) -> list[Played]:
    """All that its path runs through, the nearest first. What an action makes, such as a copy, has none."""
    operation = child.case.operation
    if not (is_item(operation) or shape(operation)[-1].endswith("s") or operation.method == "PUT"):
        return []
    named = [child.needs[ref.case] for pointer, ref in refs(child.case) if pointer[0] == "path"]
    return [found for parent in reversed(named) for found in (parent, *_parents(parent))]
