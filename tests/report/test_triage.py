import re
import tomllib
from dataclasses import replace
from functools import partial

import pytest
from click.testing import CliRunner

from pytest_apifuzz.cli.main import main
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.report.triage import Triage, rule_for, unused_rules
from pytest_apifuzz.report.writers import write_results
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.wire.crashes import describe
from pytest_apifuzz.wire.messages import Crash, Response
from pytest_apifuzz.wire.redaction import Redactor
from tests.report.examples import finding, results

BY_HAND = """\
apifuzz: 1
finding: {operation: "put  /posts/{id}", oracle: Server-Error, summary: it crashes}
steps:
  - request: PUT /posts/1
    recorded: {status: 500}
"""


def state(found, **settings):
    return Triage(load_settings(settings)).judge(found).state


def test_a_known_bug_is_matched_by_its_group_whatever_its_summary(tmp_path):
    (tmp_path / "Renamed Bug.Replay.YAML").write_text(finding(group="KeyError").replay)
    assert state(finding(summary="500 when the body is empty", group="KeyError"), known=tmp_path) == "known"
    assert state(finding(group="TypeError"), known=tmp_path) == "new"
    assert state(finding("PUT /users/{id}", group="KeyError"), known=tmp_path) == "new"


def test_a_file_without_a_group_stands_for_what_it_says(tmp_path):
    (tmp_path / "crash.replay.yaml").write_text(BY_HAND)
    assert state(finding(), known=tmp_path) == "known"
    assert state(finding(response=Response(502)), known=tmp_path) == "new"
    assert state(finding(oracle="content-type"), known=tmp_path) == "new"


def test_known_bugs_that_were_not_met_are_offered_for_replay(tmp_path):
    for group in "ab":
        (tmp_path / f"{group}.replay.yaml").write_text(finding(group=group).replay)
    triage = Triage(load_settings({"known": tmp_path}))
    assert [bug.path for bug in triage.unseen("PUT /posts/{id}", [finding(group="a")])] == [tmp_path / "b.replay.yaml"]


def test_an_unconfirmed_finding_fails_only_if_it_is_a_crash():
    assert state(finding(reproduced=False)) == "new"
    assert state(finding(oracle="lost-write", reproduced=False)) == "unconfirmed"


def test_the_printed_rule_silences_that_finding_alone():
    found = finding('GET /a"b\\c/{é}', "response-schema", field='body.tags[*].na"me')
    rules = tomllib.loads("\n".join(rule_for(found)))["tool"]["apifuzz"]["ignore"]
    assert state(found, ignore=rules) == "ignored"
    assert state(finding(found.operation, "response-schema", field="body.id"), ignore=rules) == "new"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"operation": "* /posts/*"}, "ignored"),
        ({"operation": "put /posts/{id}", "status": 500}, "ignored"),
        ({"operation": "PUT /posts"}, "new"),
        ({"oracle": "server-error", "status": 502}, "new"),
    ],
)
def test_a_rule_needs_every_key_to_match(keys, expected):
    assert state(finding(), ignore=[{"reason": "why not", **keys}]) == expected


def test_a_rule_that_would_silence_everything_is_refused():
    with pytest.raises(UsageError, match="must name an operation"):
        state(finding(), ignore=[{"reason": "quiet"}])


def test_a_rule_is_unused_only_if_it_had_its_chance():
    operations = ["PUT /posts/{id}", "GET /posts", "GET /typo", "GET /users", "GET *"]
    rules = load_settings({"ignore": [{"operation": name, "reason": "-"} for name in operations]}).ignore
    run = results(finding(), fuzzed=["GET /posts"], unselected=["GET /users"])
    assert [rule.operation for rule in unused_rules(rules, run)] == ["GET /posts", "GET /typo"]


def test_accept_copies_new_findings_and_keeps_edited_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new, known = finding(group="old"), finding(group="new"), tmp_path / "known"
    write_results(results(old, new), load_settings({"run-name": "nightly"}))
    known.mkdir()
    (known / "mine.replay.yaml").write_text("# see the ticket\n" + old.replay)
    (known / f"{new.name}.replay.yaml").write_text(finding(group="namesake").replay)

    done = CliRunner().invoke(main, ["accept", "--known", "known"])

    assert done.stdout == f"known/{new.name}-2.replay.yaml\n"
    assert "Accepted 1 finding, 1 known already." in done.stderr
    assert (known / "mine.replay.yaml").read_text().startswith("# see the ticket")
    assert [state(each, known=known) for each in (old, new, finding(group="namesake"))] == ["known"] * 3


