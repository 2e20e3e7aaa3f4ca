"""Findings are reported by cause, and a known bug excuses only itself."""

import json
import re
import subprocess
from contextlib import nullcontext

import pytest
from click.testing import CliRunner
from flask import Flask, request

from pytest_apifuzz.cli.main import main
from tests.plugin import five_causes
from tests.servers import serve
from tests.services import TEXT, members


@pytest.mark.parametrize("mode", ["in process", "live", "live with the log"])
def test_five_causes_in_64_operations_are_reported_as_five(project, monkeypatch, mode):
    monkeypatch.delenv("CI", raising=False)  # There pytest prints each failure twice.
    project.write("openapi.json", json.dumps(five_causes.document()))
    log = project.path / "server.log"
    with nullcontext() if mode == "in process" else serve(five_causes.make_app(log)) as url:
        target = f"--apifuzz-url={url}" if url else "--apifuzz-app=tests.plugin.five_causes:app"
        with_log = [f"--apifuzz-server-log={log}"] * ("log" in mode)
        result = project.quickly("--apifuzz-spec=openapi.json", target, *with_log, "--apifuzz-cases=100", "-rf")
    causes = project.report()["causes"]
    assert [len(cause["operations"]) for cause in causes] == [16] * 5
    functions = sorted(cause["site"]["function"] for cause in causes if cause["site"])
    assert functions == ([] if mode == "live" else ["insert", "language", "page", "price", "price"])
    result.assert_outcomes(failed=64)
    assert len(result.outlines) < 400
    assert result.stdout.str().count("  Cause: ") == 5

    assert CliRunner().invoke(main, ["accept", "--known=known"]).exit_code == 0
    assert len(list(project.path.glob("known/*"))) == 5
    app = "--apifuzz-app=tests.plugin.five_causes:app"
    again = project.quickly("--apifuzz-spec=openapi.json", app, "--apifuzz-known=known", "-k", "bee or koi")
    again.assert_outcomes(xfailed=8)


APP = """
from flask import Flask, request
app, calls = Flask("notes"), []

def store(text):
    if "\\0" in text or len(text) > 50:
        raise ValueError("the driver refuses it")

@app.post("/notes")
def create():
    body = request.get_json(silent=True)
    text = body.get("text") if isinstance(body, dict) else None
    if not isinstance(text, str) or len(text) > 20:
        return {}, 400
    store(text)
    return {}, 201
"""


class Notes:
    def __init__(self, project):
        self.project, self.versions = project, 0
        body = {"required": True, "content": {"application/json": {"schema": members("text", text=TEXT)}}}
        paths = {"/notes": {"post": {"requestBody": body, "responses": {"default": {"description": ""}}}}}
        project.write("openapi.json", json.dumps({"openapi": "3.0.3", "info": {"title": "Notes"}, "paths": paths}))

    def run(self, source=APP, *, live=False):
        self.project.write("notes_app.py", source + "#" * (len(source) % 7 + self.versions * 7))
        self.versions += 1
        exec(compile(source, "live.py", "exec"), module := {})
        with serve(module["app"]) if live else nullcontext() as url:
            target = f"--apifuzz-url={url}" if live else "--apifuzz-app=notes_app:app"
            return self.project.quickly("--apifuzz-spec=openapi.json", target, "--apifuzz-known=known")

    def accept(self, source=APP, *, live=False):
        self.run(source, live=live).assert_outcomes(failed=1)
        assert CliRunner().invoke(main, ["accept", "--known=known"]).exit_code == 0


@pytest.fixture
def notes(project):
    project.pytester.syspathinsert()
    return Notes(project)


@pytest.mark.parametrize("accepted_live", [False, True])
@pytest.mark.parametrize("live", [False, True])
def test_a_known_crash_excuses_only_itself(notes, accepted_live, live):
    notes.accept(live=accepted_live)
    notes.run("\n\n" + APP.replace("store", "write"), live=live).assert_outcomes(xfailed=1)
    result = notes.run(APP.replace(" or len(text) > 20", ""), live=live)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(['*when "text" has 51 characters*', "1 new finding, 1 known"])


TWO_FIELDS = APP.replace("    store(text)\n", '    store(text)\n    store(str(body.get("title", ""))[:20])\n')


def test_every_field_that_leads_to_a_crash_is_accepted_and_ignored_with_it(notes):
    path = notes.project.path / "openapi.json"
    path.write_text(path.read_text().replace('"properties": {', '"properties": {"title": {"type": "string"}, '))
    source = TWO_FIELDS.replace("or len(text) > 20", 'or len(text) > 20 or not isinstance(body.get("title", ""), str)')
    notes.accept(source)
    (found,) = notes.project.report()["findings"]
    notes.run(source, live=True).assert_outcomes(xfailed=1)
    assert len(notes.project.report()["findings"]) == 2
    next(notes.project.path.glob("known/*")).unlink()
    notes.project.write("pyproject.toml", f'[[tool.apifuzz.ignore]]\nfield = "{found["field"]}"\nreason = "later"\n')
    notes.run(source).assert_outcomes(passed=1)


