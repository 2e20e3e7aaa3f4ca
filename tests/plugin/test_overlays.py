import json

from tests.plugin.notes import LABELS


def removing(path):
    return json.dumps({"overlay": "1.0.0", "actions": [{"target": f"$.paths['{path}']", "remove": True}]})


def test_overlays_reach_a_served_document_and_the_replay_command(project):
    project.service.buggy = True
    project.write("a.json", removing("/vault"))
    project.write("b.json", removing("/nope"))
    overlays = "--apifuzz-overlay=a.json", "--apifuzz-overlay=b.json"
    result = project.fuzz("--apifuzz-spec=/openapi.json", *overlays, "-k", "createNote or openVault")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["apifuzz: action 1 of b.json matches nothing: *nope*", f"*Replay: * {' '.join(overlays)} --apifuzz-replay=*"]
    )


def test_a_missing_overlay_is_a_usage_error(project):
    result = project.fuzz("--apifuzz-overlay=gone.yaml")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["*cannot read the overlay *gone.yaml*"])


def test_the_projects_overlay_is_not_for_a_markers_other_document(project):
    project.write("pyproject.toml", '[tool.apifuzz]\nspec = "openapi.json"\noverlay = "a.json"\nurl = "<URL>"')
    project.write("a.json", removing("/vault"))
    project.write("other.json", (project.path / "openapi.json").read_text())
    tests = [f"@pytest.mark.apifuzz(spec='../{name}.json')\ndef test_{name}(): ..." for name in ("openapi", "other")]
    project.write("tests/test_it.py", "\n".join(["import pytest", *tests]))
    collected = project.collected()
    counts = [sum(name in line for line in collected) for name in ("test_openapi", "test_other")]
    assert counts == [len(LABELS) - 1, len(LABELS)]
