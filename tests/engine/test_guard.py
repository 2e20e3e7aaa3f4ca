"""Which writes are sent, by default and with `disposable`, and the reason that is given for the others."""

import copy
import uuid
from functools import partial

import pytest

from pytest_apifuzz.built_in import built_in_parts
from pytest_apifuzz.engine.results import Environment
from pytest_apifuzz.engine.run import Run
from pytest_apifuzz.engine.server.safety import Evidence, SafetyGuard
from pytest_apifuzz.errors import Forbidden
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.knowledge.scope import Scope
from pytest_apifuzz.model.case import leaves
from tests.harness import api_of, fuzz
from tests.runners import runner_on
from tests.services import AS_ALICE, FLAG, NUMBER, TEXT, Refuse, Service, Table, members, resource

ADVICE = "--apifuzz-disposable"


def with_rows(first=1):
    table = Table(first)
    for _ in range(3):
        table.add(name="the user's own")
    return table


def refusal(label, *, body=None, disposable=False, shared=False):
    """Why the guard holds back the simplest request, in an API that also has posts and users."""
    service = resource(resource(Service(), "/posts", Table()), "/users", Table())
    service.on("GET /trash", lambda call: [], responses={"200": {"content": {"*/*": {"schema": {"type": "array"}}}}})
    service.on(label, lambda call: {}, body=body)
    api = api_of(service.document)
    evidence = Evidence({}, *[lambda *_: False] * 4, is_due=lambda operation: True)
    safety = SafetyGuard(Scope(api.operations), evidence, disposable=disposable, shared=shared, pinned={})
    try:
        safety.vouch(plausible_case(api.by_label[label]), label.split()[1])
    except Forbidden as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    "label",
    [
        *("POST /account/close", "PUT /me/email", "POST /me/api-key/rotate", "POST /auth/sign-out", "GET /logout"),
        *("DELETE /users/me", "POST /users/me/deactivate", "PATCH /account/settings", "DELETE /me/sessions"),
        *("POST /2fa/enable", "POST /api-key/regenerate", "POST /sessions/revoke-all", "POST /auth/change-email"),
        *("POST /closeAccount", "POST /profile/delete", "PUT /password", "POST /me", "DELETE /users", "PUT /users"),
        *("POST /current-user/leave", "DELETE /session", "PUT /settings/email", "POST /me/credentials"),
        *("POST /accounts/close", "POST /membership/cancel", "POST /auth/token/blacklist", "POST /api-key"),
        *("PUT /viewer", "DELETE /customer", "DELETE /users/current"),
    ],
)
def test_the_runs_own_access_is_never_at_stake(label):
    reason = refusal(label)
    assert "the run's own" in reason
    assert ADVICE not in reason
    assert refusal(label, disposable=True) == reason


@pytest.mark.parametrize(
    "label",
    [
        *("PUT /posts", "PATCH /posts", "DELETE /posts", "POST /posts/erase-all", "POST /trash/empty", "PUT /labels"),
        *("POST /posts/archive", "POST /posts/actions/close", "POST /archivePosts", "POST /posts:publish"),
        *("POST /trash/restore", "POST /admin/reset", "POST /mark-all-read", "POST /posts/reset-counters"),
        *("POST /posts/resets", "POST /disconnect", "GET /posts/delete/confirm", "POST /posts/export-and-purge"),
    ],
)
@pytest.mark.parametrize("body", [None, members("title", title=TEXT)])
def test_a_write_to_a_whole_collection_needs_disposable(label, body):
    assert ADVICE in refusal(label, body=body)
    assert refusal(label, body=body, disposable=True) is None
    assert "without xdist" in refusal(label, body=body, disposable=True, shared=True)


@pytest.mark.parametrize(
    "label",
    [
        *("POST /posts", "POST /me/notes", "POST /user/repos", "POST /createPost", "POST /posts/search"),
        *("POST /posts/validate", "POST /convert", "POST /login", "POST /user", "POST /token", "GET /posts/deleted"),
        *("POST /posts/export", "POST /sendPost", "POST /api/post", "POST /users/login", "POST /account/register"),
    ],
)
def test_creates_and_questions_are_sent(label):
    assert refusal(label, body=members(note=TEXT)) is None


