"""Keeps secrets out of everything that is shown or stored: the configured ones, and those that a server issues."""

from __future__ import annotations

import base64
import html
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from pytest_apifuzz.lexicon.leaks import PASSWORD_HASH
from pytest_apifuzz.lexicon.secret_names import MASK, is_complaint, is_credential, looks_random
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.wire.documented_secrets import DocumentedSecrets
from pytest_apifuzz.wire.issued import IssuedSecrets, is_distinctive
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.secret_search import Found, route_holder, secrets_in, secrets_in_header, secrets_in_table

__all__ = ["LABELLED", "MARKER", "MASK", "Label", "Redactor", "is_credential", "masked"]

Label = Callable[[str], str | None]
"""Gives an issued secret the label that follows its marker, so that a replay can tell where the secret came from."""
LABELLED = re.compile(rf"{re.escape(MASK)}\[[0-9a-f]{{1,8}}\]")
MARKER = re.compile(rf"{LABELLED.pattern}|{re.escape(MASK)}")

_ORDINARY = re.compile(r"[A-Za-z]{1,8}|.{1,5}")
_OBSERVED_BYTES = 200_000
_ID = re.compile(r'"(?:_?id|Id|ID|uuid)"\s*:\s*"([^"]{12,})"')


def _no_label(secret: str) -> None:
    return None


class Redactor:
    def __init__(self) -> None:
        self._lasting: set[str] = set()
        self._passing: deque[str] = deque(maxlen=200)
        self._words: set[str] = set()
        self._short: set[str] = set()
        self._issued = IssuedSecrets()
        self._documented: DocumentedSecrets | None = None

    def follow(self, api: Api) -> None:
        """From now on, also take for a secret what this document calls one."""
        self._documented = DocumentedSecrets(api)

    def learn(self, secret: str, *, passing: bool = False) -> None:
        """Of `passing` secrets, such as a signature for each request, only the latest are remembered."""
        if secret in self._lasting or secret in self._passing:
            return
        for part in _parts(secret):
            if not _ORDINARY.fullmatch(part):
                (self._passing.extend if passing else self._lasting.update)(_spellings(part))
            elif len(part) > 3 and not passing:
                # A password like "admin" is also a route or a field, so requests must keep the word.
                self._words.add(part)

    def hide(self, secret: str) -> None:
        """For a value from inside the app. Even a short one is masked, wherever it stands as a word of its own."""
        for text in secret, secret.lower(), secret.upper():
            if _ORDINARY.fullmatch(text) or text.isdecimal() or text.isalpha():
                self._short |= {text} if len(text) > 2 else set()
            else:
                self._lasting.update(_spellings(text))

    def observe(self, request: Request, response: Response) -> None:
        """Learn what the server issues in this answer. What the request held before is ours, and no secret."""
        sent = [request.target, *(value for _, value in request.headers), _decoded(request.body[:_OBSERVED_BYTES])]
        named = (found for name, value in request.headers for found in secrets_in_header(name, value))
        for found in *secrets_in(sent[0]), *named, *secrets_in(sent[-1]):
            self._issued.note_sent(found.value)
        known = [*self._documented.in_answer(request, response)] if self._documented else []
        self._learn_issued(response, _OBSERVED_BYTES, route_holder(request.path), "\n".join(sent), known)

    def _learn_issued(
        self, response: Response, limit: int | None, holder: str = "", sent: str = "", known: Iterable[str] = ()
    ) -> list[Found]:
        """Returns what looks like a secret in the body."""
        body = _decoded(response.body[:limit])
        in_body = [*secrets_in(body, holder if response.ok else "")]
        in_body += secrets_in_table(body) if response.media_type == "text/csv" else ()
        others: list[Found] = []
        if crash := response.crash:
            # Unlike a line of code, a message has values after its `=`, as a query has.
            others += [*secrets_in(crash.traceback), *secrets_in(re.sub(r"[\s(](?=[\w-]+=\S)", "&", crash.message))]
        others += (Found(0, 0, value) for value in known if is_distinctive(value) and value.strip("*x"))
        others += (Found(0, 0, found) for found in (re.findall(PASSWORD_HASH.pattern, body) if "$" in body else ()))
        for name, value in response.headers:
            others += (each for each in secrets_in_header(name, value) if each.certain or looks_random(each.value))
        ids = set(_ID.findall(body)) if not all(found.certain for found in (*in_body, *others)) else ()
        for _, _, value, certain in *in_body, *others:
            if (not certain and value in ids) or (len(value) >= 6 and (value in sent or value in unquote(sent))):
                self._issued.note_sent(value)
            elif not is_complaint(value, response.status):
                self._issued.add(value)
        return in_body

    def holds_secret(self, data: str | bytes) -> bool:
        text = data.decode("latin-1") if isinstance(data, bytes) else data
        return any(secret in text for secret in (*self._lasting, *self._passing)) or any(self._echoes(text))

    def configured(self, text: str) -> str:
        """With only the configured secrets masked. For text that is known to hold nothing of the server's."""
        found = [secret for secret in (*self._lasting, *self._passing) if secret in text]
        for secret in sorted(found, key=lambda secret: (-len(secret), secret)):
            text = text.replace(secret, MASK)
        if short := [secret for secret in self._short if secret in text]:
            matches = re.finditer(rf"(?<![\w.])({'|'.join(map(re.escape, short))})(?!\w|\.\d)", text)
            return masked(text, [Found(*match.span(), match[0]) for match in matches])
        return text

    def text(self, text: str, label: Label = _no_label) -> str:
        return self._masked(text, secrets_in(text) if self._issued else (), label)

    def request(self, request: Request, label: Label = _no_label) -> Request:
        headers = tuple(
            (name, self._masked(value, secrets_in_header(name, value), label)) for name, value in request.headers
        )
        body = _encoded(self.text(_decoded(request.body), label))
        return Request(request.method, self.configured(request.base), self.text(request.target, label), headers, body)

    def response(self, response: Response, label: Label = _no_label) -> Response:
        named = self._learn_issued(response, None)
        headers = tuple((name, self._header(name, value, label)) for name, value in response.headers)
        body = _encoded(self._without_words(self._masked(_decoded(response.body), named, label)))
        if crash := response.crash:
            crash = replace(crash, traceback=self.text(crash.traceback), message=self.text(crash.message))
        return replace(response, headers=headers, body=body, note=self.text(response.note), crash=crash)

    def _header(self, name: str, value: str, label: Label) -> str:
        named = list(secrets_in_header(name, value))
        # A cookie or a credential header is masked even if its value is too ordinary to be remembered.
        whole = named if name.lower() == "set-cookie" or any(f[:2] == (0, len(value)) for f in named) else []
        return self._without_words(self.configured(masked(value, [*whole, *self._known(value, named)], label)))

    def _masked(self, text: str, named: Iterable[Found], label: Label) -> str:
        known = self._known(text, named)
        if not known:
            return self.configured(text)
        # An issued secret may be part of a configured one, which must not be left half readable.
        return self.configured(masked(text, [*known, *self._configured_in(text)], label))

    def _configured_in(self, text: str) -> Iterator[Found]:
        for secret in *self._lasting, *self._passing:
            yield from (Found(start, start + len(secret), "") for start in _places(secret, text))

    def _known(self, text: str, named: Iterable[Found]) -> list[Found]:
        """A short secret counts only under a secret's name."""
        return [*(found for found in named if found.value in self._issued), *self._echoes(text)]

    def _echoes(self, text: str) -> Iterator[Found]:
        for secret in self._issued.candidates(text) if len(text) >= 6 else ():
            for spelling in _spellings(secret):
                for start in _places(spelling, text):
                    end = start + len(spelling)
                    # A short one may be part of a longer word or number by chance.
                    if len(secret) >= 12 or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                        yield Found(start, end, secret)

    def _without_words(self, text: str) -> str:
        for word in self._words:
            text = re.sub(rf'(?<![\w/]){re.escape(word)}(?!\w|"\s*:)', MASK, text)
        return text


