"""The server without its page: who gets in, and that the limits hold."""

import html
import json
import re
import socket
from pathlib import Path
from urllib.parse import quote

import pytest
from click.testing import CliRunner
from werkzeug import Client, Response
from werkzeug.serving import BaseWSGIServer

from pytest_apifuzz.cli.main import main
from pytest_apifuzz.workbench.access import AccessGuard
from pytest_apifuzz.workbench.server import create_app
from tests.replay.blog import SAMPLES, Blog, entry, write, write_har
from tests.servers import serve
from tests.workbench.benches import MARKUP, bench_over

ORIGIN = "http://127.0.0.1:8123"


class LinkClient(Client):
    def open(self, link, **options):
        return super().open(link.removeprefix(ORIGIN), base_url=ORIGIN, **options)


class Caller:
    """Calls the app in process."""

    def __init__(self, *paths, **options):
        self.bench = bench_over(*paths, **options)
        self.app = create_app(self.bench)
        self.gate = AccessGuard(self.app, 8123)
        self.client = LinkClient(self.gate)

    def get(self, path="", **options):
        return self.client.get(self.gate.link + path, **options)

    def post(self, path, **fields):
        return self.client.post(self.gate.link + path, json=fields)

    def opened(self, number, **ticks):
        state = json.loads(re.search("data-state='(.*?)'", self.get(f"requests/{number}").text)[1])
        del state["draft"]["captured_url"]
        return {**state["draft"], "call": number, **ticks}

    def rows(self, run, **fields):
        return [json.loads(line) for line in self.post(f"runs/{run}/batch", **fields).text.splitlines()]

    def paths(self, method):
        rules = [rule.rule[1:] for rule in self.app.url_map.iter_rules() if method in rule.methods]
        stand_ins = {"number": "1", "kept": "results", "filename": "common.js"}
        return [re.sub(r"<.*?(\w+)>", lambda found: stand_ins[found[1]], rule) for rule in rules]


def marked(response, tag):
    table = response.text.partition('class="sides"')[2]
    return [html.unescape(text).strip() for text in re.findall(f"<{tag}>(.*?)</{tag}>", table)]


@pytest.fixture
def caller(blog):
    return Caller(write_har(entry("GET", f"{blog.url}/a")))


@pytest.mark.parametrize("token", ["", "wrong/", "é/"])
def test_no_route_answers_without_the_token(caller, blog, token):
    for method in ("GET", "POST"):
        for path in caller.paths(method):
            answer = caller.client.open(f"{ORIGIN}/{token}{path}", method=method, json={"url": blog.url})
            assert (answer.status_code, "Open the link" in answer.text) == (403, True)
    assert blog.seen == []


@pytest.mark.parametrize(
    "headers",
    [
        *({"Host": host} for host in ("other.example:8123", "127.0.0.1.example:8123", "127.0.0.1:1", "127.0.0.1")),
        *({"Origin": origin} for origin in ("http://other.example", "http://127.0.0.1:1", "null", "")),
    ],
)
def test_a_foreign_host_or_origin_gets_nowhere_even_with_the_token(caller, blog, headers):
    sent = caller.client.post(caller.gate.link + "send", json={"url": blog.url}, headers=headers)
    assert (caller.get(headers=headers).status_code, sent.status_code, blog.seen) == (403, 403, [])


def test_its_own_names_get_in_and_the_browsers_link_works_once(caller):
    assert caller.get(headers={"Host": "localhost:8123", "Origin": "http://localhost:8123"}).status_code == 200
    link = caller.gate.single_use_link()
    assert (caller.client.get(link).location, caller.client.get(link).status_code) == (caller.gate.link, 403)


def test_get_changes_nothing_and_every_answer_has_the_policy(caller, blog):
    caller.post("send", url=blog.url)
    before = caller.bench.manual.history.latest()
    for path in {*caller.paths("GET"), *caller.paths("POST")}:
        answer = caller.get(path, json={"url": blog.url, "name": "a"})
        assert answer.status_code == (200 if path in caller.paths("GET") else 405), path
        policy = answer.headers["Content-Security-Policy"]
        assert set(re.findall(r" ([^; ]+)(?:;|$)", policy)) == {"'self'", "'none'"}
        assert (policy.startswith("default-src 'none'"), answer.headers["X-Content-Type-Options"]) == (True, "nosniff")
    assert (len(blog.seen), caller.bench.manual.history.latest(), caller.bench.manual.variables.read()) == (
        1,
        before,
        {},
    )