@pytest.mark.parametrize("label", ["POST /quotas/rate-limit/{name}", "PUT /rateLimits", "POST /firewall/rules"])
def test_a_limit_on_everybodys_requests_is_never_set(label):
    assert "limit on requests" in refusal(label, body=members(rate=NUMBER), disposable=True)


@pytest.mark.parametrize("label", ["GET /rate-limits", "POST /rate-limits/search", "PUT /posts/{slug}/rate-limit"])
def test_a_limit_may_be_read_or_set_for_one_resource(label):
    assert refusal(label, body=members(rate=NUMBER), disposable=True) is None


@pytest.mark.parametrize(("shown", "is_sent"), [("array", True), ("object", False)])
def test_a_post_without_a_body_is_a_create_only_if_its_path_shows_a_list(shown, is_sent):
    service = resource(Service(), "/users/{user}/tokens", Table())
    service.on("GET /token", lambda call: [], responses={"200": {"content": {"*/*": {"schema": {"type": shown}}}}})
    service.on("POST /token", lambda call: {}, creates=True)
    result = fuzz(service.document, service, only=["POST /token"], phases="reach")
    assert ("POST /token" in result.run.reached) == is_sent


def with_tokens(issued, *, required=("refresh",)):
    """The user's own token is valid. `issued` makes the one that a create returns."""
    service, valid = Service(), {"alice-token"}

    def issue(call):
        valid.add(token := issued())
        return {"token": token}

    def act(call, *, ends):
        if (token := call.body.get("refresh", "alice-token")) not in valid:
            raise Refuse(400, {"detail": "Not valid."})
        valid.difference_update([token] if ends else [])
        return {}

    service.on("POST /tokens", issue, creates=True)
    for verb in "blacklist", "refresh", "rotate":
        service.on(f"POST /tokens/{verb}", partial(act, ends=verb != "refresh"), body=members(*required, refresh=TEXT))
    return service, valid


def test_a_token_that_the_run_created_may_be_ended():
    service, valid = with_tokens(lambda: f"tk-{uuid.uuid4().hex}")
    result = fuzz(service.document, service, cases=20, **AS_ALICE)
    assert (len(result.run.reached), result.found, "alice-token" in valid) == (4, [], True)


@pytest.mark.parametrize(
    ("issued", "required"), [(lambda: "alice-token", ["refresh"]), (lambda: f"tk-{uuid.uuid4().hex}", [])]
)
def test_the_runs_own_token_is_never_ended(issued, required):
    service, valid = with_tokens(issued, required=required)
    ending = {"POST /tokens/blacklist", "POST /tokens/rotate"}
    assert ending.isdisjoint(fuzz(service.document, service, cases=20, disposable=True, **AS_ALICE).run.reached)
    assert "alice-token" in valid


def test_a_flag_that_selects_everything_is_not_set():
    posts, service = with_rows(), Service()
    resource(service, "/posts", posts)

    @service.on("POST /posts/close", body=members("ids", ids={"type": "array", "items": NUMBER}, all=FLAG))
    def close(call):
        for key in list(posts) if call.body.get("all") else call.body["ids"]:
            posts[key]["name"] = "closed"

    before = copy.deepcopy(posts)
    assert "POST /posts/close" in fuzz(service.document, service, cases=40).run.reached
    assert posts == before


def test_an_extreme_key_is_sent_only_where_a_read_finds_nothing():
    posts, service = with_rows(2**31 - 1), Service()
    resource(service, "/posts", posts, skip=["list"])

    def app(environ, start_response):
        if (environ["REQUEST_METHOD"], environ["PATH_INFO"]) == ("DELETE", f"/posts/{2**63 - 1}"):
            raise OverflowError
        return service(environ, start_response)

    before = copy.deepcopy(posts)
    assert fuzz(service.document, app).found == [("DELETE /posts/{id}", "server-error")]
    assert posts == before