def masked(text: str, secrets: Iterable[Found], label: Label = _no_label) -> str:
    """With a marker in place of each. JSON stays JSON: the marker for a number is a string."""
    pieces, position = [], 0
    for start, end, value, _ in sorted(secrets, key=lambda found: (found.start, -found.end, found.value == "")):
        if start >= position:
            name = label(value) if is_distinctive(value) else None
            marker = f"{MASK}[{name}]" if name else MASK
            is_number = value.isdecimal() and re.search(r'"\s*:\s*$', text[max(start - 20, 0) : start])
            pieces += [text[position:start], f'"{marker}"' if is_number else marker]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _places(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + len(part))


def _decoded(body: bytes) -> str:
    return body.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _parts(secret: str) -> list[str]:
    """The whole, and what a server may echo of it: the token without its scheme, the password of Basic."""
    scheme, _, token = secret.partition(" ")
    parts = [secret, token.strip(), unquote(secret), secret.strip('"')]
    if scheme.lower() == "basic":
        with suppress(ValueError):
            pair = base64.b64decode(token).decode()
            user, _, password = pair.partition(":")
            parts += [pair, password or user]
    return [part for part in dict.fromkeys(parts) if part]


@lru_cache(maxsize=256)
def _spellings(secret: str) -> frozenset[str]:
    raw, escaped = secret.encode(errors="replace"), json.dumps(secret)[1:-1]
    spellings = {secret, escaped, escaped.replace("/", "\\/"), html.escape(secret)}
    spellings |= {json.dumps(secret, ensure_ascii=False)[1:-1]}
    spellings |= {each.encode(errors="replace").decode("latin-1") for each in spellings}  # as a header has UTF-8
    spellings |= {_decoded(secret.encode("latin-1", "replace"))} if max(secret) <= "\xff" else set()
    spellings |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    encodings = (base64.b64encode, base64.urlsafe_b64encode)
    return frozenset(spellings | {encode(raw).decode().rstrip("=") for encode in encodings})
