import json

import pytest

from tests.plugin.conftest import Project
from tests.servers import serve

USERS = "--apifuzz-header=Authorization: Bearer alice-token", "--apifuzz-other-header=Authorization: Bearer bob-token"


class Gate(Project):
    """A project whose service can be replaced, as a pull request would."""

    def __init__(self, pytester, url):
        super().__init__(pytester, None, url)
        self.folder = self.path / "baseline"

    def deploy(self, service):
        self.service = service
        self.write("openapi.json", json.dumps({"openapi": "3.1.0", "info": {"title": "Shop"}, **service.document}))

    def options(self):
        target = "--apifuzz-spec=openapi.json", f"--apifuzz-url={self.url}", "--apifuzz-settle=0"
        return *target, *USERS, "--apifuzz-baseline=baseline", "-m", "apifuzz_baseline"

    def record(self, service, *arguments):
        self.deploy(service)
        return self.run(*self.options(), "--apifuzz-record", "--apifuzz-phases=reach,checks", *arguments)

    def check(self, service, *arguments):
        self.deploy(service)
        return self.run(*self.options(), *arguments)

    def changes(self):
        return [f"{change['kind']}: {change['title']}" for change in self.report()["changes"]]

    def files(self):
        return {path.name: path.read_text() for path in self.folder.iterdir()}

    def restore(self, files):
        for name, text in files.items():
            self.write(f"baseline/{name}", text)


@pytest.fixture
def gate(pytester, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with serve(lambda environ, start_response: gate.service(environ, start_response)) as url:
        gate = Gate(pytester, url)
        yield gate
