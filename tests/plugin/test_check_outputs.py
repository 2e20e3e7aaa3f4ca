"""What the terminal and the reports say of the checks."""

import json

from tests.checks import test_access, test_leaks, test_lists
from tests.servers import serve
from tests.services import AS_BOTH


def run(project, service, *options):
    project.write("openapi.json", json.dumps({"openapi": "3.1.0", "info": {}, **service.document}))
    options += tuple(f"--apifuzz-{name.replace('_', '-')}={header}" for name, header in AS_BOTH.items())
    with serve(service) as url:
        return project.fuzz(f"--apifuzz-url={url}", "--apifuzz-phases=reach,checks", "--apifuzz-settle=0", *options)


def test_the_suggested_rule_can_be_pasted_and_then_finds_the_bug(project):
    result = run(project, test_access.items(""), "--apifuzz-write=html")
    assert result.ret == 0
    pasted = result.outlines[(start := result.outlines.index("  [tool.apifuzz.access]")) : start + 2]
    assert pasted[1] == '  "* /items*" = "owner"'
    assert project.report()["access"]["operations"]["PATCH /items/{id}"] == {
        "anonymous": "refused",
        "other": "changes it",
    }
    assert 'data-title="Second user">changes it<' in (project.path / ".apifuzz/report.html").read_text()

    project.write("pyproject.toml", "\n".join([*pasted, '"GET /itmes" = "public"']))
    result = run(project, test_access.items(""), "-k", "PATCH", "--apifuzz-write=okhttp")
    result.stdout.fnmatch_lines(
        ["*PATCH *(as the other user) -> 204*", "*Compared:  it shows name: *", "*status = 204"]
    )
    result.stdout.fnmatch_lines(["the access rule 'GET /itmes' matches no*"])
    result.stdout.no_fnmatch_line("The second user can change these*")
    (java,) = project.path.glob(".apifuzz/java/**/*.java")
    assert "prepared(step2" in java.read_text()
    assert "prepared(step3" not in java.read_text()  # A mended server refuses that one.


def test_pages_are_shown_by_their_keys_and_left_out_of_java(project):
    result = run(
        project, test_lists.by_offset(lambda offset: max(offset - 1, 0)), "-k", "GET", "--apifuzz-write=okhttp"
    )
    result.stdout.re_match_lines([r".*offset=0.*", r" +lists id \d+, \d+$", r".*offset=2.*", r" +lists id \d+, \d+$"])
    assert "items of lists" in (project.path / ".apifuzz/java/left-out-okhttp.txt").read_text()


def test_a_leaked_secret_is_in_no_output(project):
    schema = {"properties": {"code": test_leaks.SECRET}}
    service = test_leaks.answering({"digest": test_leaks.BCRYPT, "code": "open-sesame-4711"}, schema=schema)
    result = run(project, service, "--apifuzz-write=html,har,trace,markdown")
    assert [finding["oracle"] for finding in project.report()["findings"]] == ["data-leak"] * 2
    files = [path.read_text() for path in (project.path / ".apifuzz").rglob("*") if path.is_file()]
    assert not [text for text in (result.stdout.str(), *files) if "N9qo8uLO" in text or "sesame" in text]
