"""One typed, frozen set of settings, from files and options."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from pytest_apifuzz.errors import BadSettings, UsageError
from pytest_apifuzz.settings_files import dashed
from pytest_apifuzz.settings_files import project_layers as project_layers
from pytest_apifuzz.settings_files import read_settings_file as read_settings_file
from pytest_apifuzz.settings_files import relative_to as relative_to
from pytest_apifuzz.spelling import nearest as nearest

Phase = Literal["reach", "sweep", "fuzz", "sequences", "checks", "guided"]
Access = Literal["owner", "privileged", "signed-in", "public"]
LogLevel = Literal["debug", "info", "warning", "error"]
DEFAULT_SETTLE = 2
ORACLES = (
    *("server-error", "no-response", "auth-ignored", "data-leak", "injection", "cross-user", "mass-assignment"),
    *("race", "use-after-delete", "leaked-create", "refused-write", "side-effect", "wrong-parent", "not-idempotent"),
    *("precondition-ignored", "paging", "filtering", "sorting", "broken-link", "lost-write", "query-growth"),
    *("invalid-accepted", "valid-refused"),
    *("response-schema", "response-format", "response-headers", "content-type", "undocumented-status"),
)
"""The built-in oracles, the gravest first."""
CRASHES = ORACLES[:2]
ANSWER_ORACLES = (*CRASHES, *ORACLES[ORACLES.index("invalid-accepted") :])
"""Those that a replay judges without a relation."""
OPT_IN_ORACLES = ("valid-refused", "response-format")
_LOCATIONS = ("path", "query", "header", "cookie", "body")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _comma_separated(value: Any) -> Any:
    return [word.strip().lower() for entry in _listed(value) for word in str(entry).split(",") if word.strip()]


def _header_lines(value: Any) -> Any:
    return [f"{name}: {text}" for name, text in value.items()] if isinstance(value, dict) else _listed(value)


def _header_line(line: str) -> str:
    # The line may hold a secret, so the message does not quote it.
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+ *:[\t -~\x80-\xff]*", line.strip(), re.ASCII):
        raise ValueError('write a header as "Name: value", on one line and in Latin-1')
    return line.strip()


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


def _http_url(text: str) -> str:
    if not re.match(r"https?://[^/\s]", text, re.IGNORECASE):
        raise ValueError("write a URL that starts with http:// or https://")
    if re.search("[?#]", text):
        raise ValueError("paths are appended to this URL, so it can have no ? or #")
    return text.rstrip("/")


def _user_and_password(text: str) -> str:
    if not re.match("[^:]+:", text):
        raise ValueError("write USER:PASSWORD")
    return text


def _token_url(text: str) -> str:
    if not re.fullmatch(r"(https?://[\w.:\[\]-]+|(?=/[^/]))(/[^\s#]*)?", text, re.IGNORECASE):
        raise ValueError("write an http:// or https:// URL without a password, or a path on the target such as /token")
    return text


def named_path(path: Any) -> Any:
    """An empty shell variable would otherwise stand for the whole working folder."""
    if path == "":
        raise ValueError('the path is empty; for the working folder, write "."')
    return path


_Path = Annotated[Path, BeforeValidator(named_path)]


def _file_name(text: str) -> str:
    if re.search(r"[/\\\0]|^\.*$", text):
        raise ValueError(f"{text!r} must be a plain name, without folders")
    return text


def _app_name(value: Any) -> Any:
    if callable(value):
        raise ValueError('write "MODULE:NAME", or return the app itself from the apifuzz_target fixture')
    return value


def _proxy_url(text: str) -> str:
    if not re.match(r"(https?|socks5h?)://[^/\s]", text, re.IGNORECASE):
        raise ValueError("write a URL that starts with http://, https://, socks5:// or socks5h://")
    # Any parser's own complaint would quote a piece of the password.
    if not re.fullmatch(r"\w+://([^/?#]*@)?([\w.-]+|\[[\w:.%]+\])(:[0-9]{1,5})?/?", text):
        raise ValueError("write SCHEME://[USER:PASSWORD@]HOST:PORT, and percent-encode any / ? # in the password")
    return text


def plain_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values by name, as they would be in JSON: a UUID or a date becomes text. Raises `ValueError`."""
    plain: dict[str, Any] = {}
    for name, given in values.items():
        value = given.get_secret_value() if isinstance(given, SecretStr) else given
        try:
            plain[name] = value if isinstance(value, bytes) else TypeAdapter(Any).dump_python(value, mode="json")
        except ValueError:
            raise ValueError(f"{name!r} is of type {type(value).__name__}, which has no form in JSON") from None
    return plain