def test_markup_stays_text_on_every_screen(blog):
    path = "/" + MARKUP.replace(" ", "")
    blog.answers[path] = Response(MARKUP, 400, {"X-Note": MARKUP, "Grpc-Message": MARKUP}, content_type="text/html")
    captured = entry("GET", blog.url + path, headers={"X-A": MARKUP}, body={MARKUP: 1}, answer={MARKUP: MARKUP})
    caller = Caller(write_har(captured, name="<img src=x>.har"))
    caller.post("variables", name="v", value=MARKUP)
    answers = [caller.post("send", **caller.opened(1)), caller.post("preview", url=blog.url, body="{{ v }}")]
    answers += map(caller.get, ("", f"?q={quote(MARKUP)}", "requests/1", "variables", "history", "history/1"))
    texts = [answer.text for answer in answers]
    texts.append(caller.rows(caller.post("runs", calls=[1]).json["run"])[0]["cells"])
    for text in texts:
        assert "&lt;" in text
        assert not re.search("<img ?src=x|<script>", text)
    assert {caller.get(f"history/1/{kind}").mimetype for kind in ("curl", "har", "replay-file")} == {"text/plain"}


@pytest.mark.parametrize(
    ("place", "fields"),
    [
        ("confirm", {"method": "DELETE"}),
        ("method", {"method": "GET /"}),
        ("url", {"url": "/relative"}),
        ("timeout", {"timeout": 121}),
        ("timeout", {"timeout": ""}),
        ("headers", {"headers": [["Host", "x"]]}),
        ("headers", {"headers": "no list"}),
        ("headers", {"headers": [["A", "{{ unknown }}"]], "body": '{{ "a" + "b" }}'}),
        ("body", {"body": "{{ sha1(body) }}"}),
        ("body", {"body": "[redacted]"}),
        ("body", {"body": "x" * (2**24 + 1)}),
        ("", {"call": 2}),
    ],
)
def test_the_limits_hold_and_name_their_field(caller, blog, place, fields):
    answer = caller.post("send", **{"url": blog.url, **fields})
    assert (answer.status_code, answer.json["place"], blog.seen) == (400, place, [])


def test_no_post_crashes_on_a_body_of_the_wrong_shape(caller, blog):
    caller.post("send", url=blog.url), caller.post("runs", calls=[1])
    for path in caller.paths("POST"):
        for body in ("", "[]", '{"name": 1, "proxy": true}', '{"name": "\\ud800", "source": "$"}'):
            assert caller.client.post(caller.gate.link + path, data=body, mimetype="application/json").status_code < 500


def test_a_host_that_only_the_capture_names_takes_a_tick(monkeypatch):
    monkeypatch.setattr("pytest_apifuzz.manual.sender.open_transport", pytest.fail)
    caller = Caller(write_har(entry("GET", "https://shop.example/a")))
    assert all("I may test https://shop.example" in caller.get(path).text for path in ("", "requests/1"))
    assert caller.post("send", **caller.opened(1)).json["place"] == "host"


def test_secrets_reach_no_screen_without_the_opt_in_and_no_other_origin_without_a_second(blog):
    blog.answers["/a"] = 200, {"echo": "configured-hush"}
    captured = entry("GET", f"{blog.url}/a?token=query-hush", headers={"Cookie": "a=cookie-hush"})
    caller = Caller(write_har(captured), header="X-Token: configured-hush")
    assert caller.post("send", url=f"{blog.url}/a").status_code == 200
    assert [path for path in caller.paths("GET") if "hush" in caller.get(path).text] == []
    edit = caller.opened(1, credentials=True)
    edit["url"] += "&page=2"
    reopened = caller.post("reopen", edit=edit, before={}).json
    assert reopened["url"] == f"{blog.url}/a?token=query-hush&page=2"
    with serve(other := Blog()) as url:
        edit |= {"url": url, "headers": reopened["headers"]}
        assert (caller.post("send", **edit).json["place"], other.seen) == ("credentials", [])
        caller.post("send", **edit, any_origin=True)
        assert other.seen[0].headers["Cookie"] == "a=cookie-hush"


def test_an_unwritable_history_still_shows_the_response_and_saves_it(blog):
    caller = Caller(folder=write("not-a-folder", ""))
    text = html.unescape(caller.post("send", url=blog.url).text)
    assert ("200 OK" in text, '"ok": true' in text, "history not retained" in text) == (True, True, True)
    assert "request: GET /" in caller.get("results/1/replay-file").text
    assert "cannot use the history" in caller.get("history", headers={"Accept": "text/html"}).text


