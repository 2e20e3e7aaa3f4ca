"""Finding secrets that nobody configured, by their names and looks.

It works on text, so one search serves JSON that is whole, cut off or inside a string, XML, HTML, YAML, forms, links,
messages and tracebacks. Only the places that hint at a secret are looked at, which keeps it cheap.
"""

from __future__ import annotations

import csv
import html
import json
import re
import string
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from pytest_apifuzz.lexicon.secret_names import (
    HINT,
    MASK,
    Secrecy,
    holds_secrets,
    is_secret,
    is_secret_header,
    is_secret_number,
    leads_to_secret,
    looks_random,
    secrecy,
)

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-"
_LONGEST_NAME, _LONGEST_HOLDER = 60, 50_000
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}|\\u[0-9A-Fa-f]{4}|\\[nrt]")
_ASSIGNMENT = re.compile(
    r"""(?:\]|%5D)?(?P<closed>\\*["'])?"""
    r"""(?:\s*,\s*\\*["'][Vv]alue\\*["']\s*:|[^<>]{0,80}?\s(?:value|content)=|\s*(?:=>|[:=]|%3D))\s*"""
    r"""(?:b?(?P<quote>\\*["'])|(?P<bracket>[\[{]))?"""
)
_STRING = {'"': re.compile(r'(?:[^"\\]|\\.)*+'), "'": re.compile(r"(?:[^'\\\n]|\\.)*+")}
_INNER_STRING = re.compile(r"""[^"']*?(?=\\+["'])""")
_BARE = re.compile(r"""(?:(?!%26)[^\s&"<>\\#;,])*(?<!['.)\]}])""")
_ELEMENT = re.compile(r"(?:\s[^<>]*)?>\s*(?:<!\[CDATA\[)?([^<]*?)(?:\]\]>)?\s*(?:<|\Z)")
_PART = re.compile(r'"\r\n(?:[^\r\n]+\r\n)*\r\n([^\r\n]*)')
_SEGMENT = re.compile(r"\\?/(?:[0-9]+\\?/)?([\w.~%=-]*[\w=])")
_LINK = re.compile(r"""[^\s?#"]*/([\w.~%=-]+)""")
_MENTION = re.compile(r"""\s+(?:is\s+)?\\*['"`]?([\w+/=.~-]*[\w=])""")
_JSON_TOKEN = re.compile(r"""(?:"((?:[^"\\]|\\.)*+)"|'([^'\n]*)')(\s*:)?|([\[{])|[\]}]""")
_LOOKS = {
    "eyJ": r"eyJ[\w-]{5,}\.[\w-]{5,}\.[\w-]*",
    "PRIVATE KEY": r"PRIVATE KEY-----(?:\s|\\[rn])*([A-Za-z0-9+/](?:[^-\"]|-(?!----))*)",
    "@": r"://[^\s/:@\"]*:([^\s/@\"]+)@",
    "$2": r"\$2[aby]\$[0-9]{2}\$[./A-Za-z0-9]{53}",
    "$argon2": r"\$argon2[\w$=,+/]{20,}",
    "k_": r"\b[sr]k_(?:live|test)_\w{8,}",
    "sk-": r"sk-(?<=\bsk-)(?=[\w-]*[0-9])[\w-]{20,}",
    "gh": r"gh[opsu]_\w{12,}",
    "glpat-": r"glpat-[\w-]{12,}",
    "xox": r"xox[a-z]-[\w-]{12,}",
    "whsec_": r"whsec_[\w+/=]{12,}",
    "AKIA": r"AKIA[A-Z0-9]{16}",
}
"""What is a secret under any name, by a text that every match has: looking for that first is much faster."""
_LOOK_PATTERNS = [(text, re.compile(pattern, re.ASCII)) for text, pattern in _LOOKS.items()]


class Found(NamedTuple):
    start: int
    end: int
    value: str
    """Without the escapes that it has in the text."""
    certain: bool = True
    """If not, it is a guess from a value that looks random."""


def secrets_in(text: str, holder: str = "", *, captured: bool = False) -> Iterator[Found]:
    """They may overlap. `holder` is what `route_holder` gives for the request that the text answers."""
    for sign, pattern in _LOOK_PATTERNS:
        for look in pattern.finditer(text) if sign in text else ():
            start, end = look.span(pattern.groups)
            if MASK not in look[0] and not _is_cursor(text, start):
                yield Found(start, end, _unescaped(text[start:end]))
    if holder and (start := len(text) - len(text.lstrip(' \r\n"'))) < len(text):
        if text[start] in "[{":
            yield from _in_holder(text, start, holder)
        elif looks_random(whole := text.strip(' \r\n"'), uuid=secrecy(holder) is Secrecy.CERTAIN):
            yield Found(start, start + len(whole), whole, certain=False)
    # As bytes, because `str.lower` can change a text's length.
    for hint in HINT.finditer(text.encode("latin-1", "replace").lower().decode("latin-1")):
        first = max(hint.start() - _LONGEST_NAME, 0)
        start = first + len(text[first : hint.start()].rstrip(_NAME_CHARACTERS))
        escape = _ESCAPE.match(text, start - 1, hint.start())
        name = text[escape.end() if escape else start : hint.end()][-_LONGEST_NAME:]
        if secrecy(name) or leads_to_secret(name):
            yield from _after_name(text, name, start, hint.end(), captured)