def _dotted(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without quotes around it, TOML reads `path.id` as a table."""
    tables = {name: table for name, table in values.items() if name in _LOCATIONS and isinstance(table, Mapping)}
    rest = {name: value for name, value in values.items() if name not in tables}
    return rest | {f"{name}.{key}": value for name, table in tables.items() for key, value in table.items()}


def _with_implied_phases(phases: tuple[str, ...]) -> tuple[str, ...]:
    return (*phases, "checks") if "sequences" in phases and "checks" not in phases else phases


def _operation_pattern(pattern: str) -> str:
    if not re.fullmatch(r"\s*([A-Za-z]+|\*)\s+[/*]\S*\s*|\*", pattern):
        raise ValueError(f'write {pattern!r} as a method and a path, such as "GET /users" or "* /items*"')
    return pattern


def plain_label(text: str) -> str:
    """`METHOD /path`, however it was typed."""
    method, _, path = " ".join(text.split()).partition(" ")
    return f"{method.upper()} {path}" if path else text.strip()


def names_operation(pattern: str, label: str) -> bool:
    """`*` stands for any text."""
    return bool(re.fullmatch(".*".join(map(re.escape, plain_label(pattern).split("*"))), plain_label(label)))


_T = TypeVar("_T")
Repeated = Annotated[tuple[_T, ...], BeforeValidator(_listed)]
Words = Annotated[tuple[_T, ...], BeforeValidator(_comma_separated)]
Headers = Annotated[tuple[Annotated[str, AfterValidator(_header_line)], ...], BeforeValidator(_header_lines)]
Regex = Annotated[str, AfterValidator(_regex)]
Values = Annotated[Mapping[str, Any], AfterValidator(_dotted), AfterValidator(plain_values)]


class _SettingsTable(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, alias_generator=lambda name: name.replace("_", "-"), defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        known = [name.replace("_", "-") for name in cls.model_fields]
        for key in dashed(table):
            if key not in known:
                raise ValueError(f"unknown key {key!r}; {nearest(key, known)}")
        return dashed(table)


class IgnoreRule(_SettingsTable):
    """Silences the findings that match every key given."""

    reason: str = Field(min_length=1)
    operation: str | None = None
    oracle: str | None = None
    field: str | None = None
    cause: str | None = None
    status: int | None = None


class ClientCert(_SettingsTable):
    """The certificate that is pinned to one host."""

    cert: _Path
    key: _Path | None = None


class Command(_SettingsTable):
    """A line for the shell, with the folder that its paths are relative to."""

    line: str = Field(repr=False)
    folder: _Path | None = None


def _command(value: Any) -> Any:
    return value if isinstance(value, Mapping) else {"line": value} if value else None


class OperationSettings(_SettingsTable):
    """What one operation may override."""

    cases: PositiveInt = 100
    phases: Annotated[Words[Phase], AfterValidator(_with_implied_phases)] = get_args(Phase)
    timeout: PositiveFloat = 10
    settle: NonNegativeFloat | None = None
    enable: Words[str] = ()
    disable: Words[str] = ()
    strict: bool = False
    values: Values = {}

    def checks(self, oracle: str) -> bool:
        return oracle not in self.disable and (oracle in self.enable or oracle not in OPT_IN_ORACLES)


class Settings(OperationSettings):
    spec: str | None = None
    url: Annotated[str, AfterValidator(_http_url)] | None = None
    app: Annotated[str | None, BeforeValidator(_app_name)] = None
    overlay: Repeated[_Path] = ()
    remote_refs: bool = False

    header: Headers = Field((), repr=False)
    other_header: Headers = Field((), repr=False)
    basic_auth: str | None = Field(None, repr=False)
    other_basic_auth: str | None = Field(None, repr=False)
    oauth_user: Annotated[str, AfterValidator(_user_and_password)] | None = Field(None, repr=False)
    other_oauth_user: Annotated[str, AfterValidator(_user_and_password)] | None = Field(None, repr=False)
    oauth_client: str | None = Field(None, repr=False)
    oauth_token_url: Annotated[str, AfterValidator(_token_url)] | None = None
    oauth_scope: Annotated[str, BeforeValidator(lambda scopes: " ".join(map(str, _listed(scopes))))] | None = None
    auth_command: Annotated[Command | None, BeforeValidator(_command)] = None
    other_auth_command: Annotated[Command | None, BeforeValidator(_command)] = None
    auth_interval: PositiveFloat | None = None

    insecure: bool = False
    ca_bundle: _Path | None = None
    client_cert: _Path | None = None
    client_key: _Path | None = None
    client_certs: Mapping[str, ClientCert] = {}
    other_client_cert: _Path | None = None
    other_client_key: _Path | None = None
    proxy: Annotated[str, AfterValidator(_proxy_url)] | None = Field(None, repr=False)
    tls_profile: str | None = None
    http1: bool = False
    rate_limit: PositiveFloat | None = None
    concurrency: Annotated[int, Field(ge=1, le=256)] | None = None
    transient: Words[int] = (502, 503, 504)

    time: PositiveFloat | None = None
    seed: int | None = None
    strategy: Words[str] = ()
    sorter: str = "dynamic"
    qualifiable_names: Words[str] = ("id", "name")
    pinned: Values = {}

    include: Repeated[Regex] = ()
    exclude: Repeated[Regex] = ()
    read_only: bool = False
    disposable: bool = False
    operations: Mapping[str, OperationSettings] = {}
    access: Mapping[Annotated[str, AfterValidator(_operation_pattern)], Access] = {}

    min_reached: Annotated[float, Field(ge=0, le=100)] | None = None
    replay: Repeated[_Path] = ()
    baseline: _Path | None = None
    allow_additive: bool = False
    known: _Path | None = None
    server_log: _Path | None = None
    source: Repeated[_Path] = ()
    ignore: Repeated[IgnoreRule] = ()
    out: _Path = Path(".apifuzz")
    run_name: Annotated[str, AfterValidator(_file_name)] | None = None
    write: Words[str] = ()
    write_passing: bool = False

    verbatim: bool = False
    origin: Words[str] = ()
    escapes: Literal["auto", "python", "plain"] = "auto"
    clean_up: bool = False
    ignore_drift: Repeated[str] = ()
    volatile_headers: Words[str] = ()
    captured_credentials: bool = False
    captured_bodies: bool = False
    any_origin: bool = False
    graph_file: Annotated[str, AfterValidator(_file_name)] = "graph.dot"
    log_level: Annotated[LogLevel, BeforeValidator(lambda level: str(level).lower())] = "info"

    @property
    def folder(self) -> Path:
        """Where this run's results go."""
        return self.out / (self.run_name or "")

    def for_operation(self, label: str) -> Self:
        override = self.operations.get(label)
        if override is None:
            return self
        update = {name: getattr(override, name) for name in override.model_fields_set}
        update["values"] = {**self.values, **override.values}
        update["phases"] = tuple(phase for phase in self.phases if phase in override.phases)
        update["time"] = None if "cases" in update else self.time
        update["enable"] = self.enable + override.enable
        update["disable"] = tuple(name for name in self.disable if name not in override.enable) + override.disable
        return self.model_copy(update=update)

    def access_to(self, label: str) -> Access | None:
        """The last rule that matches wins."""
        return next(
            (rule for pattern, rule in reversed([*self.access.items()]) if names_operation(pattern, label)), None
        )

    def selects(self, method: str, path: str) -> bool:
        """Whether this operation gets an item. One that is merely not included may still serve as set-up."""
        return not self.bars(method, path) and (not self.include or _matches(self.include, method, path))

    def bars(self, method: str, path: str) -> bool:
        """Whether this request may never be sent."""
        return (self.read_only and method not in ("GET", "HEAD", "OPTIONS")) or _matches(self.exclude, method, path)

    def idle_exclusions(self, routes: Sequence[tuple[str, str]]) -> list[str]:
        """Those that match none of these (method, path) pairs."""
        return [pattern for pattern in self.exclude if not any(_matches([pattern], *route) for route in routes)]


def _matches(patterns: Iterable[str], method: str, path: str) -> bool:
    return any(re.search(pattern, path) or re.search(pattern, f"{method} {path}") for pattern in patterns)


def load_settings(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win, except that exclusions add up. None stands for "not given"."""
    merged: dict[str, Any] = {}
    exclusions: list[str] = []
    for layer in layers:
        given = {key: value for key, value in dashed(layer).items() if value is not None}
        exclusions += _listed(given.pop("exclude", []))
        if "url" in given:
            merged.pop("app", None)  # An app would win over the URL, which then gives only its base path.
        if "cases" in given:
            merged.pop("time", None)  # It would win over the count.
        merged |= given
    try:
        return Settings.model_validate(_expanded({**merged, "exclude": exclusions}))
    except ValidationError as error:
        problems = [
            ([key for key in problem["loc"] if isinstance(key, str)], problem["msg"].replace("Value error, ", ""))
            for problem in error.errors()
        ]
        raise BadSettings(problems) from None


def _expanded(value: Any) -> Any:
    """Fill in `${NAME}` from the environment."""

    def lookup(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UsageError(f"the settings use ${{{match[1]}}}, but that environment variable is not set")
        return os.environ[match[1]]

    if isinstance(value, str):
        return re.sub(r"\$\{(\w+)\}", lookup, value)
    if isinstance(value, Mapping):
        return {key: _expanded(entry) for key, entry in value.items()}
    return [_expanded(entry) for entry in value] if isinstance(value, list | tuple) else value
