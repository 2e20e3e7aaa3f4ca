"""Maven compiles the written classes against the real libraries, and runs them. Needs `mvn` and a JDK."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from conftest_examples.demo import planted, shop
from pytest_apifuzz.formats import native
from pytest_apifuzz.report.java import class_name, render
from pytest_apifuzz.scenario.fill import fill
from pytest_apifuzz.scenario.model import Claim
from tests.servers import serve

FLAVORS = ("restassured", "okhttp")
DEMO = Path(shop.__file__).parent
AWKWARD = 'a "b" \\u000a */ </x> & é\U0001f600/?#%+{0}'
# Each is the last step after one that saves `it` and `number`.
REQUESTS = {
    "json": r"""{request: 'PUT /echo/{{ it }}?q={{ it }}&q=%00&e=&n={{ number }}',
        json: {whole: '{{ it }}', part: '"{{ it }}\', n: '{{ number }}', odd: "\0\x7f\u2028\\u000a*/\U0001F600"}}""",
    "long": f"{{request: POST /echo, json: ['{'é' * 70_000}', '{'aé' * 40_000}']}}",
    "binary": "{request: POST /echo, headers: {Content-Type: image/png}, base64: AP/+gAoNIlw=}",
    "malformed": "{request: PATCH /echo, headers: {Content-Type: application/json}, base64: e/8=}",
    "text": "{request: POST /echo, headers: {Content-Type: text/plain}, text: héllo}",
    "empty": "{request: POST /echo}",
    "form": "{request: POST /echo, form: {a b: '{{ it }}', c: 'x&y=é'}}",
    "parts": "{request: POST /echo, multipart: [{name: a, text: '{{ it }}'}, {name: f, filename: f, base64: AP8=}]}",
    "xml": "{request: PUT /echo, headers: {Content-Type: application/xml}, text: '<a>é{{ it }}</a>'}",
    "headers": "{request: DELETE /echo, headers: {X-Number: 'n{{ number }}', Cookie: 'a=1; b=2'}, json: {}}",
    "address": "{request: 'GET {{ address }}'}",
}
SEVEN = {"step": 1, "at": "$.list[1].n"}
# Each claim, with checks under which the echo server's answer has the fault and under which it has not.
CLAIMS = {
    "content-type": ({"documented": ["text/*"]}, {"documented": ["text/*", "application/*"]}),
    "response-headers": ({"header": "ETag"}, {"header": "Location", "value": "elsewhere"}),
    "response-schema": tuple({"at": ["list", 0, "n"], "schema": {"maximum": most}} for most in (6, 7)),
    "lost-write": ({"shows": [{**SEVEN, "value": 7.0}], "same": SEVEN}, {"shows": [{**SEVEN, "value": "7"}]}),
    "wrong-parent": ({"same": {"step": 1}}, {"same": {"step": 1, "at": "$.absent"}}),
    "own-check": tuple(
        {"bug_if": {"either": [{"refused": {"step": 1}}, {kind: {"step": 1, "other": 2, "at": "$.list"}}]}}
        for kind in ("same", "differs")
    ),
    "leaked-create": ({"leaks": {"step": 2, "at": "$.whole"}}, {"leaks": {"step": 2, "at": "$.part"}}),
}
SCENARIO = """
apifuzz: 1
steps:
  - request: GET /values
    wait: 1
    save: {{it: "$.list[?@.n == 7].it", number: "$.list[0].n", address: {{header: Location}}}}
  - {}
"""


def maven(project, url):
    """Whether each class passed. An error, unlike a failed assertion, is never expected."""
    shutil.copy(Path(__file__).with_name("pom.xml"), project)
    shutil.rmtree(project / "target/surefire-reports", ignore_errors=True)
    users = {
        "APIFUZZ_HEADER": "Authorization: Bearer alice-token",
        "APIFUZZ_OTHER_HEADER": "Authorization: Bearer bob-token",
    }
    done = subprocess.run(
        ["mvn", "--batch-mode", "--quiet", "test", "-Dmaven.test.failure.ignore"],
        cwd=project,
        env=os.environ | users | {"APIFUZZ_URL": url},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-5000:]
    suites = [ElementTree.parse(path).getroot() for path in project.glob("target/surefire-reports/TEST-*.xml")]
    assert not any(suite.find("*/error") is not None for suite in suites), done.stdout[-5000:]
    assert not any("inconclusive" in failure.get("message") for suite in suites for failure in suite.iter("failure"))
    return {suite.get("name"): suite.get("failures") == "0" for suite in suites}


def test_findings_fail_on_the_buggy_shop_and_pass_on_the_mended_one(tmp_path):
    options = [f"--apifuzz-out={tmp_path}", "--apifuzz-write=restassured,okhttp", "--apifuzz-write-passing"]
    fuzzing = [sys.executable, "-m", "pytest", "--apifuzz", "--apifuzz-seed=1", "-p", "no:cacheprovider", *options]
    subprocess.run(fuzzing, cwd=DEMO, capture_output=True, timeout=300)
    assert set(planted.found_in(tmp_path / "report.json")) == planted.PLANTED.keys()
    shutil.copytree(tmp_path / "java", tmp_path / "src/test/java")

    with serve(shop.create_app()) as url:
        buggy = maven(tmp_path, url)
    with serve(shop.create_app(mended=True)) as url:
        mended = maven(tmp_path, url)

    failed = [name for name, passed in buggy.items() if not passed]
    left_out = [bug for bug in planted.PLANTED if bug[1] in ("paging", "race", "data-leak")]
    assert len((tmp_path / "java/left-out-okhttp.txt").read_text().splitlines()) == len(left_out)
    assert len(failed) == len(FLAVORS) * (len(planted.PLANTED) - len(left_out))
    assert failed == [name for name in buggy if ".Passing" not in name] != list(buggy)
    assert mended == dict.fromkeys(buggy, True)


@pytest.fixture(scope="module")
def received(tmp_path_factory):
    """What each class sent last, by flavor and name, and whether it passed, by its full name."""
    project, seen = tmp_path_factory.mktemp("maven"), {}

    def echo(environ, start_response):
        names = ("REQUEST_METHOD", "RAW_URI", "CONTENT_TYPE", "HTTP_X_NUMBER", "HTTP_COOKIE")
        seen[environ.get("HTTP_X_CLASS")] = (
            *(environ.get(name) or None for name in names),
            environ["wsgi.input"].read(),
        )
        start_response("200 OK", [("Content-Type", "application/json"), ("Location", "/echo/1?a=b")])
        return [json.dumps({"list": [{"n": 5}, {"n": 7, "it": AWKWARD}]}).encode()]

    for flavor in FLAVORS:
        folder = project / "src/test/java/apifuzz" / flavor
        folder.mkdir(parents=True)
        for name in REQUESTS:
            source = render(scenario(name, f"{flavor} {name}"), flavor, name)
            (folder / f"{class_name(name)}.java").write_text(source, encoding="ascii")
        for oracle, checks in CLAIMS.items():
            for name, check in zip((f"{oracle} there", f"{oracle} gone"), checks, strict=True):
                claimed = replace(scenario("json", "-"), claim=Claim(oracle, "PUT /echo", AWKWARD, check))
                (folder / f"{class_name(name)}.java").write_text(render(claimed, flavor, name), encoding="ascii")
    with serve(echo) as url:
        return seen | maven(project, url)


def scenario(name, label):
    parsed = native.parse(SCENARIO.format(REQUESTS[name]).encode(), name)
    first, last = parsed.steps
    return replace(parsed, steps=(first, replace(last, headers=(*last.headers, ("X-Class", label)))))


@pytest.mark.parametrize("name", REQUESTS)
@pytest.mark.parametrize("flavor", FLAVORS)
def test_java_sends_the_same_bytes_as_a_replay(received, flavor, name):
    request = fill(scenario(name, "").steps[-1], {"it": AWKWARD, "number": 5, "address": "/echo/1?a=b"}, "")
    headers = map(request.header, ("Content-Type", "X-Number", "Cookie"))
    assert received[f"{flavor} {name}"] == (request.method, request.target, *headers, request.body)


@pytest.mark.parametrize("oracle", CLAIMS)
@pytest.mark.parametrize("flavor", FLAVORS)
def test_a_class_fails_exactly_while_its_fault_is_there(received, flavor, oracle):
    passed = [received[f"apifuzz.{flavor}.{class_name(f'{oracle} {state}')}"] for state in ("there", "gone")]
    assert passed == [False, True]