def test_bulk_limits_and_stopping(blog):
    caller = Caller(write_har(*[entry("POST", f"{blog.url}/a")] * 201, entry("GET", f"{blog.url}/b")))
    assert "at most 200" in caller.post("runs", calls=list(range(1, 202)), confirmed=True).json["message"]
    assert "one route" in caller.post("runs", calls=[1, 202], confirmed=True).json["message"]
    assert caller.post("runs", calls=[1]).json["place"] == "confirm"
    run = caller.post("runs", calls=list(range(1, 61)), confirmed=True).json["run"]
    assert (caller.post(f"runs/{run}/batch", size=51).status_code, blog.seen) == (400, [])
    assert (caller.rows(run)[-1]["totals"], len(blog.seen)) == ({"match": 50}, 50)
    lines = caller.post(f"runs/{run}/batch").iter_encoded()
    assert json.loads(next(lines))["remaining"] == 9
    caller.post(f"runs/{run}/stop")
    assert (list(lines), caller.rows(run), len(blog.seen)) == ([], [], 51)


def test_a_recheck_keeps_the_first_releases_totals_and_is_shown_on_no_routes_page(blog):
    caller = Caller(SAMPLES / "format-1.replay.yaml", SAMPLES / "use-after-delete.replay.txt", url=blog.url)
    blog.answers["/posts"] = 201, {"id": 1}
    blog.answers["/posts/1"] = 500, {"detail": "ID was not specified."}
    first = caller.rows(caller.post("runs", calls=[2, 5], confirmed=True).json["run"])[0]
    assert (first["totals"], first["verdicts"]) == ({"match": 1}, {"still there": 1})
    assert ['data-run="1"' in caller.get(query).text for query in ("", "?route=2")] == [True, False]


def test_a_run_that_cannot_go_on_says_why(caller):
    run = caller.post("runs", calls=[1]).json["run"]
    Path("data").mkdir()
    write("data/variables.json", "{")
    assert "cannot read the saved variables" in caller.rows(run)[0]["message"]


def test_the_catalog_is_searched_and_shown_a_page_at_a_time(blog):
    many = [entry("GET", f"{blog.url}/a/{number}", status=404 if number == 7 else 200) for number in range(250)]
    caller = Caller(write_har(*many), SAMPLES / "format-1.replay.yaml")

    def listed(query):
        return [int(number) for number in re.findall(r'/requests/(\d+)"', caller.get(query).text)]

    assert listed("") == [len(caller.bench.catalog.calls)]
    assert (listed("?route=9"), listed("?route=9&start=200")) == (list(range(1, 201)), list(range(201, 251)))
    assert (listed("?q=get+404"), listed("?q=nothing")) == ([8], [])


def test_a_value_is_extracted_from_the_result_that_is_named(caller, blog):
    blog.answers |= {"/1": (200, {"access_token": "first-token-1"}), "/2": (200, {"access_token": "second-token"})}
    caller.post("send", url=f"{blog.url}/1"), caller.post("send", url=f"{blog.url}/2")
    listing = caller.post("results/1/extract", name="token", source="$.access_token").text
    assert (caller.bench.manual.variables.read(), "first" in listing) == ({"token": "first-token-1"}, False)


def test_the_transport_panel(caller, blog):
    bad = {"proxy": "ftp://x", "ca_bundle": "missing.pem", "tls_profile": "lynx", "header": "A: b"}
    assert [caller.post("options", **{name: value}).json["place"] for name, value in bad.items()] == list(bad)
    with serve(proxy := Blog()) as url:
        caller.post("options", proxy=url.replace("//", "//me:hush@"), tls_profile="chrome", http1=True)
        assert "hush" not in caller.get("requests/new").text
        caller.post("options", proxy=url.replace("//", "//[redacted]@"))
        assert "<dd>chrome</dd>" in caller.post("send", url=f"{blog.url}/a").text
        assert (proxy.lines, blog.seen) == ([f"GET {blog.url}/a"], [])
        assert proxy.seen[0].headers["Proxy-Authorization"] == "Basic bWU6aHVzaA=="
    caller.post("options", proxy="", tls_profile="", http1=False)
    assert "<dd>requests</dd>" in caller.post("send", url=blog.url).text


