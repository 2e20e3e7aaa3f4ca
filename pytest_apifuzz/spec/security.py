"""A document's security schemes, and which of them an operation asks for."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.spec.documents import Documents, Node
from pytest_apifuzz.spec.model import TokenFlow

KeyPlace = tuple[str, str]
"""The location and the lower-case name of the parameter that carries an API key."""
_GRANT_TYPES = {"password": "password", "clientCredentials": "client_credentials", "application": "client_credentials"}


class Security:
    def __init__(self, documents: Documents) -> None:
        self._root = root = documents.root
        self._keys: dict[str, KeyPlace] = {}
        self._certificates: set[str] = set()
        self._asked_for: set[str] = set()
        self.token_flows: list[TokenFlow] = []
        schemes = root.child("components").child("securitySchemes").entries()
        for name, scheme in schemes + root.child("securityDefinitions").entries():
            with suppress(DocumentDefect):
                scheme = documents.follow(scheme)
            kind, how = (str(scheme.child(key).data).lower() for key in ("type", "scheme"))
            if kind == "apikey":
                self._keys[name] = str(scheme.child("in").data), str(scheme.child("name").data).lower()
            elif kind == "mutualtls" or (kind, how) == ("http", "mutual"):
                self._certificates.add(name)
            elif kind == "oauth2":
                for flow, node in [*scheme.child("flows").entries(), (str(scheme.child("flow").data), scheme)]:
                    if flow in _GRANT_TYPES and isinstance(url := node.child("tokenUrl").data, str) and url:
                        self.token_flows.append(TokenFlow(name, _GRANT_TYPES[flow], url))

    @property
    def key_places(self) -> frozenset[KeyPlace]:
        return frozenset(self._keys.values())

    def requirements(self, operation: Node) -> list[set[str]]:
        """The ways to be let in, each as the names of its schemes. An empty one is the anonymous way."""
        ways = [_names(way) for way in self._listed(operation)]
        self._asked_for.update(*ways)
        return ways

    def scopes(self, operation: Node) -> dict[str, tuple[str, ...]]:
        """By scheme, from the first way that has it."""
        entries = (entry for way in reversed(self._listed(operation)) for entry in way.entries())
        return {name: tuple(str(scope.data) for scope in scopes.elements()) for name, scopes in entries}

    def _listed(self, operation: Node) -> list[Node]:
        return (operation if has_own_security(operation) else self._root).child("security").elements()

    def by_certificate(self, ways: Iterable[set[str]]) -> list[bool]:
        return [bool(way) and way <= self._certificates for way in ways]

    def keys_of(self, operation: Node) -> set[KeyPlace]:
        """Where this operation takes an API key. To be asked once every operation's requirements have been read."""
        names = set[str]().union(*self.requirements(operation))
        if not has_own_security(operation):
            # Some documents define a key's header and forget to require it. In a query, the name may be chance.
            names |= {name for name in self._keys.keys() - self._asked_for if self._keys[name][0] == "header"}
        return {self._keys[name] for name in names & self._keys.keys()}


def has_own_security(operation: Node) -> bool:
    return isinstance(operation.child("security").data, list)


def _names(requirement: Node) -> set[str]:
    if isinstance(requirement.data, dict):
        return {name for name, _ in requirement.entries()}
    return {str(requirement.data)} if requirement.data else set()  # some documents give the bare name