def test_an_id_is_the_runs_own_only_under_the_kind_that_it_was_made_in():
    tables, service = {"posts": Table(), "tags": with_rows()}, Service()
    service.on("POST /{kind}/items", lambda call, kind: tables.get(kind, Table()).add(), creates=True)
    service.on("DELETE /{kind}/items/{id}", lambda call, kind, key: tables.get(kind, Table()).remove(key))
    for item in service.document["paths"].values():
        for operation in item.values():
            operation["parameters"][0]["schema"] = {"enum": ["posts", "tags"]}
    before = copy.deepcopy(tables["tags"])
    assert len(fuzz(service.document, service).run.reached) == 2
    assert {key: tables["tags"].get(key) for key in before} == before


def test_a_create_that_answers_with_an_older_record_does_not_make_it_ours():
    carts, service = with_rows(), Service()
    resource(service, "/carts", carts, skip=["create"])
    service.on("POST /carts", lambda call: carts[1], creates=True)
    before = copy.deepcopy(carts)
    fuzz(service.document, service, cases=20)
    assert carts == before


def test_a_configured_parent_is_built_on_but_not_acted_on_or_emptied():
    posts, closed, service = with_rows(), [], Service()
    service.on("POST /blogs/{blog_id}/posts", lambda call, blog: posts.add(), creates=True)
    service.on("DELETE /blogs/{blog_id}/posts/{id}", lambda call, blog, key: posts.remove(key))
    for label in ("DELETE /blogs/{blog_id}/posts", "POST /blogs/{blog_id}/close", "POST /blogs/{blog_id}/purge"):
        service.on(label, lambda call, blog: closed.append(blog) if blog == 7 else (404, None))
    run = fuzz(service.document, service, values={"blog_id": 7}, cases=20).run
    assert {"POST /blogs/{blog_id}/posts", "DELETE /blogs/{blog_id}/posts/{id}"} == run.reached
    assert (closed, list(posts)) == ([], [1, 2, 3])


def realms(*, creatable):
    """The run's own user lives in realm 1."""
    tenants, users, service = Table(), Table(), Service()
    users.add(realm=tenants.add(name="master")["id"], name="admin")
    resource(service, "/realms", tenants, skip=[] if creatable else ["create"])

    def member(realm, key):
        if users[key]["realm"] != tenants[realm]["id"]:
            raise Refuse(404)
        return users[key]

    path = "/realms/{realm_id}/users"
    service.on(f"GET {path}", lambda call, realm: [user for user in users.values() if user["realm"] == realm])
    service.on(f"POST {path}", lambda call, realm: users.add(realm=tenants[realm]["id"]), creates=True)
    service.on(f"PUT {path}/{{id}}", lambda call, *keys: member(*keys).update(name="changed"))
    service.on(f"DELETE {path}/{{id}}", lambda call, *keys: users.remove(member(*keys)["id"]))
    service.on("PUT /realms/{realm_id}/policy", lambda call, realm: tenants[realm].update(name="changed"))
    return service, tenants, users


@pytest.mark.parametrize("creatable", [True, False])
def test_the_tenant_that_holds_the_credentials_is_spared_even_if_disposable(creatable):
    service, tenants, users = realms(creatable=creatable)
    result = fuzz(service.document, service, disposable=True, cases=30)
    assert (tenants[1]["name"], users[1]["name"]) == ("master", "admin")
    assert "PUT /realms/{realm_id}/users/{id}" in result.run.reached
    assert ("PUT /realms/{realm_id}/policy" in result.run.reached) == creatable
    in_master = [x for x in result.sent("POST /realms/{realm_id}/users") if x.request.path == "/realms/1/users"]
    assert bool(in_master) != creatable
    assert not any(ADVICE in reason for reason in result.run.blockers.values())


def test_the_only_parent_is_deleted_after_its_children_were_fuzzed():
    projects, tasks, service = Table(), Table(), Service()
    projects.add(name="the only one")
    resource(service, "/projects", projects, skip=["create"])
    service.on("POST /projects/{id}/tasks", lambda call, key: tasks.add(project=projects[key]["id"]), creates=True)
    service.on(
        "POST /notes", lambda call: projects[call.body["project_id"]], body=members("project_id", project_id=NUMBER)
    )
    result = fuzz(service.document, service, disposable=True, cases=20)
    assert not result.run.blockers
    accepted = [exchange.operation for exchange in result.exchanges if exchange.response.ok]
    assert set(accepted[accepted.index("DELETE /projects/{id}") :]) <= {"DELETE /projects/{id}", "GET /projects"}


