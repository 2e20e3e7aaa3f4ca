"""Telling one crash from another by what the server said."""

from __future__ import annotations

import re

from pytest_apifuzz.generate.addresses import DOCUMENTATION, NOWHERE
from pytest_apifuzz.model.case import Case, holds_exact, leaves
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.styles import text_of

_WORD = re.compile(r"\w+", re.ASCII)
_NOISE = re.compile(
    r"<(style|script)\b.*?</\1>|</?[a-z!][^<>]*>"  # markup
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|\\+(x[0-9a-f]{2}|u000[0-9a-f]{5}|u[0-9a-f]{4}|[bfnrt])|%[0-9a-f]{2}|&#?\w+;",  # escapes in echoed values
    re.DOTALL | re.IGNORECASE,
)
_QUOTED = re.compile(r"""(?<!\w)b?(['"`]).*?(\1(?!\w)|$)""")
_DATE_WORDS = "mon tue wed thu fri sat sun jan feb mar apr may jun jul aug sep oct nov dec"
_VOLATILE = frozenset(f"true false null none {_DATE_WORDS}".split())
_BYTES_READ, _WORDS_KEPT = 100_000, 40


def crash_signature(case: Case, response: Response, *others: Case) -> str:
    """The exception with its line and message, else the status and the body. Echoes, ids and times are left out.

    A word may be in both a request and the message by chance. So to compare two crashes, give each the other's case.
    """
    values = [dict(one.values) for one in (case, *others)]
    sent = " ".join(text_of(leaf) for _, leaf in leaves(values) if isinstance(leaf, str | bytes))
    if any(map(holds_exact, values)):
        sent += " inf infinity nan"  # as a server spells 1e999 and NaN
    if crash := response.crash:
        line = crash.line_id or (crash.where.line if crash.where else 0)
        return f"{crash.site} [{line}: {' '.join(lasting_words(without_quoted(crash.message), sent))}]"
    return " ".join([str(response.status), *lasting_words(response.text, sent)])


def without_details(signature: str) -> str:
    """A signature without an exception's line and message."""
    return re.sub(r" \[\w+: [\w ]*\]", "", signature)


def without_quoted(message: str) -> str:
    return _QUOTED.sub(" ", message)


def lasting_words(text: str, sent: str) -> list[str]:
    """Its first words, without those of `sent` and those that change from one request to the next."""
    sent = sent.lower().replace(NOWHERE, DOCUMENTATION)  # "invalid" is a word of many messages, and no echo
    said = re.sub(re.escape(NOWHERE), DOCUMENTATION, text[:_BYTES_READ], flags=re.IGNORECASE)
    echoes = {*_WORD.findall(sent), *_WORD.findall(_NOISE.sub(" ", sent))} | _VOLATILE
    words = dict.fromkeys(_WORD.findall(_NOISE.sub(" ", said).lower()))
    kept = [
        word
        for word in words
        if len(word) > 2
        and word.replace("_", "").isalpha()
        and word not in echoes
        and not (len(word) > 11 and word in sent)  # a long value, cut short
    ]
    return kept[:_WORDS_KEPT]
