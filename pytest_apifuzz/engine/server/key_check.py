"""Whether the number in a create's answer is really the key of what it made, and not that of a job, say."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import urlsplit
from weakref import WeakSet

from pytest_apifuzz.engine.server.older import Look
from pytest_apifuzz.knowledge.routes import Routes, Shape, shape
from pytest_apifuzz.model.case import leaves
from pytest_apifuzz.model.refs import Played, Ref, Selector, unique_places


class KeyCheck:
    def __init__(self, routes: Routes, look: Look) -> None:
        self._routes, self._look = routes, look
        self._misleading: dict[object, bool] = {}
        self._written: WeakSet[Played] = WeakSet()
        """These may no longer show what their create sent."""

    def note_write(self, resources: Iterable[Played]) -> None:
        self._written.update(resources)

    def names_another(self, template: Shape, path: str, made: Played, key: Selector) -> bool:
        """Asked once for each way of naming a kind of record: a read must show the unique values that were sent."""
        source = made.case.operation
        if (
            source.safe
            and shape(source) == template
            and isinstance(ref := made.case.get(("path", source.path_names[-1])), Ref)
        ):
            return self.names_another(template, path, made.needs[ref.case], ref.selector)  # a read only repeats the key
        kind = (template, source, key)
        given = {at[-1]: made.sent.get(at) for at in unique_places(made.case) if at[0] == "body"}
        if given and kind not in self._misleading and made not in self._written:
            for read in self._routes.at(template, "GET"):
                if (answer := self._look(read, path)) and answer.ok:
                    shown = {str(leaf) for at, leaf in leaves(answer.json) if at and at[-1] in given}
                    echoed = {str(leaf) for at, leaf in made.shown.items() if at and at[-1] in given}
                    is_shown = any(str(name).lower() in answer.text.lower() for name in given.values())
                    self._misleading[kind] = bool(shown) and not is_shown and shown.isdisjoint(echoed)
        # Where no read can tell, a 202 that puts the same number in another collection is about that.
        address = urlsplit(made.response.header("Location") or path).path.rstrip("/")
        is_elsewhere = address.rpartition("/")[2] == path.rpartition("/")[2] and not address.endswith(path)
        return self._misleading.get(kind, made.response.status == 202 and is_elsewhere)