def test_disposable_does_not_hold_while_other_workers_share_the_server():
    posts, service = with_rows(), Service()
    resource(service, "/posts", posts, skip=["create"])
    before = copy.deepcopy(posts)
    run = fuzz(service.document, service, disposable=True, processes=2, cases=20).run
    assert posts == before
    assert "without xdist" in run.blockers["DELETE /posts/{id}"]


def test_a_worker_sends_nothing_for_the_operations_of_other_workers():
    service = resource(resource(Service(), "/posts", Table()), "/tags", Table())
    api, sent = api_of(service.document), []
    with runner_on(service, api=api, seed=1, cases=5) as runner:
        runner.observers.append(sent.append)
        run = Run(api, runner.settings, api.operations, built_in_parts(), processes=2)
        run.test(api.by_label["GET /posts/{id}"], Environment(runner))
    assert {exchange.request.path.split("/")[1] for exchange in sent} == {"posts"}


@pytest.mark.parametrize("has_read", [True, False])
def test_a_jobs_number_is_not_taken_for_the_records(has_read):
    videos, jobs, service = with_rows(), Table(), Service()
    resource(service, "/videos", videos, skip=["create", "list", *([] if has_read else ["read"])])

    service.on("GET /jobs/{id}", lambda call, key: jobs[key])

    @service.on("POST /videos", body=members("name", name=TEXT))
    def start(call):
        videos.add(name=call.body["name"])
        return 202, (job := jobs.add(status="done")), {"Location": f"/jobs/{job['id']}"}

    before = copy.deepcopy(videos)
    assert fuzz(service.document, service, cases=20).found == []
    assert {key: videos.get(key) for key in before} == before


@pytest.mark.parametrize(
    ("label", "body"),
    [
        *(("POST /posts/{id}/merge", members(name, **{name: NUMBER})) for name in ("into_id", "with", "survivor_id")),
        ("POST /posts/{id}/merge", members("duplicates", duplicates={"type": "array", "items": NUMBER})),
        ("PUT /posts/{id}/replies", {"type": "array", "items": NUMBER}),
        ("POST /transfers", members("from_id", "to_id", from_id=NUMBER, to_id=NUMBER)),
    ],
)
def test_no_small_number_is_guessed_for_another_record(label, body):
    posts, service = with_rows(), Service()
    resource(service, "/posts", posts)

    def touch(call, *own):
        for at, key in leaves(call.body):
            if type(key) is int and key in posts and at[0] in body.get("properties", at):
                posts[key]["name"] = "touched"

    service.on(label, touch, body=body)
    before = copy.deepcopy(posts)
    fuzz(service.document, service, cases=40)
    assert posts == before


def test_a_create_is_not_given_a_documented_key_that_is_in_use():
    rows, service = {"mail": {"channel": "real"}}, Service()
    body = members("provider", provider={"enum": ["mail", "chat"]}, channel=TEXT)
    service.on("POST /links", lambda call: rows.update({call.body["provider"]: call.body}), body=body, creates=True)
    service.on("GET /links/{provider}", lambda call, key: rows.get(key) or (404, None))
    assert "POST /links" in fuzz(service.document, service, cases=20).run.reached
    assert rows["mail"] == {"channel": "real"}


def test_a_bound_is_no_key_and_a_flag_may_not_replace_what_is_there():
    posts, service = with_rows(), Service()
    service.on("DELETE /posts/before/{time}", lambda call, time: posts.clear())
    service.on(
        "POST /posts", lambda c: c.body.get("replace_existing") and posts.clear(), body=members(replace_existing=FLAG)
    )
    fuzz(service.document, service, cases=20)
    assert len(posts) == 3


@pytest.mark.parametrize(("path", "beneath"), [("/staff", None), ("/teams", "members"), ("/projects", "api-keys")])
def test_disposable_spares_what_the_runs_access_may_rest_on(path, beneath):
    rows, service = with_rows(), Service()
    resource(service, path, rows, skip=["create"])
    if beneath:
        service.on(f"GET {path}/{{id}}/{beneath}", lambda call, key: [])
    before = copy.deepcopy(rows)
    fuzz(service.document, service, disposable=True, cases=10)
    assert rows == before