@pytest.mark.parametrize(
    ("kind", "recorded", "live", "removed", "added"),
    [
        ("application/json", '{"a":1,"b":[2],"t":1}', '{"t":2,"a":1,"b":[3,4]}', ["2"], ["3,", "4"]),
        ("text/xml", "<a><b>1</b><c>2</c></a>", "<a><b>1</b><c>3</c></a>", ["/a/c  2"], ["/a/c  3"]),
        ("text/plain", "same\nold", "same\nnew\x1b", ["old"], ["new\\x1b"]),
        ("application/json", "[1]", '["\\ud800"]', ["1"], ['"\\ud800"']),
    ],
)
def test_only_what_drifted_is_marked(blog, kind, recorded, live, removed, added):
    captured = entry("GET", f"{blog.url}/a", answer_headers={"Content-Type": kind, "Date": "then"})
    captured["response"]["content"]["text"] = recorded
    blog.answers["/a"] = Response(live, content_type=kind)
    caller = Caller(write_har(captured))
    caller.post("options", ignore_drift="$.t, $.u")
    result = caller.post("send", **caller.opened(1))
    assert (marked(result, "del"), marked(result, "ins")) == (removed, added)


def test_an_edited_finding_is_saved_with_its_claim_and_without_typed_secrets(blog):
    finding = (SAMPLES / "format-1.replay.yaml").read_text()
    caller = Caller(write("a.replay.yaml", finding), url=f"{blog.url}/api/blog")
    assert caller.bench.catalog.call(2).scenario.generated
    edit = caller.opened(2, confirmed=True)
    assert "same as when the bug was found" in caller.post("send", **edit).text
    caller.post("send", **edit | {"headers": [*edit["headers"], ["X-Api-Key", "typed-hush"]]})
    caller.post("send", **edit, keeps_finding=False)
    assert ["finding:" in caller.get(f"history/{number}/replay-file").text for number in (1, 2, 3)] == [
        True,
        True,
        False,
    ]
    assert b"typed-hush" not in caller.bench.manual.history.path.read_bytes()


def test_an_earlier_step_that_goes_wrong_is_reported(blog):
    blog.answers["/api/blog/posts/1"] = 403, {}
    caller = Caller(SAMPLES / "use-after-delete.replay.txt", url=f"{blog.url}/api/blog")
    assert "earlier step 2 got 403" in caller.post("send", **caller.opened(3, confirmed=True)).text


def test_an_edited_body_keeps_its_line_ends(blog):
    caller = Caller(write_har(entry("PUT", blog.url, body="a\r\nb")))
    caller.post("send", **caller.opened(1, bodies=True, confirmed=True) | {"body": "a\nc"})
    assert blog.seen[0].data == b"a\r\nc"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("../a b.HAR", "{", "a b.HAR, line 1"), ("a.png", "", "a.png: the name must end"), ("", "", "cannot open")],
)
def test_a_bad_upload_is_named(name, content, message):
    caller = Caller()
    answer = caller.client.post(f"{caller.gate.link}captures?name={quote(name)}", data=content)
    assert answer.json["message"].startswith(message)
    assert "Nothing to replay yet" in caller.get().text


def test_the_command_serves_the_last_findings_on_loopback(monkeypatch):
    Path(".apifuzz/bugs").mkdir(parents=True)
    write(".apifuzz/bugs/a.replay.yaml", (SAMPLES / "format-1.replay.yaml").read_text())
    write(".apifuzz/bugs/broken.replay.yaml", "{")
    served = []
    monkeypatch.setattr(
        BaseWSGIServer, "serve_forever", lambda own: (served.append(own.server_address), own.server_close())
    )
    for given in ([], [".apifuzz/bugs/a.replay.yaml"]):
        result = CliRunner().invoke(main, ["workbench", "--no-browser", *given])
        assert re.fullmatch(rf"http://127\.0\.0\.1:{served[-1][1]}/[\w-]{{32}}/\n", result.stdout)
        assert re.match(r"Left out: .*broken(.|\n)*\n2 requests on 2 routes", result.stderr)
    assert served[0][0] == "127.0.0.1"


def test_the_command_names_a_port_that_is_taken_and_the_missing_extra(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["workbench", "--no-browser", "--port", str(taken.getsockname()[1])])
    assert (result.exit_code, "choose another with --port" in result.stderr) == (2, True)
    monkeypatch.setattr("pytest_apifuzz.cli.workbench.find_spec", lambda name: None)
    assert "pytest-apifuzz[workbench]" in CliRunner().invoke(main, ["workbench"]).stderr
