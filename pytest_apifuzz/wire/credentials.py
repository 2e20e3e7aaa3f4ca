"""The four identities that requests are sent as, and how their credentials are obtained and renewed."""

from __future__ import annotations

import base64
import inspect
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urlsplit

from pytest_apifuzz.errors import RunStopped, UsageError
from pytest_apifuzz.settings import Command, Settings
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.wire import lanes
from pytest_apifuzz.wire.auth_command import Entry, Printed, header_entries, run_command
from pytest_apifuzz.wire.channel import Outgoing
from pytest_apifuzz.wire.cookies import cookies_set_by, is_login, may_change_user
from pytest_apifuzz.wire.crashes import describe
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.redaction import Redactor, is_credential
from pytest_apifuzz.wire.tls import Certificates, check_certificates

Session = Callable[[], list[Entry]]
"""Reads the headers and cookies that the suite's client holds now."""
Place = tuple[str, str]

_CONTEXT_HEADER = re.compile(
    r"^(accept|content|cache|x-forwarded|x-requested)|^(host|origin|referer|user-agent|prefer)$"
    r"|tenant|version|organi[sz]ation|workspace|region|locale|language|request-id|correlation|trace",
    re.IGNORECASE,
)
_CSRF_HEADERS = {"csrftoken": "X-CSRFToken", "csrf_token": "X-CSRF-Token", "xsrf-token": "X-XSRF-TOKEN"}
_WRONG = "apifuzz0wrong0credential"


@dataclass
class Grant:
    """What one identity adds to a request, by place."""

    secrets: dict[Place, Entry] = field(default_factory=dict)
    context: dict[Place, Entry] = field(default_factory=dict)
    """Headers that are no credentials, such as a tenant's id."""
    auth: Callable[[Any], Any] | None = None
    lifetime: float = math.inf


Login = Callable[[str, Grant], Grant]
"""Gives what an identity has after logging in, from what it had before."""


