"""Captures as API clients and browsers really export them."""

import pytest
from werkzeug import Response

from pytest_apifuzz.errors import UsageError
from tests.replay.blog import entry, replay, write_har


def named(*pairs):
    return [{"name": name, "value": value} for name, value in pairs]


def exported(url, method="GET", **request):
    made = entry(method, url)
    return made | {"request": made["request"] | request}


@pytest.mark.parametrize(
    ("query", "listed", "sent"),
    [
        ("", [("q", "a b&é"), ("tag", "x"), ("tag", "y"), ("n", 5)], "?q=a%20b%26%C3%A9&tag=x&tag=y&n=5"),
        ("?page=2", [("q", "a")], "?page=2&q=a"),
        ("?tag=x", [("tag", "x"), ("tag", "y")], "?tag=x&tag=y"),
        ("?q=a+b%26&ids%5B%5D=1&flag", [("q", "a b&"), ("ids[]", "1"), ("flag", "")], "?q=a+b%26&ids%5B%5D=1&flag"),
        ("?q=a%2Bb", [("q", "a%2Bb")], "?q=a%2Bb"),
        ("?q=edited", [("q", "captured")], "?q=edited"),
    ],
)
def test_each_listed_parameter_is_sent_once(blog, query, listed, sent):
    disabled = {"name": "off", "value": "1", "disabled": True}
    replay(write_har(exported(f"{blog.url}/a{query}", queryString=[*named(*listed), disabled])), blog.url)
    assert blog.lines == [f"GET /a{sent}"]


def test_secrets_that_are_only_listed_need_the_opt_in_too(blog):
    capture = write_har(exported(f"{blog.url}/a", queryString=named(("api_key", "k")), cookies=named(("sid", "s1"))))
    with pytest.raises(UsageError, match="configure a value for 'api_key'"):
        replay(capture, blog.url)
    replay(capture, blog.url, captured_credentials=True)
    assert (blog.lines, dict(blog.seen[0].cookies)) == (["GET /a?api_key=k"], {"sid": "s1"})


@pytest.mark.parametrize("label", ["multipart/form-data", "multipart/form-data; boundary=--x1"])
def test_listed_parts_are_sent_as_multipart(blog, label):
    parts = [*named(("title", "é & b")), {"name": "f", "value": "a,b", "fileName": "t.csv", "contentType": "text/csv"}]
    capture = write_har(exported(f"{blog.url}/a", "POST", postData={"mimeType": label, "params": parts}))
    with pytest.raises(UsageError, match="captured-bodies"):
        replay(capture, blog.url)
    replay(capture, blog.url, captured_bodies=True)
    file = blog.seen[0].files["f"]
    assert dict(blog.seen[0].form) == {"title": "é & b"}
    assert (file.filename, file.mimetype, file.read()) == ("t.csv", "text/csv", b"a,b")


def test_parts_without_a_file_are_a_form_with_ids_and_secrets(blog):
    blog.next_id = 50
    form = {"mimeType": "multipart/form-data", "params": named(("post_id", "1"), ("password", "captured"))}
    created = entry("POST", f"{blog.url}/api/blog/posts", body={}, status=201, answer={"id": 1})
    replay(write_har(created, exported(f"{blog.url}/a", "POST", postData=form)), blog.url, values={"password": "own"})
    assert dict(blog.seen[1].form) == {"post_id": "50", "password": "own"}


BODY = {"mimeType": "application/json", "text": '{"id": "a1b2c3d4", "n": 1}'}
SAME, OTHER = (200, {"id": "a1b2c3d4", "n": 1}), (200, {"id": "a1b2c3d4", "n": 2})


@pytest.mark.parametrize(
    ("status", "headers", "content", "live", "drifted"),
    [
        (304, named(("Content-Type", "application/json")), BODY, Response(status=304), 0),
        (304, [], BODY, Response(status=304, headers={"Vary": "Accept"}), 0),
        (304, [], BODY, SAME, 0),
        (304, [], BODY, OTHER, 1),
        (304, [], BODY, (404, {}), 1),
        (200, [], BODY, Response(BODY["text"], headers={"Vary": "Accept"}), 0),
        (200, [], BODY, OTHER, 1),
        (200, [], {"mimeType": "application/json", "size": 0}, SAME, 0),
    ],
)
def test_an_entry_from_the_cache_drifts_only_if_the_resource_has(blog, status, headers, content, live, drifted):
    blog.answers["/a"] = live
    cached = entry("GET", f"{blog.url}/a") | {"response": {"status": status, "headers": headers, "content": content}}
    result = replay(write_har(cached, entry("GET", f"{blog.url}/b/a1b2c3d4")), blog.url, expect="match")
    assert (result.drifted, result.stopped, result.failure is None) == (drifted, None, not drifted)


def test_chrome_marks_an_entry_from_its_cache(blog):
    blog.answers["/a"] = SAME
    stored = {"status": 200, "headers": named(("Vary", "Accept")), "content": {"size": 0}}
    cached = entry("GET", f"{blog.url}/a") | {"response": stored, "_fromCache": "memory"}
    assert replay(write_har(cached), blog.url, expect="match").drifted == 0
