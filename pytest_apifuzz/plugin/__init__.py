"""The pytest entry point. Every run loads it, so it imports the rest only once apifuzz is asked for."""

from __future__ import annotations

import os
import time
from collections.abc import Generator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import pytest

from pytest_apifuzz.options import OPTIONS
from pytest_apifuzz.plugin import hooks

if TYPE_CHECKING:
    from pytest_apifuzz.plugin.session import FuzzSession
    from pytest_apifuzz.replay.player import ReplayResult

_SHARED = pytest.StashKey[dict[str, Any]]()
_SESSION = "apifuzz-session"
_MARKERS = ("apifuzz", "apifuzz_replay", "apifuzz_baseline")


def _session(config: pytest.Config) -> FuzzSession:
    session: FuzzSession | None = config.pluginmanager.get_plugin(_SESSION)
    if session is None:
        from pytest_apifuzz.plain_imports import plain_imports

        until_the_end = ExitStack()
        until_the_end.enter_context(plain_imports())
        config.add_cleanup(until_the_end.close)
        from pytest_apifuzz.plugin import session as module

        session = module.FuzzSession(config, **config.stash[_SHARED])
        config.pluginmanager.register(session, _SESSION)
    return session


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("apifuzz", "fuzzing an OpenAPI service")
    group.addoption("--apifuzz", action="store_true", help="test the document that the settings name as `spec`")
    group.addoption("--apifuzz-config", metavar="FILE", help="settings from a TOML file or from rtg_config.json")
    # No setting: in a file, it would keep the gate green for ever.
    group.addoption("--apifuzz-record", action="store_true", help="write or update the baseline, instead of comparing")
    for name, (metavar, description, repeats) in OPTIONS.items():
        kind = {"metavar": metavar, "action": "append" if repeats else "store"} if metavar else {"action": "store_true"}
        # Without `dest`, pytest would search all its options for each of ours, in every run.
        group.addoption(
            f"--apifuzz-{name}", dest=f"apifuzz_{name.replace('-', '_')}", help=description, default=None, **kind
        )


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "apifuzz(**settings): one test per operation of an OpenAPI document")
    config.addinivalue_line("markers", "apifuzz_replay(*patterns, expect='fixed', **settings): one test per stored bug")
    config.addinivalue_line("markers", "apifuzz_baseline(folder, **settings): one test per recorded operation")
    config.addinivalue_line("markers", "deprecated: an operation that its OpenAPI document calls deprecated")
    # Wall-clock time, because xdist workers share it with the controller.
    own = {"seed": int.from_bytes(os.urandom(3)), "started": time.time()}
    config.stash[_SHARED] = getattr(config, "workerinput", {}).get("apifuzz", own)
    config.pluginmanager.register(_Activator(config))


def _project_adds_tests(config: pytest.Config) -> bool:
    """Whether pyproject.toml adds tests to this run. Whoever names only files or tests wants just those."""
    if all(os.path.isfile(argument.partition("::")[0]) for argument in config.args):
        return False
    with suppress(OSError, ValueError, KeyError, TypeError):
        if "apifuzz" in (text := (config.rootpath / "pyproject.toml").read_text(encoding="utf-8-sig")):
            import tomllib

            return any(map(dict(tomllib.loads(text)["tool"]["apifuzz"]).get, ("replay", "baseline")))
    return False


def _markers(item: pytest.Item) -> list[pytest.Mark]:
    return [marker for marker in item.iter_markers() if marker.name in _MARKERS]


class _Activator:
    """Loads the real plugin at the first sign that this run uses apifuzz."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_sessionstart(self) -> None:
        options: tuple[str, ...] = ("--apifuzz", "--apifuzz-spec", "--apifuzz-replay", "--apifuzz-config")
        options += ("--apifuzz-baseline", "--apifuzz-record")
        if any(map(self.config.getoption, options)) or _project_adds_tests(self.config):
            _session(self.config).read_options()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pycollect_makeitem(self, obj: object) -> Generator[None, Any, Any]:
        made = yield
        if isinstance(made, list) and made and isinstance(test := made[0], pytest.Function):
            markers = _markers(test)
            if markers and all(_markers(other) == markers for other in made[1:]):
                return _session(self.config).expand(test, obj, markers) or made
        return made

    def pytest_report_collectionfinish(self) -> list[str]:
        typed = any(argument.startswith("--apifuzz-") for argument in self.config.invocation_params.args)
        if typed and not self.config.pluginmanager.has_plugin(_SESSION):
            return ["apifuzz: nothing is fuzzed without --apifuzz, --apifuzz-spec or a marked test"]
        return []

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if _markers(item):
            _session(self.config).check_expanded(item)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["apifuzz"] = self.config.stash[_SHARED]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if getattr(node, "workeroutput", {}).get("apifuzz_misused"):
            _session(self.config).misused = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # An xdist controller collects nothing: it learns of marked tests from their reports.
        if hasattr(report, "apifuzz"):
            _session(self.config).receive(*report.apifuzz)


@pytest.fixture(scope="session")
def apifuzz_target(pytestconfig: pytest.Config) -> object:
    """What apifuzz tests: a base URL, a WSGI or ASGI app, or the suite's own client. By default, as configured."""
    return _session(pytestconfig).configuration.default_target()


@pytest.fixture(scope="session")
def apifuzz_auth() -> object:
    """The user's credentials: headers, a requests auth object, or a callable that gives either."""
    return None


@pytest.fixture(scope="session")
def apifuzz_other_auth() -> object:
    """A second user's credentials, for cross-user checks."""
    return None


@pytest.fixture(scope="session")
def apifuzz_values() -> dict[str, Any]:
    """Known values by name (`tenant_id`, or `path.tenant_id`), used wherever that name occurs.

    A callable is a factory. It gives the key of a new resource, which apifuzz may change or delete.
    """
    return {}


@pytest.fixture(scope="session")
def apifuzz_new_user() -> object:
    """A callable that makes a user who may be changed or deleted, and gives that user's credentials."""
    return None


@pytest.fixture(scope="session")
def apifuzz_isolate() -> object:
    """A context-manager factory that wraps each scenario, such as a transaction that is rolled back."""
    return None


@pytest.fixture
def apifuzz_replay(request: pytest.FixtureRequest) -> ReplayResult:
    """The result of replaying the file of a test that is marked `apifuzz_replay`."""
    return _session(request.config).replayed(request)
