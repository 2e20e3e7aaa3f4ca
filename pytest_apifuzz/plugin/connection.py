"""From the values of an item's fixtures to a runner."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats.masking import learn_secret_values
from pytest_apifuzz.scenario.factories import Factory
from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.settings import Settings, plain_values
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.spec.reader import load_api
from pytest_apifuzz.watch.watcher import Watcher
from pytest_apifuzz.wire.credentials import Credentials, Login, load_credentials
from pytest_apifuzz.wire.loops import blocking
from pytest_apifuzz.wire.oauth import OAuth
from pytest_apifuzz.wire.redaction import Redactor
from pytest_apifuzz.wire.targets import open_transport
from pytest_apifuzz.wire.transport import Transport

_BAD_ISOLATION = "apifuzz_isolate must return a function that makes a new context manager at each call"


class Fixtures(NamedTuple):
    target: object = None
    auth: object = None
    other_auth: object = None
    values: Mapping[str, Any] = {}
    isolate: Callable[[], Any] | None = None
    new_user: Callable[[], Any] | None = None

    def __repr__(self) -> str:
        return "<Fixtures>"  # pytest would show the credentials, perhaps cut too short to be masked

    def checked(self, redactor: Redactor) -> Fixtures:
        if not isinstance(self.values or {}, Mapping):
            raise UsageError(f"apifuzz_values must return a dict of values by name, not a {type(self.values).__name__}")
        if self.isolate is not None and not callable(self.isolate):
            raise UsageError(_BAD_ISOLATION)
        if self.new_user is not None and not callable(self.new_user):
            raise UsageError("apifuzz_new_user must return a function that makes a new user at each call")
        given = self.values or {}
        factories = {
            name: Factory(name, value, partial(learn_secret_values, redactor))
            for name, value in given.items()
            if callable(value)
        }
        try:
            return self._replace(
                values=plain_values({k: v for k, v in given.items() if k not in factories}) | factories
            )
        except ValueError as error:
            raise UsageError(f"apifuzz_values: {error}") from None

    def isolated(self) -> AbstractContextManager[Any]:
        if self.isolate is None:
            return nullcontext()
        manager = self.isolate()
        if not isinstance(manager, AbstractContextManager | AbstractAsyncContextManager):
            raise UsageError(f"{_BAD_ISOLATION}, not a {type(manager).__name__}; is @contextmanager missing?")
        return blocking(manager)


class Connection:
    """Keeps the transport and the credentials while the fixtures stay the same: lifespans and logins are slow."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redactor, self.watcher = Redactor(), Watcher(settings.source)
        learn_secret_values(self.redactor, dict(parse_qsl((settings.spec or "").partition("?")[2])))
        self._oauth = OAuth(settings, self.redactor)
        self._transport: Transport | None = None
        self._opened_for: tuple[object, ...] = ()
        self._credentials: Mapping[str, Credentials] = {}
        self._loaded_for: tuple[object, ...] = ()

    @property
    def live(self) -> bool:
        return self._transport is not None and not self._transport.in_process

    def read_document(self, spec: str, fixtures: Fixtures) -> Api:
        """One at a URL, or at a path on the target."""
        transport = self._open(fixtures.target or spec)
        credentials = self._load(transport, fixtures, None)["user"]
        url = transport.locate(spec) if spec.startswith("/") else spec
        fetch = partial(transport.fetch, credentials=credentials)
        self._loaded_for = ()  # The document says where credentials go, and where to log in.
        api = load_api(url, fetch, remote_refs=self.settings.remote_refs, overlays=self.settings.overlay)
        transport.rebase(api)
        return api

    def runner(self, fixtures: Fixtures, api: Api | None, recorded: str | None = None) -> Runner:
        transport = self._open(fixtures.target, api, recorded)
        tables = self.settings, *self.settings.operations.values()
        for values in fixtures.values, self.settings.pinned, *(table.values for table in tables):
            learn_secret_values(self.redactor, values)
        credentials = self._load(transport, fixtures, api, self._oauth.login(api, lambda: nullcontext(transport)))
        return Runner(
            transport,
            credentials,
            self.settings,
            self.redactor,
            isolated=fixtures.isolate is not None,
            watcher=self.watcher,
        )

    def close(self) -> None:
        transport, self._transport, self._loaded_for = self._transport, None, ()
        if transport:
            transport.close()

    def _open(self, target: object, api: Api | None = None, recorded: str | None = None) -> Transport:
        recorded = None if target and api else recorded
        if self._transport is None or self._opened_for != (target, recorded):
            self.close()
            self._transport = open_transport(target, self.settings, api, recorded)
            self._opened_for = (target, recorded)
        return self._transport

    def _load(
        self, transport: Transport, fixtures: Fixtures, api: Api | None, login: Login | None = None
    ) -> Mapping[str, Credentials]:
        users = (fixtures.auth, fixtures.other_auth)
        if self._loaded_for != (*users, fixtures.new_user):
            self._credentials = load_credentials(
                self.settings, self.redactor, *users, api, transport.session, login, fixtures.new_user
            )
            self._loaded_for = (*users, fixtures.new_user)
        return self._credentials
