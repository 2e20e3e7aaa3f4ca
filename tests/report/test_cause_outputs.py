import json
from pathlib import Path

import pytest

from pytest_apifuzz.report import markdown, page, sarif
from pytest_apifuzz.wire.messages import Crash, Response, Site
from tests.report.examples import finding, results

YAML = "openapi: 3.0.0\npaths:\n  /posts/{id}/x:\n    put: {}\n  '/posts/{id}':\n    get: {}\n    put: {}\n"
JSON = json.dumps({"paths": {"/posts/{id}/x": {"put": {}}, "/posts/{id}": {"get": {}, "put": {}}}}, indent=1)


def places(run):
    (found,) = json.loads(sarif.render(run, Path("out")))["runs"]
    locations = [result["locations"][0]["physicalLocation"] for result in found["results"]]
    return [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in locations]


@pytest.mark.parametrize(("text", "line"), [(YAML, 7), (JSON, 8), (JSON.replace("\n", ""), 1)])
def test_sarif_points_at_the_site_or_else_at_the_operation(tmp_path, monkeypatch, text, line):
    for folder in ".git", "api/app":
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "api")
    Path("my api").write_text(text)
    Path("app/db.py").touch()
    crash = Crash("E in save", "", "E", "no", Site("/srv/api/app/db.py", 41, "save"), "a")
    found = finding(response=Response(500, crash=crash)), finding(oracle="content-type")
    assert places(results(*found, document=str(tmp_path / "api/my api"))) == [
        ("api/app/db.py", 41),
        ("api/my%20api", line),
    ]


def test_sarif_has_one_result_for_a_cause_whose_fingerprint_no_operation_changes():
    runs = [results(finding(), finding("GET /a")), results(finding("GET /b", state="known"))]
    (new,), (known,) = (json.loads(sarif.render(run, Path("out")))["runs"][0]["results"] for run in runs)
    assert new["partialFingerprints"] == known["partialFingerprints"]
    assert ("suppressions" in new, "suppressions" in known) == (False, True)


def test_text_from_the_api_stays_code_in_markdown():
    hostile = "`` @all <img src=x> ```"
    text = markdown.render(results(finding(summary=hostile, response=Response(500, (), b"a\n```\n# b"))), Path("out"))
    assert f"### High: ```` {hostile} ````" in text
    assert text.count("\n````") == 2


def test_markdown_fits_a_comment():
    run = results(*(finding(oracle="content-type", summary=f"fault {n}") for n in range(900)))
    text = markdown.render(run, Path("out"))
    assert len(text) < 65_536
    assert text.startswith("## apifuzz: 900 new causes")
    assert text.endswith("more causes, in report.json.\n")


@pytest.mark.parametrize("writer", [markdown, page, sarif])
def test_each_output_gives_the_verdict_and_a_command(writer):
    run = results(finding(), verdict="every secured operation refused", replay_command=("pytest", "-m", "it"))
    text = writer.render(run, Path("out"))
    assert "every secured operation refused" in text
    assert "pytest -m it --apifuzz-replay=out/bugs/" in text
