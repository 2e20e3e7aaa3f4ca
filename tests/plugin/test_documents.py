"""Where a document comes from, and what its operations are marked with."""

import copy
import json

import pytest

from pytest_apifuzz.settings import relative_to
from tests.plugin.notes import DOCUMENT


def test_deprecated_operations_carry_a_registered_marker(project):
    document = copy.deepcopy(DOCUMENT)
    document["paths"]["/vault"]["get"]["deprecated"] = True
    document["paths"]["/health"]["get"]["deprecated"] = False
    project.write("openapi.json", json.dumps(document))
    options = "--apifuzz-spec=openapi.json", "--strict-markers", "-m"
    assert project.collected(*options, "deprecated") == ["apifuzz::GET /vault"]
    assert len(project.collected(*options, "not deprecated")) == 4
    project.run("--markers").stdout.fnmatch_lines(["@pytest.mark.deprecated: *"])


@pytest.mark.parametrize("path", ["/api/schema/", "/api/schema/?format=json", "/api//schema/./", "/"])
def test_a_path_on_the_target_stays_as_it_was_typed(tmp_path, path):
    assert relative_to(tmp_path, {"spec": path})["spec"] == path


@pytest.mark.parametrize("where", ["marker", "option", "file"])
def test_a_served_document_keeps_its_last_slash(project, where):
    answer = project.service.answer
    project.service.answer = lambda method, path, *rest: (
        (200, DOCUMENT) if path == "/api/schema/" else answer(method, path, *rest)
    )
    if where == "marker":
        project.write("test_api.py", "import pytest\n@pytest.mark.apifuzz(spec='/api/schema/')\ndef test_api(): ...")
    if where == "file":
        project.write("pyproject.toml", "[tool.apifuzz]\nspec = '/api/schema/'")
    options = {"marker": [], "option": ["--apifuzz-spec=/api/schema/"], "file": ["--apifuzz"]}[where]
    assert len(project.collected(f"--apifuzz-url={project.url}", *options)) == 5


def test_a_target_of_an_unknown_kind_is_refused_in_whole_sentences(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef apifuzz_target(): return {1: 2}")
    result = project.quickly("--apifuzz-spec=/api/schema/")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(["the target must be a base URL*got a dict", "(There is no file /api/schema/, so *"])
