"""The settings that the page can change: the transport panel, and what is no drift."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pytest_apifuzz.errors import BadSettings, UsageError
from pytest_apifuzz.settings import Settings, load_settings, nearest
from pytest_apifuzz.wire.redaction import MASK

_FILES = ("client_cert", "client_key", "ca_bundle")
_LISTS = ("ignore_drift", "volatile_headers")
_NAMES = ("tls_profile", "http1", "proxy", "insecure", *_FILES, *_LISTS)


class BadOption(UsageError):
    def __init__(self, place: str, message: str) -> None:
        super().__init__(message)
        self.place = place


def profiles() -> tuple[str, ...]:
    """Of the TLS ClientHello; none without the extra."""
    with suppress(ImportError):
        from curl_cffi.requests import BrowserTypeLiteral

        return get_args(BrowserTypeLiteral)
    return ()


def shown(settings: Settings) -> dict[str, Any]:
    values = {name: getattr(settings, name) or "" for name in _NAMES}
    values |= {name: ", ".join(values[name]) for name in _LISTS}
    return values | {"proxy": re.sub("//.*@", f"//{MASK}@", values["proxy"])}


def changed(settings: Settings, given: Mapping[str, str | bool]) -> Settings:
    before, update = shown(settings), {}
    for name, value in given.items():
        try:
            if name not in _NAMES:
                raise UsageError(f"the page cannot change {name!r}")
            if value != str(before[name]):
                update[name] = _checked(name, value.strip() if isinstance(value, str) else value)
        except UsageError as error:
            raise BadOption(name, "\n".join(error.causes) if isinstance(error, BadSettings) else str(error)) from None
    return settings.model_copy(update=update)


def _checked(name: str, written: str | bool) -> Any:
    entries = [entry.strip() for entry in str(written).split(",") if entry.strip()]
    value = getattr(load_settings({name: entries if name in _LISTS else written or None}), name)
    if name == "proxy" and MASK in (value or ""):
        raise UsageError("write the proxy's user and password again, in place of the marker")
    if name == "tls_profile" and value and value.lower() not in profiles():
        raise UsageError(nearest(value, profiles()) if profiles() else "this needs the `impersonate` extra")
    if name in _FILES and value and (name, written) != ("client_cert", "auto"):
        value = Path(os.path.expanduser(value))
        if not os.path.exists(value):
            raise UsageError(f"{value} does not exist")
    return value