class Credentials:
    def __init__(
        self,
        obtain: Callable[[], Grant] = Grant,
        redactor: Redactor | None = None,
        *,
        is_user: bool = False,
        has_jar: bool = False,
        stays: bool = False,
    ) -> None:
        """With `has_jar` it takes every cookie, as a browser does. If it `stays` the same user, only renewed ones."""
        self._stays, self._obtained = stays, Grant()
        self.certificates = Certificates()
        self._obtain, self._redactor, self._is_user, self._has_jar = obtain, redactor or Redactor(), is_user, has_jar
        self._renew()

    def __bool__(self) -> bool:
        return bool(self.grant.secrets or self.grant.auth or self.certificates)

    def places(self) -> frozenset[Place]:
        """(location, lower-case name) of all that is set, which is therefore never fuzzed."""
        return frozenset([*self.grant.context, *self.grant.secrets, *self.signed])

    def refresh(self) -> bool:
        """Obtain the credentials again, and say whether that changed them."""
        before = self.grant
        try:
            self._renew()
        except UsageError as error:
            raise RunStopped(f"the credentials could not be renewed: {error}") from None
        return self.grant != before

    def discard(self) -> None:
        """The next request is sent as a new user, if these are a throwaway user's."""

    def add_to(self, outgoing: Outgoing) -> None:
        if time.monotonic() >= self._expiry:
            self.refresh()
        outgoing.as_user = self._is_user
        secrets = list(self.grant.secrets.values())
        if any(entry.location == "cookie" for entry in secrets) and self._is_guarded and is_login(outgoing):
            secrets = [entry for entry in secrets if entry.location != "cookie" or entry.name.lower() in _CSRF_HEADERS]
        for entry in (*self.grant.context.values(), *secrets):
            _put(entry, outgoing)
        if self.grant.auth:
            for entry in _sign(self.grant.auth, outgoing).values():
                self._redactor.learn(entry.value, passing=True)

    def keep_cookies(self, outgoing: Outgoing, response: Response) -> None:
        """We work on a copy of a client's cookies, so nothing here reaches the suite."""
        guarded, secrets = self._is_guarded, self.grant.secrets
        cookies = list(cookies_set_by(response)) if guarded or self._has_jar else []
        if not cookies or (guarded and (response.status == 401 or may_change_user(outgoing))):
            return
        sent = [pair.strip() for pair in outgoing.headers.get("cookie", ("", ""))[1].split(";")]
        has_session = any(location == "cookie" for location, _ in secrets)
        for cookie in cookies:
            held = secrets.get(place := ("cookie", cookie.name.lower()))
            if guarded and held and f"{held.name}={held.value}" not in sent:
                continue  # a late answer about a session that has been replaced since
            if not cookie.value:
                if not (guarded and place in self._obtained.secrets):
                    secrets.pop(place, None)
            elif held or self._has_jar or (has_session and place[1] in _CSRF_HEADERS):
                self._redactor.learn(cookie.value, passing=True)
                secrets |= _by_place(_with_csrf([cookie]))

    @property
    def _is_guarded(self) -> bool:
        """Whether there is an identity that the server's cookies must neither swap nor end."""
        return self._stays and bool(self._obtained.secrets or self._obtained.auth)

    def _renew(self) -> None:
        started = time.monotonic()
        fresh = lanes.on_first_thread(self._obtain)
        # Credentials that are only given again are older than the cookies that the server has renewed.
        if not (self._is_guarded and fresh == self._obtained):
            self.grant, self._obtained = fresh, replace(fresh, secrets=dict(fresh.secrets))
        # A little early, so that a token does not run out on its way to the server.
        self._expiry = started + self.grant.lifetime * 0.9
        self.signed: dict[Place, Entry] = {}
        """What the auth object adds, going by a trial."""
        trial = Outgoing("GET", "https://localhost", "/", {}, b"", 0)
        if self.grant.auth:
            self.signed = _sign(self.grant.auth, trial) or _by_place([Entry("header", "Authorization", "")])
        self.answers_challenges = bool(trial.hooks)
        for entry in (*self.grant.secrets.values(), *self.signed.values()):
            if _WRONG not in entry.value:
                self._redactor.learn(entry.value)


class _Throwaway(Credentials):
    """Its user is made only when a request needs one."""

    def __init__(self, obtain: Callable[[], Grant] | None, context: dict[Place, Entry], redactor: Redactor) -> None:
        self._is_given, self._is_used_up = obtain is not None, True
        super().__init__(lambda: Grant({}, context), redactor, stays=True)
        self._obtain = obtain or self._obtain

    def __bool__(self) -> bool:
        return self._is_given

    def discard(self) -> None:
        self._is_used_up = True

    def add_to(self, outgoing: Outgoing) -> None:
        if self._is_used_up:
            self._is_used_up = False
            self._renew()
        super().add_to(outgoing)


