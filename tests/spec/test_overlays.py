import json

import pytest
from click.testing import CliRunner

from pytest_apifuzz.cli.main import main
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.spec.reader import load_api

DOCUMENT = """
openapi: 3.0.3
tags: [a, b, c, b]
paths:
  /a: {get: {responses: &shared {200: {description: OK}}}}
  /b: {get: {responses: *shared, parameters: [{name: q, in: query}]}}
"""
OK = {"200": {"description": "OK"}}


@pytest.fixture
def load(tmp_path):
    def load(*overlays):
        (tmp_path / "api.yaml").write_text(DOCUMENT)
        paths = [tmp_path / f"{number}.yaml" for number, _ in enumerate(overlays)]
        for path, given in zip(paths, overlays, strict=True):
            path.write_text(given if isinstance(given, str) else json.dumps({"overlay": "1.1.0", "actions": given}))
        return load_api(str(tmp_path / "api.yaml"), overlays=paths)

    return load


@pytest.mark.parametrize(
    ("action", "tags"),
    [
        ({"target": "$", "update": {"tags": ["d"]}}, "abcbd"),
        ({"target": "$", "update": {"tags": None}}, "abcb"),
        ({"target": "$.tags", "update": "d"}, "abcbd"),
        ({"target": "$.tags[?@ == 'b']", "update": "x"}, "axcx"),
        ({"target": "$.tags[1, 3, -1]", "remove": True, "update": "x"}, "ac"),
        ({"target": "$.tags", "remove": False}, "abcb"),
        ({"target": "$.tags", "copy": "$.tags"}, "abcbabcb"),
    ],
)
def test_an_action(load, action, tags):
    api = load([action])
    assert ("".join(api.data["tags"]), api.warnings) == (tags, ())


@pytest.mark.parametrize("status", ["['200']", "[200]"])
def test_an_update_of_an_anchored_part_changes_one_place(load, status):
    paths = load([{"target": f"$.paths['/a'].get.responses{status}", "update": {"x-seen": 1}}]).data["paths"]
    assert paths["/a"]["get"]["responses"] == {"200": {"description": "OK", "x-seen": 1}}
    assert paths["/b"]["get"]["responses"] == OK


def test_overlays_apply_in_order_and_what_one_put_in_two_places_is_not_shared(load):
    first = [{"target": "$.paths.*.get", "update": {"tags": ["all"]}}]
    api = load(first, [{"target": "$.paths['/a'].get.tags", "update": "own"}])
    assert [operation.tags for operation in api.operations] == [("all", "own"), ("all",)]


@pytest.mark.parametrize("target", ["$.paths['/c']", "$.openapi[0:1]"])
def test_a_target_that_matches_nothing_is_named(load, target):
    assert load([{"target": target, "remove": True}]).warnings == (f"action 1 of 0.yaml matches nothing: {target}",)


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        (DOCUMENT, 'no "overlay" key'),
        ("overlay: [", "neither JSON nor YAML"),
        ("overlay: 2.0.0", "version 2.0.0"),
        ("overlay: 1.0.0", 'no list of "actions"'),
        (["$"], 'action 1 has no "target"'),
        ([{"target": "$", "updat": {}}], "did you mean 'update'"),
        ([{"target": "$"}], "needs one of"),
        ([{"target": "$.tags", "remove": "no"}], "true or false"),
        ([{"target": "$", "remove": True}], "whole document"),
        ([{"target": "/paths", "remove": True}], "not a JSONPath"),
        ([{"target": "$.paths./a", "remove": True}], "not a JSONPath"),
        ([{"target": "$", "update": {"paths": ["/c"]}}], "paths is an object"),
        ([{"target": "$.tags", "copy": "$.paths.*"}], "matches 2"),
    ],
)
def test_a_bad_overlay_is_refused(load, overlay, message):
    with pytest.raises(UsageError, match=message) as raised:
        load(overlay)
    assert "0.yaml" in str(raised.value)


def test_a_command_applies_the_overlays_of_a_settings_file_in_another_folder(load, tmp_path):
    load([{"target": "$.paths['/a']", "remove": True}, {"target": "$.nothing", "remove": True}])
    (tmp_path / "own.toml").write_text('spec = "api.yaml"\noverlay = "0.yaml"')
    result = CliRunner().invoke(main, ["sample", "-n1", f"--config={tmp_path / 'own.toml'}"])
    assert [json.loads(line)["operation"] for line in result.stdout.splitlines()] == ["GET /b"]
    assert "action 2 of 0.yaml matches nothing: $.nothing" in result.stderr
