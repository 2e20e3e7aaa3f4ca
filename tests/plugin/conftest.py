import json

import pytest

# pytester forgets the modules that an in-process run imports; these would be imported anew for each.
import pytest_apifuzz.plugin.document_run
import pytest_apifuzz.plugin.session
import pytest_apifuzz.replay.player
import pytest_apifuzz.wire.live
import pytest_apifuzz.wire.wsgi  # noqa: F401
from tests.plugin.notes import DOCUMENT, Notes
from tests.servers import serve

UNUSED_PLUGINS = "-p no:asyncio -p no:anyio -p no:xdist -p no:hypothesispytest -p no:django"


class Project:
    """A folder with openapi.json, and the service that it describes."""

    def __init__(self, pytester, service, url):
        self.pytester, self.path, self.service, self.url = pytester, pytester.path, service, url
        self.write("openapi.json", json.dumps(DOCUMENT))

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("<URL>", self.url))
        return path

    def run(self, *arguments):
        return self.pytester.runpytest_inprocess(*UNUSED_PLUGINS.split(), "-rA", *arguments, no_reraise_ctrlc=True)

    def quickly(self, *arguments):
        return self.run("--apifuzz-phases=reach,sweep", "--apifuzz-cases=40", "--apifuzz-seed=1", *arguments)

    def fuzz(self, *arguments):
        return self.quickly("--apifuzz-spec=openapi.json", f"--apifuzz-url={self.url}", *arguments)

    def collected(self, *arguments):
        lines = self.run("--collect-only", "-q", *arguments).outlines
        return [line for line in lines if "::" in line]

    def report(self, folder=".apifuzz"):
        return json.loads((self.path / folder / "report.json").read_text())

    def bugs(self):
        return sorted(self.path.glob(".apifuzz/bugs/*.replay.yaml"))


@pytest.fixture
def service():
    return Notes()


@pytest.fixture
def project(pytester, service, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with serve(service) as url:
        yield Project(pytester, service, url)
