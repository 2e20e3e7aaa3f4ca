"""The hosts that requests name. A server may contact them, so they belong to nobody, and fail at once.

No name under `.invalid` exists (RFC 6761). Mailboxes stay under `example.com`, which refuses all mail (RFC 7505),
because validators of e-mail addresses turn `.invalid` down.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from ipaddress import IPv4Address
from typing import Any
from urllib.parse import unquote

from pytest_apifuzz.model.case import map_leaves
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.wire.messages import Request

NOWHERE, DOCUMENTATION = "example.invalid", "example.com"
_DOMAINS = "com|org|net|edu|gov|io|co|dev|cloud|info|biz|ai|eu|uk|de|fr|nl|ru|cn|jp|br|au|ca|ch|local|internal|lan"
_AUTHORITY = re.compile(r"((?<=://)|(?<=\A//))[^\s/?#\"'<>,;()\\]+")
_MAILBOX = re.compile(r"(?<=\w@)[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}\b(?P<remote>:[\w/~])?")
_LABELS = r"([a-z0-9-]+\.)+"
_BARE_NAME = re.compile(rf"\A({_LABELS}({_DOMAINS})(?=(:\d+)?(/|\Z))|(localhost|{_LABELS}[a-z]+)(?=:\d+\Z))")
_IPV4 = r"(?<![\w.])\d{1,3}(\.\d{1,3}){3}(?![\w.])"
_SILENT = re.compile(rf"{_IPV4}|\b2001:db8:|(?<![@\w.-])([\w-]+\.){{0,5}}example\.(com|org|net)\b", re.IGNORECASE)
_READ = 100_000


def disarmed(text: str) -> str:
    """The text with one of our hosts in place of each host or mailbox that it names."""
    text = _AUTHORITY.sub(NOWHERE, text)
    text = _MAILBOX.sub(lambda found: NOWHERE + found["remote"] if found["remote"] else DOCUMENTATION, text)
    with suppress(ValueError):
        address, colon, port = text.partition(":")
        if IPv4Address(address).is_global:
            return f"192.0.2.1{colon}{port}"
    return _BARE_NAME.sub(NOWHERE, text)


def stand_ins(text: str) -> Iterator[str]:
    """Versions of a made-up text for a schema to choose from, the most harmless first and the text itself last."""
    harmless = f"{text.partition('.')[0]}.{NOWHERE}" if re.fullmatch(f"{_LABELS}[a-z]{{2,}}", text) else disarmed(text)
    if NOWHERE in harmless:
        harmless = text if NOWHERE in text else harmless
        # Patterns often limit the length of the last label, or list the ones that they allow.
        yield from (harmless.replace(NOWHERE, domain) for domain in (NOWHERE, "example.test", DOCUMENTATION))
    elif harmless != text:
        yield harmless
    yield text


def keeps_hosts(text: str, version: str) -> bool:
    """Whether a version of a text names no other host than the text. Cut short, `example.invalid` is in India."""
    if not (re.search(r"example\.|\.invalid|://", text, re.I) or _SILENT.search(text) or disarmed(version) != version):
        return True
    old, new = ({*re.findall(r"\b[\w-]{1,63}(?:\.[\w-]+)+", one), *_url_hosts(one)} for one in (text, version))
    return new <= old


def _url_hosts(text: str) -> Iterator[str]:
    return (re.sub(r".*@|:\d*$", "", found[0]).lower() for found in _AUTHORITY.finditer(text))


def with_public_domain(value: Any) -> Any:
    """For a server that knows the list of top-level domains, and so takes `.invalid` for a mistake."""

    def moved(_: object, leaf: Any) -> Any:
        if isinstance(leaf, Unique):
            return replace(leaf, prefix=moved(_, leaf.prefix), suffix=moved(_, leaf.suffix))
        return leaf.replace(NOWHERE, DOCUMENTATION) if isinstance(leaf, str) else leaf

    return map_leaves(value, moved)


def names_a_host(request: Request) -> bool:
    return ".invalid" in _text(request).lower() or names_a_slow_host(request)


def names_a_slow_host(request: Request) -> bool:
    """Whether it holds an address at which a server may wait in vain: an IP address, or a host that may exist."""
    text = _text(request)
    return bool(_SILENT.search(text)) or any(not host.endswith(".invalid") for host in _url_hosts(text))


def _text(request: Request) -> str:
    text = "\n".join([request.target, *(value for _, value in request.headers), request.text[:_READ]])
    return re.sub(r"""xmlns[\w:]*=["'][^"']*""", "", unquote(text.replace("&", " ")))