def load_credentials(
    settings: Settings,
    redactor: Redactor,
    user: object = None,
    other: object = None,
    api: Api | None = None,
    session: Session | None = None,
    login: Login | None = None,
    new_user: object = None,
) -> Mapping[str, Credentials]:
    """By identity. `user` and `other` are what the fixtures give; commands and callables run at once."""
    if settings.proxy and (password := urlsplit(settings.proxy).password):
        redactor.learn(password)
    if api:
        redactor.follow(api)
    check_certificates(settings)
    declared = api.credential_places if api else frozenset()
    command, other_command = _Command(settings.auth_command), _Command(settings.other_auth_command)

    logs_in = settings.oauth_user or settings.oauth_client

    def grant(given: object, lines: Iterable[str], pair: str | None, printed: Printed, held: Iterable[Entry]) -> Grant:
        entries = [*held, *(entry for line in lines for entry in header_entries(*line.split(":", 1)))]
        entries += _entries(tuple(pair.partition(":")[::2]) if pair else None)
        auth = given if callable(given) else None
        entries += [] if auth else _entries(given)
        secrets, context = _sorted_out(_with_csrf(entries), declared, bool(auth or printed.users[0] or logs_in))
        for entry in context.values():
            if not _CONTEXT_HEADER.search(entry.name) and len(entry.value) >= 12:
                redactor.learn(entry.value)  # an unknown header may well be a second secret
        secrets |= _by_place(_with_csrf(list(printed.users[0])))
        return Grant(secrets, context, auth, min(settings.auth_interval or math.inf, printed.lifetime))

    def obtain_user() -> Grant:
        given = _called(user)  # first, because it may log the client in
        granted = grant(given, settings.header, settings.basic_auth, command.take(0), session() if session else ())
        return login("user", granted) if login else granted

    def obtain_other() -> Grant:
        before = session() if session and callable(other) else None
        given = _called(other)
        logged_in = [entry for entry in session() if entry not in before] if session and before is not None else []
        own = given or logged_in or settings.other_header or settings.other_basic_auth or settings.other_auth_command
        printed = other_command.take(0) if own or settings.other_oauth_user else command.take(1)
        granted = grant(given, settings.other_header, settings.other_basic_auth, printed, logged_in)
        granted.context = first.grant.context | granted.context
        return login("other", granted) if login else granted

    def obtain_throwaway() -> Grant:
        granted = grant(_called(new_user), (), None, Printed(((),)), ())
        if not (granted.secrets or granted.auth):
            raise UsageError("the function that apifuzz_new_user gives must return the new user's credentials")
        if granted.secrets and granted.secrets.items() <= first.grant.secrets.items():
            raise UsageError("the function that apifuzz_new_user gives has returned the run's own credentials")
        return replace(granted, context=first.grant.context | granted.context, lifetime=math.inf)

    first = Credentials(obtain_user, redactor, is_user=True, has_jar=session is not None, stays=session is None)
    wrong = {place: _spoiled(entry) for place, entry in (first.grant.secrets | first.signed).items()}
    identities = {
        "user": first,
        "other": Credentials(obtain_other, redactor, stays=True),
        "wrong": Credentials(lambda: Grant(wrong, first.grant.context)),
        "anonymous": Credentials(lambda: Grant({}, first.grant.context)),
        "throwaway": _Throwaway(obtain_throwaway if new_user else None, first.grant.context, redactor),
    }
    user_has_more = bool(first)
    for identity, credentials in identities.items():
        credentials.certificates = Certificates(identity, settings, api, user_has_more)
    return identities


class _Command:
    """One run may print two users. Each takes its part once, and runs the command again for the next."""

    def __init__(self, command: Command | None) -> None:
        self._command = command
        self._untaken: dict[int, Printed] = {}
        self._taken: set[int] = set()

    def take(self, index: int) -> Printed:
        if self._command and (index in self._taken or not self._taken):
            printed = run_command(self._command)
            self._untaken = {number: Printed((user,), printed.lifetime) for number, user in enumerate(printed.users)}
        self._taken.add(index)
        return self._untaken.pop(index, Printed(((),)))


def _called(given: object) -> object:
    """A callable without parameters gives credentials; one that takes the request is an auth object."""
    if not callable(given):
        return given
    try:
        inspect.signature(given).bind()
    except TypeError:
        return given
    try:
        result = given()
        if inspect.isawaitable(result):
            from pytest_apifuzz.wire.loops import wait_for

            return wait_for(result)
    except Exception as error:
        # Otherwise each item would try the same login, which may lock the account.
        raise UsageError(f"the callable that gives the credentials failed:\n{describe(error).traceback}") from error
    return result


