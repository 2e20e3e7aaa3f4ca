from pathlib import Path

from pytest_apifuzz.report.failure import failure_text
from pytest_apifuzz.report.records import OperationRecord
from pytest_apifuzz.report.summary import summary_lines
from pytest_apifuzz.settings import ORACLES, Settings, load_settings
from pytest_apifuzz.wire.messages import Response
from tests.report.examples import JSON, finding, results


def test_a_failure_says_what_is_wrong_and_what_to_do():
    assert failure_text([finding(group="a")], Path("an out"), ["pytest", "--apifuzz-app=b:app"]).splitlines() == [
        'server-error in PUT /posts/{id}: 500 when "id" is left out',
        "",
        f"  Cause:     {finding().cause}",
        '  Changed:   "id" is left out',
        "  Request:   PUT http://127.0.0.1:8000/posts/7",
        "             Content-Type: application/json",
        "",
        '             {"title":"a"}',
        "  Response:  500 Internal Server Error",
        "",
        "             Internal Server Error",
        "  curl:      curl -X PUT http://127.0.0.1:8000/posts/7 -H 'Content-Type: application/json'"
        """ -H "Authorization: $AUTHORIZATION" --data-raw '{"title":"a"}'""",
        "  Replay:    pytest --apifuzz-app=b:app '--apifuzz-replay=an out/bugs/server-error-PUTpostsida.replay.yaml'",
        "  No bug? Silence it in pyproject.toml:",
        "             [[tool.apifuzz.ignore]]",
        '             operation = "PUT /posts/{id}"',
        '             oracle = "server-error"',
        "             status = 500",
        '             reason = "..."',
    ]


def test_the_crash_leads_a_failure_with_several_findings():
    gaps = [finding(oracle="undocumented-status", summary=f"{400 + n} is not documented") for n in range(4)]
    text = failure_text([*gaps, finding()], Path("out"))
    assert text.splitlines()[0].endswith('500 when "id" is left out (and 4 more causes)')
    assert text.count("--apifuzz-replay=") == 5


def test_a_cause_that_another_test_has_printed_takes_one_line():
    crash, gap = finding(), finding(oracle="undocumented-status", summary="404")
    assert failure_text([gap, crash], Path("out"), shown_by={crash.cause: "GET /a", gap.cause: "GET /b"}) == (
        f'server-error in PUT /posts/{{id}}: 500 when "id" is left out; see {crash.cause} under GET /a, '
        "and undocumented-status-404 under GET /b"
    )


def test_text_from_the_api_cannot_drive_the_terminal():
    hostile = "\x1b[2J\r\x9b\u202e\x07"
    found = finding(
        summary=hostile + "\n", response=Response(500, (("X", "\x1b[H"),), hostile.encode() + b"\xff" * 9000)
    )
    run = results(found, notes=[hostile + "\ud800"])
    run.operations["GET /x"] = OperationRecord(blocker=hostile)
    lines = [*failure_text([found], Path("out")).split("\n"), *summary_lines(run, Settings())]
    assert all(line.isprintable() for line in lines)
    assert any("more bytes" in line for line in lines)


def test_a_shared_cause_is_one_line_beneath_the_crashes():
    gaps = [finding(f"GET /{name}", "undocumented-status", "404 is not documented", signature="404") for name in "abc"]
    answer = Response(200, JSON, b'{"a": null, "map": {"x": [null]}}')
    nulls = [
        finding(f"GET /{field}", "response-schema", field, field=field, response=answer, signature=name)
        for field, name in [("body.a", "User.a"), ("body.map.*[*]", "User.b")]
    ]
    lines = summary_lines(results(*gaps, *nulls, finding(), finding(group="b", state="known")), Settings())
    assert [" ".join(line.split()) for line in lines[:10]] == [
        "3 causes, the gravest first",
        'high 500 when "id" is left out',
        f"{finding().cause}: PUT /posts/{{id}}",
        'low 2 fields are null, which the document does not allow: "User.a", "User.b"',
        f"{nulls[0].cause}: 2 operations, such as GET /body.a",
        "low 404 is not documented",
        "undocumented-status-404: 3 operations, such as GET /a",
        "6 new findings, 1 known",
        "",
        "6 of 6 operations reached in 18 requests, seed 7",
    ]


def test_a_large_run_stays_short():
    found = [finding(f"GET /things/{n}", oracle, f"fault {n} " * 30) for n, oracle in enumerate(ORACLES * 20)]
    run = results(*found, notes=[f"note {n}" for n in range(50)], leftovers=["x"] * 99)
    run.operations |= {f"PUT /{n}": OperationRecord(blocker=f"answered {400 + n}") for n in range(57)}
    lines = summary_lines(run, Settings(), width=100)
    assert len(lines) <= 57
    assert max(map(len, lines)) <= 100
    assert all(oracle in "\n".join(lines) for oracle in ORACLES)


def test_mended_bugs_and_unused_rules_are_pointed_out():
    settings = load_settings({"ignore": [{"status": 418, "reason": "a teapot"}]})
    text = "\n".join(summary_lines(results(fuzzed=["GET /a"], mended=["known/a.replay.yaml"]), settings))
    assert "No findings" in text
    assert "Unused ignore rule: reason = 'a teapot', status = 418" in text
    assert "Known bug mended: known/a.replay.yaml" in text
    assert "--apifuzz-replay=" in text
