import json
import shutil
from pathlib import Path

from tests.plugin.conftest import UNUSED_PLUGINS

EXAMPLE = Path(__file__).parents[2] / "conftest_examples/factories"


def run(pytester, *arguments):
    shutil.copytree(EXAMPLE, pytester.path, dirs_exist_ok=True)
    return pytester.runpytest_inprocess(*UNUSED_PLUGINS.split(), "--apifuzz-seed=1", "--apifuzz-cases=30", *arguments)


def test_its_bugs_are_found_and_their_replays_are_red_until_they_are_mended(pytester, monkeypatch):
    run(pytester, "--apifuzz").assert_outcomes(passed=4, failed=2)
    run(pytester, "--apifuzz-replay=.apifuzz/bugs").stdout.fnmatch_lines(["the bug is still there*"] * 2)
    monkeypatch.setenv("MENDED", "1")
    run(pytester, "--apifuzz-replay=.apifuzz/bugs").assert_outcomes(passed=2)


def test_a_replay_takes_no_plain_value_in_place_of_a_factory(pytester):
    run(pytester, "--apifuzz", "--apifuzz-include=pay").assert_outcomes(failed=1)
    plain = (EXAMPLE / "tests/conftest.py").read_text().replace("lambda: ", "")
    (pytester.path / "tests/conftest.py").write_text(plain)
    result = pytester.runpytest_inprocess(*UNUSED_PLUGINS.split(), "--apifuzz-replay=.apifuzz/bugs")
    result.stdout.fnmatch_lines(["*'invoice_number' needs a factory in apifuzz_values*"])


def test_without_its_fixtures_the_summary_says_what_to_give(pytester):
    pytester.makepyfile(one_user="from billing import app, users\nusers['t0ken'] = {}")
    options = (
        "--noconftest",
        "--apifuzz-app=one_user:app",
        "--apifuzz-header=Authorization: Bearer t0ken",
        "--apifuzz-write=html",
    )
    result = run(pytester, "--apifuzz", "--apifuzz-phases=reach", *options)
    result.stdout.fnmatch_lines(
        [
            "5 operations never succeeded",
            "  2 operations wait for GET /invoices/{invoice_number}:",
            "    answered 404*",
            "    The request that got furthest: GET /invoices/*",
            "      [[]tool.apifuzz.values]",
            '      "invoice_number" = "..."',
            "  PATCH /me and 1 more:",
            "    it acts on the run's own account*",
        ]
    )
    operations = json.loads((pytester.path / ".apifuzz/report.json").read_text())["operations"]
    roots = {entry["operation"]: entry["root"] for entry in operations}
    assert roots["DELETE /invoices/{invoice_number}"]["operation"] == "GET /invoices/{invoice_number}"
    assert "2 operations wait for" in (pytester.path / ".apifuzz/report.html").read_text()
