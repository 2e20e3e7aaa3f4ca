"""Nothing that the run made stays on the server without being listed."""

import signal
import time

import pytest

from pytest_apifuzz.report.records import Results
from tests.harness import fuzz
from tests.services import NUMBER, TEXT, Refuse, Service, Table, members, resource

NAMED = members("name", name=TEXT)


def test_every_leftover_is_counted():
    posts = Table()
    service = resource(Service(), "/posts", posts, skip=["delete"])
    leftovers = fuzz(service.document, service, cases=20).run.leftovers
    merged = Results(leftovers=leftovers[:1])
    merged.merge(Results(leftovers=leftovers[1:]))
    assert len(merged.leftovers) == len(posts) > 10


def with_comments(*, cascades, routes):
    posts, comments, service = Table(), Table(), Service()
    resource(service, "/posts", posts, skip=["delete"])
    nested = "/posts/{post_id}/comments"

    @service.on("DELETE /posts/{id}")
    def delete(call, key):
        for comment in [comment for comment in comments.values() if cascades and comment["post"] == key]:
            comments.remove(comment["id"])
        return posts.remove(key)

    def add(call, post):
        return comments.add(post=posts[post]["id"], name=call.body["name"])

    service.on(f"POST {nested}", add, body=NAMED, creates=True)
    handlers = {
        f"DELETE {nested}/{{id}}": lambda call, post, key: posts[post] and comments.remove(key),
        "DELETE /comments/{id}": lambda call, key: comments.remove(key),
        "GET /comments/{id}": lambda call, key: comments[key],
        "GET /comments": lambda call: list(comments.values()),
    }
    for label in routes:
        service.on(label, handlers[label])
    return service, comments


@pytest.mark.parametrize("cascades", [True, False])
@pytest.mark.parametrize(
    "routes",
    [
        ["GET /comments/{id}"],
        ["GET /comments"],
        ["DELETE /posts/{post_id}/comments/{id}", "GET /comments"],
        ["DELETE /posts/{post_id}/comments/{id}", "GET /comments/{id}", "DELETE /comments/{id}"],
    ],
)
def test_a_child_that_outlives_its_parent_is_deleted_or_listed(cascades, routes):
    service, comments = with_comments(cascades=cascades, routes=routes)
    run = fuzz(service.document, service, cases=40).run
    assert len(run.leftovers) == len(comments)
    assert bool(comments) == (not cascades and "DELETE /comments/{id}" not in routes)


def test_a_resource_that_cannot_be_found_at_first_is_deleted_later():
    posts, service = Table(), Service()
    service.on("POST /posts", lambda call: posts.add(born=time.monotonic()), creates=True)

    @service.on("DELETE /posts/{id}")
    def delete(call, key):
        if time.monotonic() < posts[key]["born"] + 0.5:
            raise Refuse(404)
        return posts.remove(key)

    assert fuzz(service.document, service, cases=10, settle=0.6).run.leftovers == []
    assert not posts


@pytest.mark.parametrize("created", [200, 201])
def test_a_key_that_is_put_again_after_its_delete_is_deleted_again(created):
    values, service = Table(), Service()

    @service.on("PUT /values/{key}", body=NAMED)
    def put(call, key):
        status, values[key] = 200 if key in values else created, {**call.body, "id": key}
        return status, values[key]

    service.on("GET /values/{key}", lambda call, key: values[key])
    service.on("DELETE /values/{key}", lambda call, key: values.remove(key))
    assert fuzz(service.document, service).run.leftovers == []
    assert not values


@pytest.mark.parametrize("carrier", ["documented header", "header", "query"])
def test_a_delete_is_given_the_version_that_it_needs(carrier):
    posts, service = Table(), Service()
    where = {"documented header": ("if-match", "header", TEXT), "query": ("version", "query", NUMBER)}.get(carrier)
    parameters = [dict(zip(("name", "in", "schema"), where, strict=True))] if where else []

    def checked(call, key):
        given = call.query.get("version") or call.environ.get("HTTP_IF_MATCH", "").strip('"')
        if given != str(posts[key]["version"]):
            raise Refuse(412 if given else 428)
        return posts[key]

    def shown(post):
        return 200, post, {} if carrier == "query" else {"ETag": f'"{post["version"]}"'}

    service.on("POST /posts", lambda call: {"id": posts.add(version=4711)["id"]}, body=NAMED, creates=True)
    service.on("GET /posts/{id}", lambda call, key: shown(posts[key]))
    service.on("DELETE /posts/{id}", lambda call, key: posts.remove(checked(call, key)["id"]), parameters=parameters)

    @service.on("PATCH /posts/{id}", body=NAMED, parameters=parameters)
    def update(call, key):
        checked(call, key).update(call.body, version=posts[key]["version"] + 1, id=key)
        return shown(posts[key])

    assert fuzz(service.document, service, cases=20).run.leftovers == []
    assert not posts


def test_a_rename_that_answers_with_no_body_is_followed():
    rooms, service = Table(), Service()
    body = members("name", name={"type": "string", "pattern": "^[a-z]{6,20}$"})
    service.on("POST /rooms", lambda call: rooms.setdefault(call.body["name"], call.body), body=body, creates=True)
    service.on("DELETE /rooms/{name}", lambda call, name: rooms[name] and rooms.pop(name))

    @service.on("PUT /rooms/{name}", body=body)
    def rename(call, name):
        rooms[call.body["name"]] = rooms[name] and rooms.pop(name)
        return 204, None

    fuzz(service.document, service, phases="reach,sweep")
    assert not rooms


@pytest.mark.parametrize("action", ["duplicate", "publish"])
def test_what_an_action_makes_is_deleted_or_listed_and_what_it_only_answers_is_not(action):
    posts, service = Table(), Service()
    resource(service, "/posts", posts)
    service.on(f"POST /posts/{{id}}/{action}", lambda call, key: posts.add(name=posts[key]["name"] + "!"), creates=True)
    service.on("POST /convert", lambda call: {"html": ""}, body=NAMED, creates=True)
    assert len(fuzz(service.document, service, cases=20).run.leftovers) == len(posts)
    assert bool(posts) == (action == "publish")


def test_what_a_delete_only_moves_to_the_trash_is_listed():
    posts, service = Table(), Service()
    resource(service, "/posts", posts, skip=["delete", "update"])
    service.on("DELETE /posts/{id}", lambda call, key: posts[key].update(trashed=True))
    leftovers = fuzz(service.document, service, cases=20, phases="reach,sweep").run.leftovers
    assert len(leftovers) == len(posts) > 5


def test_an_interrupt_waits_for_the_answer_to_a_create():
    posts, service = Table(), Service()
    resource(service, "/posts", posts, skip=["create"])

    @service.on("POST /posts", body=NAMED, creates=True)
    def create(call):
        post = posts.add(name=call.body["name"])
        if post["id"] == 5:
            signal.raise_signal(signal.SIGINT)
        return post

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        fuzz(service.document, service)
    signal.signal(signal.SIGINT, before)
    assert not posts
