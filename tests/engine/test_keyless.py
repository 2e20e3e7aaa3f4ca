"""Writes without a key: undone where a read shows them, and otherwise watched."""

import itertools

import pytest

from tests.harness import fuzz
from tests.services import FLAG, NUMBER, TEXT, Refuse, Service, Table, members, resource

SETTINGS = members(theme=TEXT, size=NUMBER, motto=TEXT)


def with_settings(label, body=SETTINGS, show=lambda stored: stored):
    stored, service, clock = {"theme": "dark", "size": 3}, Service(), itertools.count()

    def write(call):
        if call.body.get("size") == -1:
            return 500, None
        if label.startswith("PUT") and label.endswith("settings"):
            stored.clear()
        stored.update({"theme": call.body["value"]} if "value" in call.body else call.body)

    service.on("GET /settings", lambda call: show(stored) | {"served": next(clock)})
    service.on(label, write, body=body)
    return service, stored


@pytest.mark.parametrize(
    "label", ["PUT /settings", "PATCH /settings", "POST /settings", "POST /settings/update", "PUT /admin/settings"]
)
@pytest.mark.parametrize("show", [dict, lambda stored: {"data": stored}])
def test_settings_are_fuzzed_and_put_back(label, show):
    service, stored = with_settings(label, show=show)
    result = fuzz(service.document, service, cases=40)
    assert result.found == [(label, "server-error")]
    assert (stored, result.run.notes) == ({"theme": "dark", "size": 3}, [])


def test_a_part_is_put_back_from_the_read_of_the_whole():
    service, stored = with_settings("PUT /settings/theme", members("value", value=TEXT))
    assert "PUT /settings/theme" in fuzz(service.document, service, cases=20).run.reached
    assert stored == {"theme": "dark", "size": 3}


def test_settings_are_put_back_after_an_interrupt():
    service, stored = with_settings("PATCH /settings")

    def interrupted(environ, start_response):
        if stored["size"] != 3 and not stored.setdefault("seen", []):
            stored["seen"].append(True)
            raise KeyboardInterrupt
        return service(environ, start_response)

    with pytest.raises(KeyboardInterrupt):
        fuzz(service.document, interrupted)
    assert (stored["theme"], stored["size"]) == ("dark", 3)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (members(theme=TEXT, password={**TEXT, "writeOnly": True}), 'GET /settings hides "password"'),
        (members(theme=TEXT, smtp_secret=TEXT), 'GET /settings hides "smtp_secret"'),
        (members(theme={"enum": ["light"]}), "it answers 422 to what GET /settings shows"),
    ],
)
def test_what_could_not_be_put_back_is_not_written(body, reason):
    service, stored = with_settings("PUT /settings", body)
    blocker = fuzz(service.document, service, cases=20).run.blockers["PUT /settings"]
    assert blocker.startswith(reason)
    assert stored == {"theme": "dark", "size": 3}
    assert "PUT /settings" in fuzz(service.document, service, cases=5, disposable=True).run.reached


def test_a_change_that_stays_is_reported_and_not_repeated():
    stored, service = {"level": 1}, Service()
    service.on("GET /quota", lambda call: stored)
    raise_only = lambda call: stored.update(level=max(stored["level"], call.body["level"]))  # noqa: E731
    service.on("PUT /quota", raise_only, body=members("level", level=NUMBER))
    (note,) = fuzz(service.document, service).run.notes
    assert note == 'PUT /quota: its change could not be undone: GET /quota now shows another "level". Exclude it.'


def test_what_was_not_there_is_deleted_again():
    stored, service = Table(), Service()
    service.on("GET /banner", lambda call: stored[0])
    service.on("PUT /banner", lambda call: stored.update({0: call.body}), body=members("text", text=TEXT))
    service.on("DELETE /banner", lambda call: stored.clear())
    assert {"PUT /banner", "GET /banner"} & fuzz(service.document, service, cases=20).run.reached
    assert not stored


def with_older_posts():
    posts = Table()
    for _ in range(3):
        posts.add(name="the user's own", views=0, price=5)
    return resource(Service(), "/posts", posts), posts


@pytest.mark.parametrize(
    ("harm", "seen"),
    [
        (lambda posts: posts.pop(min(posts)), "1 of the records in GET /posts are gone"),
        (lambda posts: posts[2].update(price=posts[2]["price"] + 1), '"price" of a record in GET /posts'),
    ],
)
@pytest.mark.parametrize("needs_flag", [False, True])
def test_a_write_that_changes_older_records_is_sent_once(harm, seen, needs_flag):
    (service, posts), harmed = with_older_posts(), []

    @service.on("POST /maintenance", body=members(really=FLAG))
    def maintain(call):
        if call.body.get("really") or not needs_flag:
            harmed.append(harm(posts))

    (note,) = fuzz(service.document, service, cases=30).run.notes
    assert note.startswith(f"POST /maintenance: it changed older data, and was sent no more: {seen}")
    assert len(harmed) == 1


def test_what_changes_by_itself_or_is_only_counted_is_no_harm():
    posts, authors, service = Table(), Table(), Service()
    authors.add(name="old", posts=0)
    for _ in range(3):
        posts.add(name="the user's own", views=0)
    resource(service, "/posts", posts, skip=["list", "create"])
    service.on("GET /authors", lambda call: list(authors.values()))
    service.on("POST /ping", lambda call: {})

    @service.on("GET /posts")
    def newest_three(call):
        for post in posts.values():
            post["views"] += 1
        return list(posts.values())[::-1][:3]

    @service.on("POST /posts", body=members("name", name=TEXT), creates=True)
    def create(call):
        authors[1]["posts"] += 1
        return posts.add(name=call.body["name"], views=0)

    assert fuzz(service.document, service, cases=20).run.notes == []


def test_a_write_is_not_sent_while_its_read_fails():
    service = Service()

    def broken(call):
        raise Refuse(403)

    service.on("GET /settings", broken)
    service.on("PUT /settings", lambda call: {}, body=SETTINGS)
    result = fuzz(service.document, service, cases=5)
    assert not result.sent("PUT /settings")
    assert result.run.blockers["PUT /settings"].startswith("GET /settings fails")


def test_a_switch_and_a_member_that_could_not_be_unset_are_left_alone():
    stored, service = {"on": False, "mail": {"host": "mx"}}, Service()
    service.on("GET /relay", lambda call: stored)
    service.on("POST /relay/enable", lambda call: stored.update(on=True))
    body = members(mail=members(host=TEXT, port=NUMBER))
    service.on("PATCH /relay", lambda call: stored["mail"].update(call.body.get("mail", {})), body=body)
    run = fuzz(service.document, service, cases=30).run
    assert (stored, list(run.blockers)) == ({"on": False, "mail": {"host": "mx"}}, ["POST /relay/enable"])
