"""Where a draft may go, with which credentials, and what the user must agree to first."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import raw
from pytest_apifuzz.formats.masking import Masker
from pytest_apifuzz.manual.draft import Draft, Refusal
from pytest_apifuzz.settings import Settings, load_settings
from pytest_apifuzz.spec.model import Api, base_path
from pytest_apifuzz.wire.messages import Request
from pytest_apifuzz.wire.targets import base_url

WARNING = "A replay reaches a real endpoint, and what it changes there stays changed."
HARMLESS_METHODS = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class Consent:
    confirmed: bool = False
    """To methods other than GET, HEAD and OPTIONS."""
    any_origin: bool = False
    """To captured credentials going to another origin than the captured one."""
    captured_host: bool = False
    """To a host that only the capture names, and that is not on this machine."""
    lend_credentials: bool = False
    """To the configured credentials going to another origin than the one that they are for."""


def configured_base(settings: Settings, api: Api | None, recorded: str | None = None) -> str | None:
    """The target that the user has named, if any."""
    if settings.app and not settings.url:
        return "http://localhost" + base_path(api.server if api else recorded or "")
    if settings.url or re.match("(?i)https?://", settings.spec or ""):
        return base_url(settings, api, recorded)
    return None


def needs_confirmation(draft: Draft) -> bool:
    earlier = [step.method for step in draft.source.scenario.steps[:-1]] if draft.source else []
    return any(method.strip().upper() not in HARMLESS_METHODS for method in (draft.method, *earlier))


def check_confirmation(draft: Draft, consent: Consent) -> None:
    if needs_confirmation(draft) and not consent.confirmed:
        raise Refusal("confirm", f"{WARNING} Anything but GET, HEAD and OPTIONS needs a confirmation.")


def unnamed_host(draft: Draft, configured: str | None) -> str | None:
    """The captured origin, if the user has not named it and it is not on this machine."""
    captured = _captured_origin(draft)
    try:
        base_url(load_settings(), recorded=captured)
    except UsageError:
        return None if captured == _origin(configured) else captured
    return None


def check_destination(draft: Draft, request: Request, consent: Consent, configured: str | None) -> None:
    origin, captured = _origin(request.base), _captured_origin(draft)
    if origin == unnamed_host(draft, configured) and not consent.captured_host:
        advice = "Pass --url with the base URL of a server that you may test, or choose this one explicitly"
        raise Refusal("host", f"only the capture names {origin}, which is not on this machine. {advice}")
    if origin != captured and not consent.any_origin and has_captured_secrets(draft, request):
        advice = f"sending them to {origin} takes the any-origin opt-in"
        raise Refusal("credentials", f"the credentials were captured for {captured}; {advice}")


def credentials_apply(draft: Draft, request: Request, configured: str | None) -> bool:
    return credentials_origin(draft, configured) in (None, _origin(request.base))


def credentials_origin(draft: Draft, configured: str | None) -> str | None:
    """The configured credentials are for the configured target; without one, for the captured origin."""
    return _origin(configured) or _captured_origin(draft)


def has_captured_secrets(draft: Draft, request: Request) -> bool:
    """Going by the opt-in, and by the request itself: a front may lose track of the opt-in."""
    if draft.source is None or draft.source.scenario.generated:
        return False
    masker, sent = Masker(bodies=True), raw.request_text(request)
    masker.step(replace(draft.source.call.step, recorded=None))
    return draft.source.credentials or any(secret in sent for secret in masker.secrets)


def _origin(url: str | None) -> str | None:
    return raw.split_url(url)[0] if url else None


def _captured_origin(draft: Draft) -> str | None:
    return _origin(draft.source.call.scenario.base) if draft.source else None
