"""Which client certificate a request presents, and what it means when a server then turns it away."""

from __future__ import annotations

import ssl
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.wire.at_once import in_threads
from pytest_apifuzz.wire.channel import Channel, Holder, Outgoing
from pytest_apifuzz.wire.messages import Request, Response

_REFUSAL = "apifuzz: the server refused the TLS connection {}, which counts as 401"


@dataclass(frozen=True)
class Certificates:
    """The client certificates of one identity.

    A certificate may say who the user is, or it may only open the connection over which a token is sent.
    The other identities go without it in the first case. In the second they need it to test the token's check.
    """

    identity: str = "user"
    settings: Settings | None = None
    api: Api | None = None
    user_has_more: bool = True
    """Whether the user has credentials besides a certificate."""

    def __bool__(self) -> bool:
        """Whether the identity has a certificate that is known to be a credential."""
        if self.identity == "user":
            return self._user_has_one and self._suffices_somewhere
        return self.identity == "other" and bool(self.settings and self.settings.other_client_cert)

    @property
    def are_all_the_user_has(self) -> bool:
        return self._user_has_one and not self.user_has_more

    @property
    def _user_has_one(self) -> bool:
        return bool(self.settings and (self.settings.client_cert or self.settings.client_certs))

    @property
    def _suffices_somewhere(self) -> bool:
        return bool(self.api and any(operation.certificate_suffices for operation in self.api.operations))

    def holder(self, request: Request) -> Holder:
        """Whose certificate goes with this request."""
        if self.identity == "user":
            return "user"
        if self:
            return "other"
        operation = self.api and self.api.match(request.method, request.path)
        suffices = operation.certificate_suffices if operation else self._suffices_somewhere
        return "nobody" if suffices or self.are_all_the_user_has else "user"

    def curl_options(self, request: Request) -> list[str]:
        """The words with which curl makes the same TLS connection."""
        if self.settings is None or not request.base.lower().startswith("https:"):
            return []
        cert, key = _certificate(_as_holder(self.settings, self.holder(request)), request.base)
        bundle = None if self.settings.insecure else self.settings.ca_bundle
        words = ["--insecure"] if self.settings.insecure else []
        words += ["--capath" if bundle.is_dir() else "--cacert", str(bundle)] if bundle else []
        # To curl, what follows a colon is a passphrase.
        words += ["--cert", cert.as_posix().replace(":", "\\:")] if cert else []
        return words + (["--key", str(key)] if key else [])


class NetworkChannel(Channel):
    turned_away = False
    """Whether a server accepted the last request's connection, and ended it before any answer."""


class CertificateSwitch(Channel):
    """A certificate belongs to a connection, so a request without the user's gets a connection of its own."""

    def __init__(self, settings: Settings, open_channel: Callable[[Settings], NetworkChannel]) -> None:
        self._settings, self._open_channel = settings, open_channel
        self._users = open_channel(settings)
        self.name = self._users.name

    def exchange(self, outgoing: Outgoing) -> Response:
        if outgoing.certificate == "user" or not outgoing.origin.startswith("https:"):
            return self._users.exchange(outgoing)
        settings = _as_holder(self._settings, outgoing.certificate)
        if _certificate(settings, outgoing.origin) == _certificate(self._settings, outgoing.origin):
            return self._users.exchange(outgoing)
        self._users.close()  # A server with one thread would stay with the idle connection.
        with closing(self._open_channel(settings)) as channel:
            response = channel.exchange(outgoing)
        if not channel.turned_away:
            return response
        how = "with the second user's certificate" if settings.client_cert else "without a client certificate"
        note = _REFUSAL.format(how)
        return Response(401, body=note.encode(), seconds=response.seconds, note=note)

    def obstacle(self) -> str | None:
        return None

    def exchange_at_once(self, copies: Sequence[Outgoing]) -> list[Response]:
        def on_new_connection(outgoing: Outgoing) -> Response:
            with closing(CertificateSwitch(self._settings, self._open_channel)) as channel:
                return channel.exchange(outgoing)

        return in_threads(on_new_connection, copies)

    def close(self) -> None:
        self._users.close()


def check_certificates(settings: Settings) -> None:
    """Raises `UsageError` now for the second user's files, which would otherwise be read in the middle of a run."""
    if settings.other_client_key and not settings.other_client_cert:
        raise UsageError("other-client-key is set, but not the other-client-cert that it belongs to")
    _check_files(None, settings.other_client_cert, settings.other_client_key)


def tls_options(settings: Settings, origin: str) -> tuple[bool | str, tuple[str, str] | None]:
    """`verify` and `cert`, as `requests` and `curl_cffi` take them."""
    cert, key = _certificate(settings, origin)
    _check_files(settings.ca_bundle, cert, key)
    verify = False if settings.insecure else str(settings.ca_bundle) if settings.ca_bundle else True
    return verify, (str(cert), str(key or cert)) if cert else None


def _as_holder(settings: Settings, holder: Holder) -> Settings:
    if holder == "user":
        return settings
    cert, key = (settings.other_client_cert, settings.other_client_key) if holder == "other" else (None, None)
    return settings.model_copy(update={"client_cert": cert, "client_key": key, "client_certs": {}})


def _certificate(settings: Settings, url: str) -> tuple[Path | None, Path | None]:
    cert, key = settings.client_cert, settings.client_key
    if key and not cert:
        raise UsageError("client-key is set, but not the client-cert that it belongs to")
    if cert and cert.name != "auto":
        return cert, key
    address = urlsplit(url)
    by_host = {host.lower(): pinned for host, pinned in settings.client_certs.items()}
    pinned = by_host.get(address.netloc) or by_host.get(address.hostname or "")
    return (pinned.cert, pinned.key) if pinned else (None, None)


def _check_files(bundle: Path | None, cert: Path | None, key: Path | None) -> None:
    """A bad file would otherwise look like a server that is down."""
    what = f"the CA bundle {bundle}"
    try:
        if bundle and not bundle.is_dir():
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(bundle)
        what = f"the client certificate {cert} with its key (PEM, without a passphrase)"
        if cert:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise UsageError(f"cannot load {what}: {error.strerror}") from None
