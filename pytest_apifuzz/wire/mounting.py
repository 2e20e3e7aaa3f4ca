"""Finds out who deals with the base path: an in-process app's own routes, or the server that it would run behind.

A document's `/api/v1` may be part of each route. Or a server may hand it over apart from the rest of the path, as
`SCRIPT_NAME` or `root_path`. Or a proxy may cut it off. No app says which it expects, so its answers have to.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from pytest_apifuzz.spec.model import base_path
from pytest_apifuzz.wire.channel import Channel, Outgoing
from pytest_apifuzz.wire.messages import Response

_READS = ("GET", "HEAD", "OPTIONS")


class _Mount(NamedTuple):
    root: str = ""
    """What the app is told that it is mounted at."""
    cut_off: str = ""

    def applied_to(self, outgoing: Outgoing) -> Outgoing:
        target = outgoing.target.removeprefix(self.cut_off)
        return replace(outgoing, root=self.root, target=target if target.startswith("/") else f"/{target}")


class Mounting:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._learned: dict[tuple[_Mount, ...], _Mount] = {}

    def exchange(self, outgoing: Outgoing, path: str) -> Response:
        """Until a request below the base `path` has found its route, one that finds none is tried in other ways."""
        if not (mounts := self._possible(outgoing, path)):
            return self._channel.exchange(outgoing)
        if mounts in self._learned:
            return self._send(self._learned[mounts], outgoing)
        first = self._send(mounts[0], outgoing)
        if _is_routed(outgoing, first):
            if first.ok:  # A refusal may have come from middleware, before any routing.
                self._learned[mounts] = mounts[0]
            return first
        # A 404 may be about the resource, not the route. Frameworks tell the two apart in their answer to OPTIONS.
        with_route = [mount for mount in mounts if self._has_route(mount, outgoing)] if first.status == 404 else []
        if 0 < len(with_route) < len(mounts):
            self._learned[mounts] = with_route[0]
            return first if with_route[0] == mounts[0] else self._send(with_route[0], outgoing)
        if with_route and outgoing.method not in _READS:
            return first  # A write must not go on to a route of the same name in another API.
        for mount in mounts[1:]:
            if _is_routed(outgoing, response := self._send(mount, outgoing)):
                if response.ok:
                    self._learned[mounts] = mount
                return response
            first = response if response.ok and not first.ok else first
        return first

    def applied_to(self, copies: Sequence[Outgoing], path: str) -> Sequence[Outgoing]:
        """For requests that get only one try."""
        if not (mounts := self._possible(copies[0], path)):
            return copies
        with_route = (mount for mount in mounts if self._has_route(mount, copies[0]))
        return list(map((self._learned.get(mounts) or next(with_route, mounts[0])).applied_to, copies))

    def _possible(self, outgoing: Outgoing, path: str) -> tuple[_Mount, ...]:
        own, base = (root if _is_below(outgoing.target, root) else "" for root in (self._channel.root, path))
        return _mounts(own, base) if own or base else ()

    def _has_route(self, mount: _Mount, outgoing: Outgoing) -> bool:
        headers = {name: header for name, header in outgoing.headers.items() if not name.startswith("content-")}
        return self._send(mount, replace(outgoing, method="OPTIONS", headers=headers, body=b"")).status != 404

    def _send(self, mount: _Mount, outgoing: Outgoing) -> Response:
        return self._channel.exchange(mount.applied_to(outgoing))


def configured_root(app: object) -> str:
    """Flask's APPLICATION_ROOT, or FastAPI's root path or first server."""
    match getattr(app, "config", None), getattr(app, "root_path", None), getattr(app, "servers", None):
        case ({"APPLICATION_ROOT": root}, _, _):  # Flask's `root_path` is a folder.
            return base_path(root or "")
        case (_, str(root), _) if root:
            return base_path(root)
        case (_, _, [{"url": str(url)}, *_]):
            return base_path(url)
    return ""


def mounted_at(clients_root: str, root: str) -> str:
    """The suite's client may name a root that no URL shows. The one found in the URL then lies below it."""
    if clients_root.endswith(root):
        return clients_root
    return root if _is_below(root, clients_root) else clients_root + root


def _is_below(target: str, path: str) -> bool:
    return target.startswith(path) and target[len(path) :][:1] in ("", "/", "?")


@lru_cache(maxsize=64)
def _mounts(own: str, base: str) -> tuple[_Mount, ...]:
    """The likeliest first: what the app is configured for, then routes that hold the whole path."""
    segments = base.split("/")
    prefixes = ["/".join(segments[:end]) for end in range(len(segments), 1, -1)]
    told = [_Mount(root) for root in (own, "", *prefixes)]
    return tuple(dict.fromkeys([*told, *(_Mount(cut_off=path) for path in (*prefixes, own))]))


def _is_routed(outgoing: Outgoing, response: Response) -> bool:
    """An app with a front end answers an unknown path with its start page, or with 405 if it is no read."""
    is_page = outgoing.method in _READS and response.ok and response.media_type == "text/html"
    return response.status not in (404, 405) and not is_page