def test_mended_means_that_the_operation_works_and_the_bug_is_gone(notes):
    notes.accept()
    notes.run(APP.replace("    store(text)\n", "    return {}, 404\n"))
    assert notes.project.report()["mended"] == []
    notes.run(APP.replace("    store(text)\n", "")).stdout.fnmatch_lines(["Known bug mended: known/*"])


def test_a_bug_that_never_recurred_is_not_called_mended(notes):
    once = APP.replace(
        "    store(text)\n", '    if "\\0" in text and not calls:\n        calls.append(1)\n        1 / 0\n'
    )
    notes.accept(once)
    assert [finding["reproduced"] for finding in notes.project.report()["findings"]] == [False]
    notes.run(once.replace("and not calls", "and calls")).assert_outcomes(passed=1)
    assert notes.project.report()["mended"] == []


def test_a_cause_is_not_mended_while_another_operation_has_it(project):
    source = APP + '\n@app.post("/memos")\ndef memo():\n    return create()\n'
    project.pytester.syspathinsert()
    notes = Notes(project)
    document = json.loads((project.path / "openapi.json").read_text())
    document["paths"]["/memos"] = document["paths"]["/notes"]
    project.write("openapi.json", json.dumps(document))
    notes.run(source).assert_outcomes(failed=2)
    CliRunner().invoke(main, ["accept", "--known=known"])
    for path in "/notes", "/memos":
        mended = source.replace("    store(text)\n", f'    request.path == "{path}" or store(text)\n')
        notes.run(mended).assert_outcomes(passed=1, xfailed=1)
        assert project.report()["mended"] == []


def shelves(key):
    """Its slugs are checked for length nowhere, and `key` says how a create names what it made."""
    app, made = Flask("shelves"), {}

    @app.post("/shelves")
    def create():
        body = request.get_json(silent=True)
        name = body.get("name") if isinstance(body, dict) else None
        if not isinstance(name, str) or name in made.values():
            return {}, 409
        made[slug := f"s{len(made)}x"] = name
        return ({"slug": slug}, 201) if key == "body" else ("", 201, {"Location": f"/shelves/{slug}"})

    @app.get("/shelves/<slug>")
    def read(slug):
        return {"name": made[slug]} if request.args.get("view") != "" else 1 / 0

    @app.delete("/shelves/<slug>")
    def delete(slug):
        made.pop(slug, None) and made.update({f"gone {slug}": None})
        return "", 204

    app.logger.disabled = True
    return app


@pytest.mark.parametrize("key", ["body", "header"])
def test_the_curl_script_makes_what_it_needs_and_blame_is_true(project, key):
    def operation(**parts):
        return {"responses": {"default": {"description": ""}}, **parts}

    body = {"required": True, "content": {"application/json": {"schema": members("name", name=TEXT)}}}
    slug, view = (
        {"name": "slug", "in": "path", "required": True, "schema": TEXT},
        {"name": "view", "in": "query", "schema": TEXT},
    )
    paths = {
        "/shelves": {"post": operation(requestBody=body)},
        "/shelves/{slug}": {"get": operation(parameters=[slug, view]), "delete": operation(parameters=[slug])},
    }
    project.write("openapi.json", json.dumps({"openapi": "3.0.3", "info": {"title": "Shelves"}, "paths": paths}))
    with serve(shelves(key)) as url:
        result = project.quickly("--apifuzz-spec=openapi.json", f"--apifuzz-url={url}", "-k", "GET", "-rN")
        titles = sorted(cause["title"] for cause in project.report()["causes"])
        assert titles == ['500 when "slug" names nothing that exists', '500 when "view" is empty']
        printed = next(
            text for text in re.findall(r"(?s)  curl: (.*?)  Replay:", result.stdout.str()) if "view=" in text
        )
        file = next(path for path in project.bugs() if "view=" in path.read_text())
        converted = CliRunner().invoke(main, ["convert", str(file), "--to=curl"]).stdout
        for script in printed, printed, converted:
            for old, status in ("view=", "500"), ("view=all", "200"):
                command = script.strip().replace("view=", old) + " -s -o /dev/null -w '%{http_code}'"
                assert subprocess.run(["sh", "-c", command], capture_output=True, text=True).stdout == status


def test_a_log_that_cannot_be_read_is_a_usage_error(project):
    result = project.fuzz("--apifuzz-server-log=missing.log")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(["*cannot read the server's log *missing.log: No such file*"])


def test_a_log_without_stack_traces_is_pointed_out(project):
    project.write("server.log", "")
    project.write("openapi.json", json.dumps(five_causes.document()))
    with serve(five_causes.make_app()) as url:
        result = project.fuzz(f"--apifuzz-url={url}", "--apifuzz-server-log=server.log", "-k", "qbees")
    result.stdout.fnmatch_lines(["the server crashed, but *got no stack trace*"])