def route_holder(path: str) -> str:
    """The segment near the end of a path, such as `tokens`, that says that the answer is about secrets."""
    return next((segment for segment in path.split("/")[:-3:-1] if len(segment) < 40 and holds_secrets(segment)), "")


def secrets_in_header(name: str, value: str) -> Iterator[Found]:
    if name.lower() == "set-cookie":
        if (cookie := re.match("([^=;]*)=([^;]+)", value)) and MASK not in cookie[2]:
            yield Found(*cookie.span(2), cookie[2].strip('"'), certain=secrecy(cookie[1]) > Secrecy.POSSIBLE)
    elif is_secret_header(name):
        if value and MASK not in value:
            token = value.partition(" ")[2] if re.fullmatch(r"[A-Za-z]+ \S+", value) else value
            yield Found(0, len(value), token, certain=secrecy(name) is Secrecy.CERTAIN)
    elif len(value) > 8 and name.lower() not in ("content-type", "date"):
        yield from secrets_in(value)


def secrets_in_table(text: str) -> Iterator[Found]:
    """Of CSV, whose names stand in the first row."""
    position = 0
    with suppress(csv.Error):
        for row in csv.DictReader(text.splitlines()):
            for name, value in row.items():
                if name and value and is_secret(name, value) and (start := text.find(value, position)) >= 0:
                    position = start + len(value)
                    yield Found(start, position, value, secrecy(name) is Secrecy.CERTAIN)


def _is_cursor(text: str, start: int) -> bool:
    return bool(
        re.search(r"(?i)(?:cursor|(?:page|next|continuation)[_-]?token)\W{1,5}$", text[max(start - 30, 0) : start])
    )


def _after_name(text: str, name: str, start: int, end: int, captured: bool) -> Iterator[Found]:
    before, certain = text[max(start - 1, 0) : start], secrecy(name) is Secrecy.CERTAIN
    if before in ("<", ":") and (element := _ELEMENT.match(text, end)):
        if is_secret(name, value := html.unescape(element[1]), captured=captured):
            yield Found(*element.span(1), value, certain)
    elif before == '"' and (part := _PART.match(text, end)):
        if is_secret(name, part[1], captured=captured):
            yield Found(*part.span(1), part[1], certain)
    elif assignment := _ASSIGNMENT.match(text, end):
        yield from _assigned(text, name, assignment, before, captured)
    elif before == "/" and (segment := _SEGMENT.match(text, end)):
        # A UUID after /tokens is the token's id. After /reset it is all that one needs to know.
        if leads_to_secret(name) and looks_random(segment[1], uuid=bool(re.search("(?i)reset|magic", name))):
            yield Found(*segment.span(1), unquote(segment[1]), certain=False)
    elif (mention := _MENTION.match(text, end)) and looks_random(mention[1]):
        announced = certain or text[max(start - 4, 0) : end].lower().endswith(("bearer", "api key"))
        if announced:
            yield Found(*mention.span(1), mention[1], certain=False)


def _assigned(text: str, name: str, assignment: re.Match[str], before: str, captured: bool) -> Iterator[Found]:
    start, quote, certain = assignment.end(), assignment["quote"], secrecy(name) is Secrecy.CERTAIN
    if assignment["bracket"]:
        if holds_secrets(name) and not text.startswith(MASK, start - 1):
            yield from _in_holder(text, start - 1, name)
        return
    written = (_STRING.get(quote, _INNER_STRING) if quote else _BARE).match(text, start)
    if not written or not written[0]:
        return
    is_pair = not quote and assignment[0].endswith(("=", "%3D"))
    value = unquote(written[0]) if is_pair else _unescaped(written[0])
    if quote and not assignment["closed"] and value[0] in ",]}":
        return  # The name ended a sentence, and the quote ends that string.
    if not quote and assignment["closed"]:
        secret = is_secret_number(name, value)
    elif quote or (is_pair and before in ("", "?", "&", "#", ";", "\\", "%", "[", '"')):
        secret = is_secret(name, value, captured=captured)
    else:  # In a sentence or a line of code, as in "token: expired" and `token = make(user)`.
        secret = bool(re.fullmatch(r"(?=.*[0-9])[^(\[]{8,}", value)) and is_secret(name, value)
    if secret:
        yield Found(*written.span(), value, certain)
    elif quote and (link := _LINK.fullmatch(written[0])) and looks_random(link[1]) and _names_secret_link(name):
        yield Found(start + link.start(1), written.end(), unquote(link[1]), certain=False)


def _names_secret_link(name: str) -> bool:
    return not secrecy(name) and "hooks" not in name.lower()


def _in_holder(text: str, start: int, holder: str) -> Iterator[Found]:
    """The strings of the object or list that opens at `start`. An item of a list goes by the list's name."""
    names, name = list[str](), ""
    for token in _JSON_TOKEN.finditer(text, start, start + _LONGEST_HOLDER):
        group = 1 if token[1] is not None else 2
        if token[4]:
            names.append(name)
        elif token[group] is None:
            name = names.pop()
            if not names:
                return
        elif token[3]:
            name = token[group][-_LONGEST_NAME:]
        elif is_secret(name, value := _unescaped(token[group]), holder):
            yield Found(*token.span(group), value, secrecy(name, holder) is Secrecy.CERTAIN)


def _unescaped(written: str) -> str:
    with suppress(ValueError):
        return str(json.loads(f'"{written}"', strict=False)) if "\\" in written else written
    return written
