"""Which names and values stand for a secret. Fuzzing, replays and captures all go by these rules."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache

MASK = "[redacted]"


class Secrecy(IntEnum):
    """How much a name says about its value."""

    NONE = 0
    POSSIBLE = 1
    """`key` and `code` mostly name ordinary data."""
    LIKELY = 2
    """It mentions a secret, as `session` and `auth_data` do."""
    CERTAIN = 3


_CREDENTIAL = (
    r"auth(?!or(?!i[sz]))|token|secret|passw|session|cookie|[cx]srf|signature|jwt|credential|bearer"
    r"|(?:api|access|private|subscription|[-_])key|^key$"
)
_ONE_TIME = "reset|invit|verif|confirm|activat|magic"
HINT = re.compile(
    rf"(?:auth(?!or(?!i[sz]))|token|secret|pass|pwd|sess|cookie|csrf|xsrf|sig|jwt|credential|bearer|key|code"
    rf"|otp|pin|cvv|cvc|sid|assertion|mnemonic|hook|{_ONE_TIME})[a-z0-9_-]*"
)
"""Finds, in lower-case text, the end of every name that the rules below could take for more than ordinary."""

_KINDS_OF_KEY = (
    "api|access|private|secret|signing|encryption|license|master|subscription|auth|session|shared|stream"
    "|recovery|activation|hmac"
)
_KINDS_OF_CODE = "recovery|backup|auth|authorization|verification|reset|invite|invitation|device|access|activation"
_PIN = "(?:^|_)(?:pin|t?otp|cvv|cvc)(?:_?code)?"
_CERTAIN = re.compile(
    rf"(?:(?:password|passwd|passphrase|passcode|secret|jwt|(?:{_KINDS_OF_KEY})_?key|(?:{_KINDS_OF_CODE})_?code)s?"
    rf"|token|(?:access|refresh|api|auth)_?tokens|(?:^|_)pwd|{_PIN}|mnemonic|code_verifier|(?:^|client_)assertion)"
    r"(?:_?(?:value|plain|text|raw|hash|hex|b64|base64|pem|string|phrase|confirm|confirmation|v?[0-9]+))*$"
)
_HARMLESS = re.compile(
    r"(?:page|next|prev|previous|continuation|pagination|paging|cursor|sync|resume|idempotency|concurrency)_?token$"
    r"|(?:idempotency|sort|partition|primary|foreign|public|cache|object|row|routing|evaluated|start)_?keys?$"
    r"|(?:^|_)(?:id|uuid|guid|kid|name|title|label|slug|type|kind|count|length|at|in|url|uri|endpoint|prefix|hint"
    r"|method|algorithm|status|scope|fingerprint|thumbprint|etag|cursor|description|authenticate)s?$"
    r"|token(?:type|count)$|^(?:access_control|has|is|requires)_"
)
_SESSION_ID = re.compile(r"sess(?:ion)?_?id$")
_LIKELY = re.compile(rf"{_CREDENTIAL}|(?:^|_)(?:sig|sid|pass)$")
_GENERIC = re.compile(rf"(?:^|_)keys?$|^code$|(?:{_ONE_TIME})[a-z]*_?code$")
_HOLDER = re.compile(r"(?:token|credential|(?:^|_)o?auth2?|(?:^|_)key|login|sign_?in)s?$")
_LINK = re.compile(rf"{_ONE_TIME}|hook")

_RANDOM = re.compile(r"[\w+/=.~|$%!*@#-]{12,}", re.ASCII)
_SWITCH = re.compile(r"[0-9](?=[A-Za-z])|[A-Za-z](?=[0-9])|[a-z](?=[A-Z][a-z]?[A-Z0-9])")
_HEX = re.compile("(?=[0-9]*[a-f])[0-9a-f]{16}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_FILE = re.compile(r"\.[a-z][a-z0-9]{1,3}$")
_WORD = "(?:(?:[A-Z]?[a-z]{2,})++|[A-Z]+)"
_WORDS = re.compile(rf"(?!Bearer ).* .*|[^0-9]{{,11}}|{_WORD}(?:[_.]{_WORD})+", re.DOTALL)
_NO_VALUE = re.compile(r"true|false|null|none|\W*|x{3,}", re.IGNORECASE)


def is_credential(name: str) -> bool:
    """Whether a header or cookie of this name is likely to say who is calling."""
    return bool(re.search(_CREDENTIAL, name, re.IGNORECASE))


def _snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])", "_", name).strip("_").lower()


@lru_cache(maxsize=2048)
def secrecy(name: str, holder: str = "") -> Secrecy:
    """The last word decides: `session_name` is a name. `holder` names the object or the route that has the field."""
    own = _snake_case(name)
    if _SESSION_ID.search(own):
        return Secrecy.LIKELY
    if _HARMLESS.search(own):
        return Secrecy.NONE
    if _CERTAIN.search(own) or (holder and _CERTAIN.search(_snake_case(f"{holder} {name}"))):
        return Secrecy.CERTAIN
    if _GENERIC.search(own):
        return Secrecy.POSSIBLE
    return Secrecy.LIKELY if _LIKELY.search(own) else Secrecy.POSSIBLE if holder else Secrecy.NONE


@lru_cache(maxsize=2048)
def holds_secrets(name: str) -> bool:
    """Whether the fields of an object or a route of this name may be secrets, whatever they are called."""
    own = _snake_case(name)
    return secrecy(name) is Secrecy.CERTAIN or bool(_HOLDER.search(own) and not _HARMLESS.search(own))


@lru_cache(maxsize=2048)
def leads_to_secret(name: str) -> bool:
    """Whether a link of this name ends in a secret, as `invite_url` and `/reset/...` do."""
    return secrecy(name) > Secrecy.POSSIBLE or holds_secrets(name) or bool(_LINK.search(name.lower()))


def is_secret_header(name: str) -> bool:
    """Headers carry little data, so a mention is enough."""
    level = secrecy(name)
    return level > Secrecy.POSSIBLE or (level is Secrecy.POSSIBLE and is_credential(name))


def looks_random(value: str, *, uuid: bool = False) -> bool:
    """A UUID counts only with `uuid`, since most are ids."""
    if not _RANDOM.fullmatch(value) or _FILE.search(value):
        return False
    if _UUID.search(value):
        return uuid
    return len(_SWITCH.findall(value[:200])) >= 4 or bool(_HEX.search(value))


def is_secret(name: str, value: str, holder: str = "", *, captured: bool = False) -> bool:
    """What a person has sent (`captured`) need not look random: people choose their own secrets."""
    level = secrecy(name, holder)
    if not level or MASK in value or _NO_VALUE.fullmatch(value):
        return False
    if level is Secrecy.CERTAIN:
        return True
    if captured and level is Secrecy.LIKELY and re.fullmatch(r"(?=.*[0-9])\S{6,}|\S{12,}|(Bearer|Basic) \S+", value):
        return True
    if holder and secrecy(name) and not _SESSION_ID.search(_snake_case(name)):  # such as the `key` from /api-keys
        return looks_random(value) or bool(re.fullmatch(r"(?=.*[0-9])[\w-]{12,}", value))
    return looks_random(value)


def is_secret_number(name: str, digits: str) -> bool:
    """Most numbers under such names are counts and limits."""
    shortest = 3 if re.search(rf"{_PIN}|pass", _snake_case(name)) else 6
    return secrecy(name) is Secrecy.CERTAIN and digits.isdecimal() and len(digits) >= shortest


def is_complaint(value: str, status: int) -> bool:
    """Whether it is what a refusal says about a field, as in `{"password": "too short"}`."""
    return 400 <= status < 500 and bool(_WORDS.fullmatch(value))
