"""Logging in through OAuth2's password flow or its client-credentials flow."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from urllib.parse import quote, urlencode, urljoin

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.spec.model import Api, TokenFlow
from pytest_apifuzz.wire import lanes
from pytest_apifuzz.wire.auth_command import Entry
from pytest_apifuzz.wire.bodies import FORM
from pytest_apifuzz.wire.credentials import Credentials, Grant, Login, basic
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.redaction import Redactor
from pytest_apifuzz.wire.targets import open_transport
from pytest_apifuzz.wire.transport import Transport, split_origin

_AUTHORIZATION = ("header", "authorization")
_REFUSALS = (400, 401, 403, 422)
_FLOW_NAMES = {"password": "password", "client_credentials": "client-credentials"}


class OAuth:
    def __init__(self, settings: Settings, redactor: Redactor) -> None:
        self._settings, self._redactor = settings, redactor
        self._secrets = [
            pair for pair in (settings.oauth_user, settings.other_oauth_user, settings.oauth_client) if pair
        ]
        self._secrets += [secret for pair in self._secrets if (secret := pair.partition(":")[2])]
        for secret in self._secrets:
            redactor.learn(secret)
        self._client_in_body = False
        self._refused: dict[str, str] = {}
        """By setting. Each further test would try the same login, which may lock the account."""

    def login(self, api: Api | None, target: Callable[[], AbstractContextManager[Transport]]) -> Login | None:
        """`target` opens the way to the configured target, and never to one that a request has been aimed at."""

        def log_in(identity: str, grant: Grant) -> Grant:
            user = self._settings.oauth_user if identity == "user" else self._settings.other_oauth_user
            name = "oauth-client" if not user else "oauth-user" if identity == "user" else "other-oauth-user"
            if not user and not (identity == "user" and self._settings.oauth_client):
                return grant
            if name in self._refused:
                raise UsageError(self._refused[name])
            with target() as transport, lanes.uninterrupted():  # or each lane would log in
                return self._logged_in(name, user, grant, api, transport)

        return log_in if self._secrets else None

    def _logged_in(self, name: str, user: str | None, grant: Grant, api: Api | None, transport: Transport) -> Grant:
        kind = "password" if user else "client_credentials"
        flow = _flow(api, kind)
        url = self._token_url(flow, api, transport.base, f"{name} needs an OAuth2 {_FLOW_NAMES[kind]} flow")
        fields = {"grant_type": kind}
        fields |= dict(zip(("username", "password"), user.split(":", 1), strict=True)) if user else {}
        if scope := " ".join(self._scopes(flow, api)).strip():
            fields["scope"] = scope
        # A gateway may want the other headers here too. And the cookies that the login sets join them.
        grant = replace(grant, secrets={place: one for place, one in grant.secrets.items() if place != _AUTHORIZATION})
        jar = Credentials(lambda: replace(grant, auth=None), self._redactor, has_jar=True)
        with ExitStack() as stack:
            if split_origin(url)[0] == split_origin(transport.base)[0]:
                response = self._ask(url, fields, lambda request: transport.send(request, jar))
            else:
                response = self._ask(
                    url, fields, stack.enter_context(closing(open_transport(url, self._settings))).send
                )
        answer = response.json if isinstance(response.json, dict) else {}
        token = answer.get("access_token")
        if not (response.ok and isinstance(token, str) and re.fullmatch("[ -~]+", token)):
            message = self._redactor.text(f"the login with {name} at {url} failed: {self._cause(response, scope)}")
            if response.status in _REFUSALS:
                self._refused[name] = message
            raise UsageError(message)
        grant.secrets[_AUTHORIZATION] = Entry("header", "Authorization", f"Bearer {token}")
        with suppress(TypeError, ValueError):
            if (seconds := float(answer.get("expires_in", math.inf))) > 0:
                grant.lifetime = min(grant.lifetime, seconds)
        return grant

    def _token_url(self, flow: TokenFlow | None, api: Api | None, base: str, need: str) -> str:
        """A document may name the real service's host, so only the user can send credentials away from the target."""
        if named := self._settings.oauth_token_url:
            return urljoin(f"{base}/", named)
        if not (api and flow):
            cause = "but the document has none with a tokenUrl; set" if api else "so give the document as spec, or set"
            raise UsageError(f"{need}, {cause} oauth-token-url")
        url = flow.url
        if api.server and url.startswith(f"{api.server.rstrip('/')}/"):  # The target stands in for that server.
            url = base + url.removeprefix(api.server.rstrip("/"))
        elif url.startswith("/") and api.match("POST", url):
            url = base + url
        with suppress(ValueError, UsageError):
            if split_origin(url := urljoin(f"{base}/", url))[0] == split_origin(base)[0]:
                return url
        shown = re.sub("//.*@", "//", flow.url)
        raise UsageError(
            f"the document's tokenUrl {shown!a} is not on the target {base}, so the credentials were not sent. "
            "Set oauth-token-url to that URL if you trust it, or to a path on the target."
        )

    def _scopes(self, flow: TokenFlow | None, api: Api | None) -> Iterator[str]:
        """Those of every operation that may be sent, since any may be needed as set-up."""
        if self._settings.oauth_scope is not None:
            yield self._settings.oauth_scope
        elif api:
            sent = (one for one in api.operations if not self._settings.bars(one.method, one.path))
            needed = (pair for operation in sent for pair in operation.scopes.items())
            yield from sorted({one for scheme, scopes in needed if not flow or scheme == flow.scheme for one in scopes})

    def _ask(self, url: str, fields: dict[str, str], send: Callable[[Request], Response]) -> Response:
        """The standard has the client's secret in a Basic header, but some servers read it only from the body."""
        client, _, secret = (self._settings.oauth_client or "").partition(":")

        def post(in_body: bool) -> Response:
            headers = [("Content-Type", FORM), ("Accept", "application/json")]
            own = {"client_id": client, "client_secret": secret} if in_body or not secret else {}
            if not own:
                headers.append(("Authorization", basic(f"{quote(client, safe='')}:{quote(secret, safe='')}")))
                self._redactor.learn(headers[-1][1])
            body = urlencode(fields | {key: value for key, value in own.items() if value}, errors="surrogateescape")
            return send(Request("POST", *split_origin(url), tuple(headers), body.encode()))

        response = post(self._client_in_body)
        if secret and response.status in _REFUSALS and not re.search("invalid_(grant|scope)", response.text):
            response = post(not self._client_in_body)
            self._client_in_body ^= response.ok
        return response

    def _cause(self, response: Response, scope: str) -> str:
        if not response.status:
            return response.note
        if response.crash:
            return f"the app raised an exception\n{response.crash.traceback}"
        if response.ok:
            return f"the answer was {response.status}, but it has no access_token"
        answer = response.json if isinstance(response.json, dict) else {}
        said = (answer.get(key) for key in ("error", "error_description", "detail", "message"))
        # Even a password that is too short to be masked must not be quoted.
        safe = [text for text in said if isinstance(text, str) and not any(one in text for one in self._secrets)]
        cause = ": ".join([f"the answer was {response.status}", *(self._redactor.text(text)[:200] for text in safe)])
        return cause + f" (it asked for {scope!r}; oauth-scope sets that)" * ("scope" in response.text and bool(scope))


def _flow(api: Api | None, kind: str) -> TokenFlow | None:
    """Of several, the one that most operations take."""
    flows = [flow for flow in api.token_flows if flow.kind == kind] if api else []
    schemes = [scheme for operation in api.operations for scheme in operation.scopes] if api else []
    return max(flows, key=lambda flow: schemes.count(flow.scheme), default=None)
