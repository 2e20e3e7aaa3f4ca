"""What needs no compiler. `java/check_maven.py` compiles and runs the classes."""

import pytest

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.report.java import class_name, render
from pytest_apifuzz.report.java_syntax import identifier, literal
from pytest_apifuzz.scenario.model import Configured, Expr, JsonBody, Scenario, Step, Template


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", '""'),
        ('"); System.exit(1); //\r\n', r'"\"); System.exit(1); //\r\n"'),
        ("\\u0022 \0é\U0001f600\ud800", r'"\\u0022 \u0000\u00e9\ud83d\ude00\ud800"'),
        ("<" + "a" * 5000 + ">", '"<" + "a".repeat(5000) + ">"'),
    ],
)
def test_any_text_becomes_a_literal(text, expected):
    assert literal(text) == expected


def test_any_name_becomes_an_identifier():
    assert class_name("500 on ünïcode.replay.yaml") == "Scenario500OnNCodeTest"
    assert identifier("post-id", taken=["thePostId"]) == "thePostId_"


def test_a_variable_is_escaped_for_each_place():
    tenant = Expr("tenant")
    step = Step("PUT", Template(("/t/", tenant)), body=JsonBody([tenant, Template(('"', tenant))]))
    source = render(Scenario((step,), {"tenant": Configured("path.tenant")}), "okhttp", "a")
    assert 'Object theTenant = configured("APIFUZZ_VALUE_PATH_TENANT");' in source
    assert '"/t/" + url(theTenant)' in source
    assert r'utf8("[" + json(theTenant) + ",\"\\\"" + inJson(theTenant) + "\"]")' in source


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (Step("GET", "/", body=JsonBody({})), "cannot send a body with GET"),
        (Step("GET", "/", (("X-Name", "é"),)), "outside ASCII"),
        (Step("GET", "/", (("X-Sum", Expr("body | sha256")),)), "plain variables"),
        (Step("POST", "/", copies=2), "several requests at once"),
    ],
)
def test_what_java_cannot_send_is_refused(step, reason):
    with pytest.raises(Unsendable, match=reason):
        render(Scenario((step,)), "okhttp", "a")