def _entries(given: object) -> list[Entry]:
    match given:
        case None:
            return []
        case Mapping():
            return [entry for name, value in given.items() for entry in header_entries(str(name), str(value))]
        case tuple([str(name), str(password)]) if ":" not in name:
            return [Entry("header", "Authorization", basic(f"{name}:{password}"))]
        case str() if ":" in given:
            return header_entries(*given.split(":", 1))
        case list() | tuple():
            return [entry for line in given for entry in _entries(dict([line]) if isinstance(line, tuple) else line)]
    raise UsageError(
        "credentials must be a mapping of headers, a (user, password) pair, a requests auth object, "
        f"or a callable that gives one of these; got a {type(given).__name__}"
    )


def basic(pair: str) -> str:
    return "Basic " + base64.b64encode(pair.encode()).decode()


def _by_place(entries: Iterable[Entry]) -> dict[Place, Entry]:
    return {(entry.location, entry.name.lower()): entry for entry in entries}


def _with_csrf(entries: list[Entry]) -> list[Entry]:
    """Repeat a CSRF cookie in its header, as a page's script would, unless that header is given."""
    cookies = [entry for entry in entries if entry.location == "cookie" and entry.name.lower() in _CSRF_HEADERS]
    echoes = [Entry("header", _CSRF_HEADERS[name.lower()], unquote(value)) for _, name, value in cookies]
    return [echo for echo in echoes if echo.value.isprintable()] + entries


def _sorted_out(
    entries: list[Entry], declared: frozenset[Place], has_others: bool
) -> tuple[dict[Place, Entry], dict[Place, Entry]]:
    """Credentials, and the rest. If no name is known as a credential, any unfamiliar header is taken for one."""
    given = _by_place(entries)
    secret = {place for place in given if place[0] != "header" or place in declared or is_credential(place[1])}
    if not secret and not has_others:
        secret = {place for place in given if not _CONTEXT_HEADER.search(place[1])}
    return {p: e for p, e in given.items() if p in secret}, {p: e for p, e in given.items() if p not in secret}


def _spoiled(entry: Entry) -> Entry:
    """Not the real user's name with a wrong password, which could lock the account."""
    scheme, space, _ = entry.value.partition(" ")
    if scheme.lower() == "basic":
        return entry._replace(value=basic(f"{_WRONG}:{_WRONG}"))
    return entry._replace(value=f"{scheme} {_WRONG}" if space and scheme.isalpha() else _WRONG)


def _put(entry: Entry, outgoing: Outgoing) -> None:
    location, name, value = entry
    if location == "header":
        outgoing.set_header(name, value)
    elif location == "cookie":
        pairs = [pair.strip() for pair in outgoing.headers.get("cookie", ("", ""))[1].split(";")]
        kept = [pair for pair in pairs if pair and pair.partition("=")[0] != name]
        outgoing.set_header("Cookie", "; ".join([f"{name}={value}", *kept]))
    else:
        path, _, query = outgoing.target.partition("?")
        kept = [pair for pair in query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
        outgoing.target = f"{path}?" + "&".join([*kept, f"{quote(name, safe='')}={quote(value, safe='')}"])


def _sign(auth: Callable[[Any], Any], outgoing: Outgoing) -> dict[Place, Entry]:
    """Let a `requests` auth object change the request, and return what it added."""
    from pytest_apifuzz.wire.live import prepared

    request = prepared(outgoing)
    request = auth(request) or request
    added = []
    for name, value in request.headers.items():
        text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        if outgoing.headers.get(name.lower(), ("", None))[1] != text:
            outgoing.set_header(name, text)
            added += [] if _CONTEXT_HEADER.search(name) else [Entry("header", name, text)]
    before, outgoing.target = outgoing.target, re.sub("^[^/]*//[^/]*", "", request.url or "")
    pairs = set(outgoing.target.partition("?")[2].split("&")) - {"", *before.partition("?")[2].split("&")}
    added += [Entry("query", *map(unquote_plus, pair.partition("=")[::2])) for pair in sorted(pairs)]
    outgoing.body = request.body.encode() if isinstance(request.body, str) else request.body or b""
    outgoing.hooks = request.hooks["response"]
    return _by_place(added)
