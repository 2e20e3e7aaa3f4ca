"""Where requests go, and by which channel. Each channel is imported only when it is used."""

from __future__ import annotations

import importlib
import inspect
import ipaddress
import re
import sys
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.spec.model import Api, base_path
from pytest_apifuzz.wire.channel import Channel
from pytest_apifuzz.wire.clients import adopt_client
from pytest_apifuzz.wire.crashes import CrashWatch, describe
from pytest_apifuzz.wire.tls import CertificateSwitch
from pytest_apifuzz.wire.transport import Transport, split_origin

_APP_ORIGIN = "http://testserver"


def base_url(
    settings: Settings,
    api: Api | None = None,
    recorded: str | None = None,
    *,
    given: str | None = None,
    option: str = "--apifuzz-url",
) -> str:
    """Only a host that the user gave, or one on loopback: documents and recordings name production."""
    if url := given or settings.url:
        return _checked(url)
    named = [url for url in (recorded, api.server if api else None) if url]
    if settings.spec and _is_url(settings.spec):
        return split_origin(_checked(settings.spec))[0] + base_path(api.server if api else recorded or "")
    if local := next(filter(_is_loopback, named), None):
        return _checked(local)
    hosts = [re.sub("//.*@", "//", url) for url in named if _is_url(url)]
    cause = f"the file names {hosts[0]!r}, which is not on this machine" if hosts else "no server is named"
    raise UsageError(
        f"where should requests go? Pass {option} with the base URL of a server that you may test: {cause}"
    )


def open_transport(
    target: object, settings: Settings, api: Api | None = None, recorded: str | None = None
) -> Transport:
    """For a base URL, a WSGI or ASGI app, or the suite's own client or server; None leaves it to the settings."""
    if target is None and settings.app:
        target = load_app(settings.app)
    if target is None or isinstance(target, str):
        return _live_transport(base_url(settings, api, recorded, given=target), settings)
    client = adopt_client(target)
    live = None if client else _live_server_url(target)
    base = _checked(live or settings.url or (client and client.base) or _APP_ORIGIN)
    adopts_path = bool(live or not settings.url) and not base_path(base)
    if adopts_path:
        base += base_path(api.server if api else recorded or "")
    if live:
        return _live_transport(base, settings, adopts_path=adopts_path)
    channel = client.channel if client else _app_channel(target)
    return Transport(base, channel, settings.timeout, client.session if client else None, adopts_path)


def load_app(reference: str) -> object:
    """`MODULE:NAME`, or `MODULE:NAME()` for a factory. The module may be in the working directory."""
    match = re.fullmatch(r"([\w.]+):([\w.]+)(\(\))?", reference.strip())
    if match is None:
        raise UsageError(f"write the app as MODULE:NAME, such as shop.main:app, not {reference!r}")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    with CrashWatch() as watch:
        app: Any = reduce(getattr, match[2].split("."), importlib.import_module(match[1]))
        return app() if match[3] else app
    assert watch.error is not None
    missing = isinstance(watch.error, ModuleNotFoundError | AttributeError)
    raise UsageError(f"cannot load the app {reference}: {watch.error if missing else describe(watch.error).traceback}")


def _live_server_url(target: object) -> str | None:
    """The address of a server that a fixture started, such as the `live_server` of pytest-django or pytest-flask."""
    if callable(target):
        return None
    url: Any = getattr(target, "url", target)
    text = str(url() if _accepts(url, 0) else url)
    return text if _is_url(text) else None


def _live_transport(base: str, settings: Settings, *, adopts_path: bool = False) -> Transport:
    new_channel = partial(_live_channel, settings)
    return Transport(base, new_channel(), settings.timeout, adopts_path=adopts_path, new_channel=new_channel)


def _live_channel(settings: Settings) -> Channel:
    if settings.tls_profile:
        from pytest_apifuzz.wire.impersonation import BrowserChannel

        return CertificateSwitch(settings, BrowserChannel)
    from pytest_apifuzz.wire.live import LiveChannel

    return CertificateSwitch(settings, LiveChannel)


def _app_channel(app: Any) -> Channel:
    if _accepts(app, 3) and (not _accepts(app, 2) or inspect.iscoroutinefunction(app) or _has_async_call(app)):
        from pytest_apifuzz.wire.asgi import HostedAsgiChannel

        return HostedAsgiChannel(app)
    if _accepts(app, 2):
        from pytest_apifuzz.wire.wsgi import WsgiChannel

        return WsgiChannel(app)
    raise UsageError(
        "the target must be a base URL, a live server with a `url`, a WSGI or ASGI app, "
        "or a test client of Starlette, httpx, Django or Flask; "
        f"got a {type(app).__name__}" + (" (write NAME() to call a factory)" if _accepts(app, 0) else "")
    )


def _has_async_call(app: Any) -> bool:
    return inspect.iscoroutinefunction(type(app).__call__)


def _accepts(app: Any, arguments: int) -> bool:
    with suppress(TypeError, ValueError):
        inspect.signature(app, follow_wrapped=False).bind(*[None] * arguments)
        return True
    return False


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _is_loopback(url: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        # Parsers disagree on where the host is in a URL with a backslash.
        return _is_url(url) and "\\" not in url and (host == "localhost" or ipaddress.ip_address(host).is_loopback)
    return False


def _checked(url: str) -> str:
    split_origin(url)
    if "@" in urlsplit(url).netloc:
        raise UsageError("a URL is shown and stored, so it may not hold a password; use the basic-auth setting")
    return url.rstrip("/")
