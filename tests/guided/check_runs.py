"""The phase as a user meets it: with pytest, on an app in the project's folder."""

import json

import pytest

from tests.plugin.conftest import Project

APP = """
import os
import random

from fastapi import FastAPI, Header
from pydantic import BaseModel

app, codes, mails = FastAPI(), {}, []


class Order(BaseModel):
    coupon: str = ""
    weight: int = 1


class Login(BaseModel):
    email: str
    code: str = ""


@app.post("/quotes")
def quote(order: Order, x_rate: str | None = Header(None, include_in_schema=False)):
    if order.coupon == os.environ["STAFF_COUPON"]:
        raise ValueError(f"no rate for {order.coupon}")
    if order.coupon == "FREE-POSTAGE" or x_rate == "flat":
        return {"postage": 0}
    if order.weight * 3 > 7000:
        return {"postage": 9}
    if app.debug:
        return {"postage": -1}
    return {"postage": 4}


@app.post("/logins/start")
async def start(login: Login):
    codes[login.email] = str(random.SystemRandom().randint(100_000, 999_999))
    with open("mails.txt", "a") as mails:
        print(codes[login.email], file=mails)


@app.post("/logins/finish")
async def finish(login: Login):
    if codes.get(login.email) == login.code:
        return 1 / 0
"""
CONFTEST = """
import pytest
from starlette.testclient import TestClient
from shop import app

@pytest.fixture
def apifuzz_target():
    return TestClient(app)
"""
SECRET = "Zk29xQp7LmW4"


@pytest.fixture
def shop(pytester, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("STAFF_COUPON", SECRET)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    pytester.syspathinsert()
    project = Project(pytester, None, "")
    project.write("shop.py", APP)
    project.write("conftest.py", CONFTEST)
    space = {}
    exec(APP, space)
    project.write("openapi.json", json.dumps(space["app"].openapi()))
    return project


def guided(shop, *arguments):
    return shop.run("--apifuzz-spec=openapi.json", "--apifuzz-phases=reach,guided", *arguments)


def test_findings_and_coverage_are_shown_and_no_secret_is(shop):
    result = guided(shop, "--apifuzz-write=html,markdown,trace,har,sarif,restler,restassured,overlay")
    result.assert_outcomes(failed=2, passed=1)
    result.stdout.fnmatch_lines(
        [
            "  ran:       13/14 lines, 9/10 branches",
            "  conditions never passed:",
            "    shop.py:29: `app.debug` was never true",
            "  read, but not in the document:",
            '    shop.py:25: the header "x-rate", in POST /quotes',
        ],
        consecutive=True,
    )
    code = shop.report()["code"]
    assert (code["lines"], code["branches"]) == ({"covered": 13, "total": 14}, {"covered": 9, "total": 10})
    assert code["never_passed"] == [{"file": "shop.py", "line": 29, "condition": "app.debug", "never": "true"}]
    for name in "report.html", "report.md":
        assert "app.debug` was never true" in (shop.path / ".apifuzz" / name).read_text()
    files = [path.read_text() for path in (shop.path / ".apifuzz").rglob("*") if path.is_file()]
    for secret in SECRET, *(f'"{code}' for code in (shop.path / "mails.txt").read_text().split()):
        assert not any(secret in text for text in (result.stdout.str(), *files))

    replay = "-m", "apifuzz_replay", "--apifuzz-replay=.apifuzz/bugs"
    shop.run(*replay).assert_outcomes(failed=2)
    assert SECRET not in shop.run(*replay).stdout.str()
    shop.write("shop.py", APP.replace("1 / 0", "1").replace("raise ValueError", "return len"))
    shop.run(*replay).assert_outcomes(passed=2)


def first_requests(shop, *arguments):
    guided(shop, "-k", "quotes", "--apifuzz-write=trace", *arguments)
    records = map(json.loads, (shop.path / ".apifuzz/trace_data.ndjson").read_text().splitlines())
    bodies = [
        one["request"].partition("\r\n\r\n")[2]
        for one in records
        if one["request"] and one["tags"]["origin"] == "guided"
    ]
    return next(number for number, body in enumerate(bodies) if "2334" in body), len(shop.report()["findings"])


def test_the_next_run_starts_from_what_was_found_unless_it_has_a_seed_or_the_cache_is_damaged(shop):
    cold = first_requests(shop)
    warm = first_requests(shop)
    assert warm[0] < cold[0]
    assert warm[1] == cold[1] == 1
    assert first_requests(shop, "--apifuzz-seed=5") == cold
    (path,) = (shop.path / ".apifuzz/cache").iterdir()
    for damaged in path.read_text().replace("coupon", "cupon"), "", "\0\xff":
        path.write_text(damaged)
        assert first_requests(shop) == cold


@pytest.mark.parametrize("change", [("> 7000", "> 7003"), ("> 7000", "> 6996"), ("FREE-POSTAGE", "FREE-SHIPPING")])
def test_a_baseline_has_each_branch_and_both_sides_of_a_limit(shop, change):
    baseline = "-m", "apifuzz_baseline", "--apifuzz-baseline=baseline", "-k", "quotes"
    guided(shop, *baseline, "--apifuzz-record")
    assert not any(SECRET in path.read_text() for path in (shop.path / "baseline").iterdir())
    guided(shop, *baseline).assert_outcomes(passed=1)
    shop.write("shop.py", APP.replace(*change))
    guided(shop, *baseline).assert_outcomes(failed=1)


def test_the_summary_says_so_if_none_of_the_source_ran(shop):
    shop.write("other/module.py", "")
    result = guided(shop, "--apifuzz-source=other")
    result.stdout.fnmatch_lines(["  ran:       none of the project's own code; *--apifuzz-source"])
    assert shop.report()["code"] is None
    guided(shop, "--apifuzz-source=shopp").stdout.fnmatch_lines(["*`source` must name *there is no *shopp"])
