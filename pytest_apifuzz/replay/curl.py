"""A request as a curl command that is safe to paste into a POSIX shell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_apifuzz.options import shell_variable

if TYPE_CHECKING:
    from pytest_apifuzz.scenario.model import Exchange
    from pytest_apifuzz.wire.credentials import Credentials
    from pytest_apifuzz.wire.messages import Request


def curl_as(exchange: Exchange, credentials: Credentials) -> str:
    """As whoever sent it. Wrong credentials are spelled out, since the user has none to put in a variable."""
    made_up = credentials.grant.secrets if exchange.identity == "wrong" else {}
    headers = [
        (name, value) if place == "header" else ("Cookie", f"{name}={value}")
        for place, name, value in made_up.values()
        if place != "query"
    ]
    places = credentials.places() - made_up.keys()
    names = sorted({name.title() if place == "header" else "Cookie" for place, name in places if place != "query"})
    request = replace(exchange.request, headers=(*exchange.request.headers, *headers))
    prefix = "other-" if exchange.identity == "other" else ""
    return curl(request, names, prefix, credentials.certificates.curl_options(request))


def curl(request: Request, credential_names: Iterable[str] = (), prefix: str = "", options: Iterable[str] = ()) -> str:
    """Each header in `credential_names` takes its value from a shell variable, such as `$AUTHORIZATION`."""
    words = ["curl"]
    if request.method == "HEAD":
        words.append("--head")
    elif request.method != "GET" or request.body:
        words += ["-X", shlex.quote(request.method)]
    if re.search(r"[\[\]{}]", request.url):
        words.append("--globoff")
    if re.search(r"/\.\.?(/|$)", request.path):
        words.append("--path-as-is")
    if "#" in request.target:
        words += ["--request-target", _word("/" + request.url.split("/", 3)[-1])]
    words += [*map(shlex.quote, options), _word(request.url)]

    credentials = {name.lower(): name for name in credential_names}
    for name, value in request.headers:
        if name.lower() not in credentials:
            # To curl, `Name:` means "leave it out", and `Name;` an empty value.
            words += ["-H", _word(f"{name}: {value}" if value else f"{name};", "latin-1")]
    for name in credentials.values():
        variable = shell_variable(prefix + name)
        words += ["-H", f'"{name}: ${variable}"' if re.fullmatch(r"[\w-]+", name) else f'{_word(name)}": ${variable}"']

    if not request.body:
        return " ".join(words)
    if request.header("Content-Type") is None:
        words += ["-H", "Content-Type:"]
    if request.text.isprintable() and request.text.encode() == request.body:
        return " ".join([*words, "--data-raw", shlex.quote(request.text)])
    # An argument cannot hold a NUL, so other bodies go through a pipe.
    return " ".join([_printf(request.body), "|", *words, "--data-binary", "@-"])


def _word(text: str, encoding: str = "utf-8") -> str:
    if text.isascii() and text.isprintable():
        return shlex.quote(text)
    return f'"$({_printf(text.encode(encoding, errors="replace"))})"'


def _printf(data: bytes) -> str:
    escaped = re.sub(rb"[^ -~]|[\\%']|^-", lambda found: b"\\%03o" % found[0][0], data)
    return f"printf '{escaped.decode()}'"