@pytest.mark.parametrize(("options", "message"), [([], "pass --known DIR"), (["--known=k"], "no findings in .apifuzz")])
def test_accept_says_what_it_lacks(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(main, ["accept", *options])
    assert done.exit_code == 2
    assert message in done.stderr


def traced(error="KeyError", message="no such row", function="f", line="one", **changes):
    crash = Crash(f"{error} in {function}", "", error, message, line_id=line)
    return finding(**{"response": Response(500, crash=crash), "group": crash.site, "field": "query.a", **changes})


def accept(folder, found):
    (folder / "crash.replay.yaml").write_text(found.replay)


def test_a_crash_that_was_accepted_live_is_known_in_process_and_the_reverse(tmp_path):
    live = partial(finding, field="query.a")
    for accepted, met in (live, traced), (traced, live):
        accept(tmp_path, accepted(summary="old words"))
        assert state(met(summary="new words"), known=tmp_path) == "known"
        assert state(met(kind="long"), known=tmp_path) == "new"
        assert state(met(field="query.b"), known=tmp_path) == "new"
        assert state(met(operation="GET /other"), known=tmp_path) == "new"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"function": "renamed"}, "known"),
        ({"line": "reworded"}, "known"),
        ({"field": "query.b"}, "known"),
        ({"operation": "GET /uses-the-same-line"}, "known"),
        ({"operation": "GET /has-its-own-line", "line": "two"}, "new"),
        ({"field": "query.b", "line": "two"}, "new"),
        ({"kind": "long"}, "new"),
        ({"error": "TypeError"}, "new"),
        ({"message": "the value is too long"}, "new"),
    ],
)
def test_a_known_crash_is_its_trigger_and_its_symptom(tmp_path, change, expected):
    accept(tmp_path, traced())
    assert state(traced(**change), known=tmp_path) == expected


def test_a_crash_from_a_live_run_excuses_no_other_trigger_that_random_values_find(tmp_path):
    accept(tmp_path, finding(field="query.a", kind="nul"))
    assert state(traced(kind="plain a", is_swept=False), known=tmp_path) == "new"


def test_where_any_unknown_key_crashes_an_odd_one_is_known_too(tmp_path):
    accept(tmp_path, finding(field="query.a", kind="unknown"))
    assert state(traced(kind="large"), known=tmp_path) == "known"


def test_a_secret_in_an_exceptions_message_is_not_stored():
    said = "refused api_key=QwErTyUiOpAsDfGhJkL and password=correcthorsebattery"
    (redactor := Redactor()).learn("myverysecretbearertoken")
    for message in said, "x " * 988 + "myverysecretbearertoken":
        found = finding(response=Response(500, crash=describe(ValueError(message))), redactor=redactor)
        assert not re.search("(?i)qwerty|correcthorse|myvery", results(found).to_json())


def released(summary, group):
    return replace(
        found := finding(summary=summary, group=group), replay=re.sub(r"(?s)  check:.*(?=steps:)", "", found.replay)
    )


def test_files_of_the_first_release_keep_matching(tmp_path):
    live, in_process = "500 when a is 0 (after POST /a)", "500 (KeyError in f) when a is 0 (after POST /a)"
    for accepted, met in (live, in_process), (in_process, live), (in_process, in_process.replace(" f)", " g)")):
        accept(tmp_path, released(accepted, "stored"))
        assert state(finding(summary="other words", group="stored"), known=tmp_path) == "known"
        assert state(finding(summary=met), known=tmp_path) == "known"
        assert state(finding(summary=met.replace("a is", "b is")), known=tmp_path) == "new"
    assert state(finding(summary=in_process.replace("Key", "Type")), known=tmp_path) == "new"


def test_a_damaged_identity_is_named(tmp_path):
    (tmp_path / "a.replay.yaml").write_text(finding().replay.replace("seen:", "sean:"))
    with pytest.raises(UsageError, match=r"a.replay.yaml: finding.check.identity is not as apifuzz wrote it"):
        state(finding(), known=tmp_path)


def test_a_rule_can_name_a_cause():
    rules = [{"cause": finding().cause, "reason": "later"}]
    assert state(finding("POST /users"), ignore=rules) == "ignored"
    assert state(finding(kind="long"), ignore=rules) == "new"
