"""A request as a curl command that is safe to paste into a shell."""

from __future__ import annotations

import base64
import json
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_apifuzz.formats import shell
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
    prefix = f"{exchange.identity}-" if exchange.identity in ("other", "throwaway") else ""
    return curl(request, names, prefix, credentials.certificates.curl_options(request))


def curl(request: Request, credential_names: Iterable[str] = (), prefix: str = "", options: Iterable[str] = ()) -> str:
    """Each header in `credential_names` takes its value from a shell variable, such as `$AUTHORIZATION`."""
    words = []
    if request.method == "HEAD":
        words.append("--head")
    elif request.method != "GET" or request.body:
        words += ["-X", request.method]
    if re.search(r"[\[\]{}]", request.url):
        words.append("--globoff")
    if re.search(r"/\.\.?(/|$)", request.path):
        words.append("--path-as-is")
    if "#" in request.target:
        words += ["--request-target", "/" + request.url.split("/", 3)[-1]]
    words += [*options, request.url]

    credentials = {name.lower(): name for name in credential_names}
    variables = {name: shell_variable(prefix + name) for name in credentials.values()}
    # To curl, `Name:` means "leave it out", and `Name;` an empty value.
    own = [(name, value) for name, value in request.headers if name.lower() not in credentials]
    headers = [f"{name}: {value}" if value else f"{name};" for name, value in own]
    unlabelled = ["-H", "Content-Type:"] if request.body and request.header("Content-Type") is None else []
    return (_windows if shell.is_windows() else _posix)(words, headers, variables, unlabelled, request)


def _posix(start: list[str], headers: list[str], variables: dict[str, str], end: list[str], request: Request) -> str:
    words = ["curl", *map(_word, start)]
    for header in headers:
        words += ["-H", _word(header, "latin-1")]
    for name, variable in variables.items():
        words += ["-H", f'"{name}: ${variable}"' if re.fullmatch(r"[\w-]+", name) else f'{_word(name)}": ${variable}"']
    words += end
    if not request.body:
        return " ".join(words)
    if request.text.isprintable() and request.text.encode() == request.body and shell.can_show(request.text):
        return " ".join([*words, "--data-raw", shlex.quote(request.text)])
    # An argument cannot hold a NUL, so other bodies go through a pipe.
    return " ".join([_printf(request.body), "|", *words, "--data-binary", "@-"])


def _windows(start: list[str], headers: list[str], variables: dict[str, str], end: list[str], request: Request) -> str:
    """`curl` alone is another command in PowerShell."""
    words = [*start, *(word for header in headers for word in ("-H", header)), *end]
    secret = [word for name, variable in variables.items() for word in ("-H", f"{name}: %{variable}%")]
    body = ["--data-raw", request.text] if request.body else []
    if all(map(shell.fits_windows, [*words, *body])):
        return shell.windows_line(["curl.exe", *words, *secret, *body])
    # These shells have no way to write any byte, but whoever runs this has Python.
    words += ["--data-binary", "@-"] if request.body else []
    arguments, data = (base64.b64encode(each).decode() for each in (json.dumps(words).encode(), request.body))
    code = (
        "import base64, json, subprocess, sys; "
        f"subprocess.run(['curl', *json.loads(base64.b64decode('{arguments}')), *sys.argv[1:]], "
        f"input=base64.b64decode('{data}'))"
    )
    return shell.windows_line(["python", "-c", code, *secret])


def _word(text: str, encoding: str = "utf-8") -> str:
    if text.isascii() and text.isprintable():
        return shlex.quote(text)
    return f'"$({_printf(text.encode(encoding, errors="replace"))})"'


def _printf(data: bytes) -> str:
    escaped = re.sub(rb"[^ -~]|[\\%']|^-", lambda found: b"\\%03o" % found[0][0], data)
    return f"printf '{escaped.decode()}'"
