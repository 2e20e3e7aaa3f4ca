"""Settings as pytest sees them: files, then a marker's keywords, then the command line."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pytest

from pytest_apifuzz.options import OPTIONS, shell_variable
from pytest_apifuzz.settings import Settings, load_settings
from pytest_apifuzz.settings_files import project_layers, relative_to

_CONNECTION_OPTIONS = (
    *("app", "remote-refs", "timeout", "settle", "rate-limit", "auth-interval", "oauth-token-url"),
    *("insecure", "ca-bundle", "client-cert", "client-key", "other-client-cert", "other-client-key"),
    *("tls-profile", "http1"),
)
_SELECTING_OPTIONS = ("include", "exclude", "ignore-drift", "volatile-headers")
_SECRET_OPTIONS = (
    *("basic-auth", "other-basic-auth", "oauth-user", "other-oauth-user", "oauth-client"),
    *("auth-command", "other-auth-command", "proxy"),
)


@dataclass(frozen=True)
class Source:
    """Who asked for a group of items: a marked test, or by default the options. Plain data, to cross xdist."""

    test: str = ""
    """The marked test's node id."""
    folder: str = "."
    """Its folder, relative to the root."""
    keywords: Mapping[str, Any] = field(default_factory=dict, repr=False)
    subfolder: str = ""
    """Keeps its results apart from those of the run's other documents."""


class Configuration:
    """Everything here may raise `UsageError`."""

    def __init__(self, config: pytest.Config, seed: int) -> None:
        self._config = config
        self.records: bool = config.getoption("--apifuzz-record")
        self._seed = 0 if self.records else seed
        self._here = config.invocation_params.dir
        self._apps: dict[str, object] = {}
        self._typed = {name: value for name in OPTIONS if (value := config.getoption(f"--apifuzz-{name}")) is not None}
        self.options = relative_to(self._here, self._typed)

    @cached_property
    def files(self) -> list[dict[str, Any]]:
        root, named = self._config.rootpath, self._config.getoption("--apifuzz-config")
        return project_layers(root if (root / "pyproject.toml").is_file() else self._here, named and self._here / named)

    @cached_property
    def base(self) -> Settings:
        return self.settings(Source())

    def settings(self, source: Source) -> Settings:
        keywords = self._keywords(source)
        defaults = {"seed": self._seed, "out": self._here / ".apifuzz"}
        # The project's overlays are for the project's document.
        specs = [layer["spec"] for layer in (*self.files, keywords) if layer.get("spec")]
        if "spec" in keywords and len(set(map(os.path.normpath, specs[-2:]))) > 1:
            keywords = {"overlay": (), **keywords}
        # A marker's document is what the test is about, so there alone the command line does not win.
        settings = load_settings(defaults, *self.files, keywords, self.options, {"spec": keywords.get("spec")})
        if self.records:  # A recording must not depend on the machine's speed.
            settings = settings.model_copy(update={"time": None})
        if source.subfolder:
            return settings.model_copy(update={"run_name": os.path.join(settings.run_name or "", source.subfolder)})
        return settings

    def must_repeat(self, source: Source) -> bool:
        """Whether the run has to send what an earlier one like it sent."""
        return self.records or any("seed" in layer for layer in (*self.files, source.keywords, self.options))

    def asks_to_fuzz(self) -> bool:
        named_file_has_spec = self._config.getoption("--apifuzz-config") and "spec" in self.files[-1]
        asked = self._config.getoption("--apifuzz") or "spec" in self.options
        return bool(asked or (named_file_has_spec and "replay" not in self.options))

    def default_target(self) -> object:
        return self.named_target(Source()) or self._target(self.base, self.base.model_fields_set)

    def named_target(self, source: Source) -> object:
        """A target on the command line or in the marker, either of which wins over the fixture."""
        for layer in self.options, source.keywords:
            if layer.keys() & {"app", "url"}:
                return self._target(self.settings(source), layer)
        return None

    def replay_command(self, source: Source, url: str | None) -> list[str]:
        return self._command(source, url, ["-m", "apifuzz_replay"])

    def record_command(self, source: Source) -> list[str]:
        folder = [f"--apifuzz-baseline={self._typed['baseline']}"] if "baseline" in self._typed else []
        spec = [] if self.settings(source).spec else ["--apifuzz-spec=YOUR_DOCUMENT"]
        more = [*folder, *spec, "--apifuzz-record"]
        same = [f"--apifuzz-{name}={value}" for name in _SELECTING_OPTIONS for value in self._typed.get(name, ())]
        same += ["--apifuzz-read-only"] * ("read-only" in self._typed)
        return [*self._command(source, self.options.get("url"), ["-m", "apifuzz_baseline"]), *same, *more]

    def _command(self, source: Source, url: str | None, selection: list[str]) -> list[str]:
        """How to run pytest against the same target again. Secrets are left to environment variables."""
        if source.test:
            path, _, names = source.test.partition("::")
            words = [f"{os.path.relpath(self._config.rootpath / path, self._here)}::{names}"]
        else:
            given = self._config.args[:1] if self._config.args_source == pytest.Config.ArgsSource.ARGS else []
            words = [*(argument.partition("::")[0] for argument in given), *selection]
        options = self._typed
        # With the document, mending the document is a mend too.
        shown = [("spec", None if source.test else options.get("spec")), ("url", url)]
        shown += [(name, path) for name in ("overlay", "source") for path in options.get(name, ())]
        shown += [("config", self._config.getoption("--apifuzz-config"))]
        shown += [(name, options.get(name)) for name in _CONNECTION_OPTIONS]
        shown += [(name, _variable(f"apifuzz-{name}")) for name in _SECRET_OPTIONS if name in options]
        for name, prefix in ("header", ""), ("other-header", "other-"):
            headers = [line.partition(":")[0].strip() for line in options.get(name, ())]
            shown += [(name, f"{header}: {_variable(prefix + header)}") for header in headers]
        words += [f"--apifuzz-{name}" + ("" if value is True else f"={value}") for name, value in shown if value]
        words += (
            [f"--apifuzz-oauth-scope={options['oauth-scope']}"] if "oauth-scope" in options else []
        )  # even if empty
        return ["pytest", *words]

    def _keywords(self, source: Source) -> dict[str, Any]:
        return relative_to(self._config.rootpath / source.folder, source.keywords)

    def _target(self, settings: Settings, given: Mapping[str, Any] | set[str]) -> object:
        if "app" not in given or not settings.app:
            return settings.url
        if settings.app not in self._apps:
            from pytest_apifuzz.wire.targets import load_app

            self._apps[settings.app] = load_app(settings.app)
        return self._apps[settings.app]


def _variable(name: str) -> str:
    return "${" + shell_variable(name) + "}"
