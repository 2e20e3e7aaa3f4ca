"""Who really sends a step, once the credentials that were typed into it are counted."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from pytest_apifuzz.lexicon.secret_names import is_secret_header
from pytest_apifuzz.scenario.model import Identity, Scenario, Step
from pytest_apifuzz.scenario.templates import write_text
from pytest_apifuzz.wire.credentials import Credentials, Place

USERS: tuple[Identity, ...] = ("user", "other")
SENDERS: Mapping[Identity, str] = {
    "user": "as the user",
    "other": "as the other user",
    "anonymous": "without credentials",
    "wrong": "with wrong credentials",
    "throwaway": "as a throwaway user",
}


def as_sent(step: Step, credentials: Mapping[str, Credentials]) -> Step:
    """What was typed wins over the sender's configured credentials, which the transport would write over it."""
    headers = {("header", name.lower()): text for name, text in step.headers}
    for identity in USERS:
        secrets = credentials[identity].grant.secrets
        if secrets and all(headers.get(place) == entry.value for place, entry in secrets.items()):
            # The same bytes go out, and a saved file needs no second copy of the secret.
            others = tuple(header for header in step.headers if ("header", header[0].lower()) not in secrets)
            return replace(step, identity=identity, headers=others)
    if step.identity == "throwaway":
        return step
    taken = set(credentials[step.identity].grant.secrets)
    if step.identity != "user":
        taken.add(("header", "authorization"))  # pytest may have credentials for this sender, although we have none.
    return replace(step, identity="anonymous") if _places(step) & taken else step


def how_sent(step: Step, credentials: Credentials, *, withheld: bool) -> str:
    """`credentials` are those that the transport added."""
    if not credentials and any(is_secret_header(name) for name, _ in step.headers):
        return "with its own credentials"
    if withheld and step.identity != "anonymous":
        return "with the credentials withheld"
    return SENDERS[step.identity] + ", for whom no credentials are configured" * (
        step.identity in USERS and not credentials
    )


def _places(step: Step) -> set[Place]:
    cookies = "; ".join(write_text(text) for name, text in step.headers if name.lower() == "cookie")
    return {
        *(("header", name.lower()) for name, _ in step.headers),
        *(("cookie", name.lower()) for name in re.findall(r"(?:^|;)\s*([^=;]+)=", cookies)),
        *(("query", name.lower()) for name in re.findall("[?&]([^=&]+)=", write_text(step.target))),
    }


def is_allowed_now(scenario: Scenario, opened: Scenario, credentials: Mapping[str, Credentials]) -> bool:
    """Whether a finding about access has been given a sender who may do what it does."""
    senders, before = ([step.identity for step in each.steps] for each in (scenario, opened))
    if not scenario.claim or senders == before or senders[-1] not in USERS or not credentials[senders[-1]]:
        return False
    oracle = scenario.claim.oracle
    return oracle == "auth-ignored" or (oracle == "cross-user" and len(set(senders)) == 1)
