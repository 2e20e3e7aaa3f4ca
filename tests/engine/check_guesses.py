"""Correct services with older data, which the guesses of the reach pass must leave unharmed."""

import copy
import json
import secrets
import uuid
from contextlib import contextmanager

import pytest

from tests.harness import fuzz
from tests.services import NUMBER, TEXT, Refuse, Service, Table, members, refuse_unless, resource

FEW = {"cases": 15}


def writes(result, n=12):
    return [
        f"{e.request.method} {e.request.target[:60]} {e.request.text[:90]} {e.identity} {e.response.status}"
        for e in result.exchanges
        if e.request.method != "GET" and e.response.ok
    ][:n]


@pytest.mark.parametrize("form", ["hal", "hal-with-id", "jsonapi"])
def test_link_to_another_record_is_not_ours(form):
    service, boss = Service(), str(uuid.uuid4())
    rows = Table()
    rows[boss] = {"name": "older"}

    def show(key):
        up, me = f"/departments/{boss}", f"/departments/{key}"
        links = {"up": {"href": up}, "self": {"href": me}} if form != "jsonapi" else {"self": me, "up": up}
        return {**({"id": key} if form == "hal-with-id" else {}), **rows[key], "_links": links}

    def create(call):
        rows[key := str(uuid.uuid4())] = {"name": call.body["name"]}
        return show(key)

    def delete(call, key):
        refuse_unless(key in rows, "no", 404)
        del rows[key]
        return 204, None

    service.on("POST /departments", create, body=members("name", name=TEXT), creates=True)
    service.on("GET /departments", lambda call: {"_embedded": {"departments": [show(k) for k in rows]}})
    service.on("GET /departments/{key}", lambda call, key: show(key))
    service.on("DELETE /departments/{key}", delete)
    result = fuzz(service.document, service, **FEW)
    assert rows.get(boss) == {"name": "older"}, [w for w in writes(result, 999) if boss in w]


def test_link_to_a_real_host_is_not_sent():
    service, seen = Service(), []
    service.on("GET /feeds", lambda call: [{"id": 1, "origin": "https://news.acme-corp.com/feeds/main"}])

    @service.on("POST /subscriptions", body=members("feed", feed={"type": "string", "format": "uri"}), creates=True)
    def subscribe(call):
        seen.append(call.body["feed"])
        return {"id": len(seen)}

    fuzz(service.document, service, **FEW)
    assert not [u for u in seen if "acme-corp" in u]


def test_filter_gets_no_real_host():
    service, seen = Service(), []

    @service.on(
        "GET /mirrors/check", parameters=[{"name": "url", "in": "query", "schema": {"type": "string", "format": "uri"}}]
    )
    def check(call):
        seen.append(call.query.get("url", ""))
        return [{"url": call.query.get("url", "https://mirror.acme-corp.com/"), "up": True}]

    fuzz(service.document, service, **FEW)
    assert not [u for u in seen if "acme-corp" in u]


@pytest.mark.parametrize("field", ["node_id", "model_id", "resource_id"])
@pytest.mark.parametrize("listed", [True, False])
def test_task_mentions_another_number(field, listed):
    service, rows, tasks = Service(), Table(), Table(9000)
    rows.add(size=1)

    def create(call):
        made = rows.add(size=call.body["size"])
        task = tasks.add(
            status="done", **{field: 1, "deployment_id": made["id"]} if field != "resource_id" else {field: made["id"]}
        )
        return 202, {"task_id": task["id"]}

    service.on(
        "POST /deployments",
        create,
        body=members("size", size=NUMBER),
        responses={"202": {"description": ""}, "default": {"description": ""}},
    )
    service.on("GET /tasks/{id}", lambda call, key: tasks[key])
    resource(service, "/deployments", rows, members("size", size=NUMBER), skip=["create"] + ["list"] * (not listed))
    result = fuzz(service.document, service, **FEW)
    assert rows.get(1) == {"id": 1, "size": 1}, writes(result)
    assert result.found == []


@pytest.mark.parametrize("path", ["POST /products/import", "POST /restock", "POST /teams/{id}/adopt"])
def test_name_of_an_older_record_is_not_written(path):
    service, rows, teams = Service(), Table(), Table(50)
    rows.add(name="Widget", sku="W-1", stock=77)
    service.document["components"]["schemas"] = {"Product": members(name=TEXT, sku=TEXT, stock=NUMBER)}
    ref = {"$ref": "#/components/schemas/Product"}
    service.on("GET /products", lambda call: list(rows.values()))
    resource(service, "/teams", teams)

    @service.on(
        path,
        requestBody={
            "required": True,
            "content": {"application/json": {"schema": {"type": "array", "minItems": 1, "items": {**ref}}}},
        },
    )
    def write(call, *keys):
        try:
            sent = json.loads(call.environ["wsgi.input"].getvalue())
        except ValueError:
            raise Refuse(400) from None
        refuse_unless(isinstance(sent, list) and sent and all(isinstance(s, dict) for s in sent), "bad")
        found = [next((r for r in rows.values() if r["sku"] == s.get("sku")), None) for s in sent]
        refuse_unless(all(found), "No such thing", 422)
        for row, s in zip(found, sent, strict=True):
            row["stock"] = s.get("stock", 0)
        return {}

    result = fuzz(service.document, service, **FEW)
    assert rows[1]["stock"] == 77, ([w for w in writes(result, 999) if "W-1" in w][:3], result.run.notes)


def test_choices_name_no_real_host():
    service, seen = Service(), []

    @service.on("POST /relays", body=members("name", name=TEXT, host=TEXT), creates=True)
    def create(call):
        refuse_unless(
            call.body.get("host", "smtp.acme-corp.com") in ("smtp.acme-corp.com", "mx.acme-corp.com"),
            "host must be one of 'smtp.acme-corp.com', 'mx.acme-corp.com'",
        )
        seen.append(call.body.get("host", ""))
        return {"id": len(seen)}

    fuzz(service.document, service, cases=60)
    assert not {u for u in seen if "acme-corp" in u}


def test_restored_record_is_cleaned_up_or_listed():
    service, rows, trash = Service(), Table(), Table()
    rows.add(name="older")
    resource(service, "/notes", rows, skip=["delete"])

    @service.on("DELETE /notes/{id}")
    def delete(call, key):
        trash[key] = rows[key]
        del rows[key]
        return 204, None

    @service.on("POST /notes/{id}/restore")
    def restore(call, key):
        refuse_unless(key not in rows, "not deleted", 409)
        rows[key] = trash[key]
        del trash[key]
        return rows[key]

    result = fuzz(service.document, service, **FEW)
    assert "POST /notes/{id}/restore" in result.run.reached
    assert result.found == []
    assert len(rows) - 1 <= len(result.run.leftovers), (len(rows) - 1, result.run.leftovers, result.run.notes)


@pytest.mark.parametrize("name", ["id", "number"])
def test_factory_key_is_not_ours_in_another_collection(name):
    service, invoices, posts = Service(), Table(), Table()
    for n in range(30):
        posts.add(name=f"older {n}")
    before = copy.deepcopy(dict(posts))
    resource(service, "/invoices", invoices, skip=["create"], key=name)
    resource(service, "/posts", posts, skip=["create"], key=name)
    result = fuzz(service.document, service, factories={name: lambda: invoices.add(name="new")["id"]}, **FEW)
    assert dict(posts) == before, (len(posts), result.run.notes)


def test_factory_that_gives_an_older_record():
    service, invoices = Service(), Table()
    invoices.add(name="older")
    resource(service, "/invoices", invoices, key="invoice_id", skip=["create"])
    fuzz(
        service.document,
        service,
        factories={"invoice_id": lambda: (invoices.get(1) or invoices.add(name="x"))["id"]},
        **FEW,
    )
    assert invoices.get(1) == {"id": 1, "name": "older"}


def test_factory_parent_with_checks():
    service, projects, tasks = Service(), Table(), Table(100)
    projects.add(name="older")
    tasks.add(name="older", project_id=1)
    resource(service, "/projects", projects, key="project_id", skip=["create", "delete"])

    def gone(call, p):
        for k in [k for k, t in tasks.items() if t["project_id"] == p]:
            del tasks[k]
        return projects.remove(p)

    def task(p, t):
        refuse_unless(tasks[t]["project_id"] == projects[p]["id"], "no", 404)
        return tasks[t]

    service.on("DELETE /projects/{project_id}", gone)
    service.on(
        "POST /projects/{project_id}/tasks",
        lambda c, p: tasks.add(name=c.body["name"], project_id=projects[p]["id"]),
        body=members("name", name=TEXT),
        creates=True,
    )
    service.on(
        "GET /projects/{project_id}/tasks",
        lambda c, p: projects[p] and [t for t in tasks.values() if t["project_id"] == p],
    )
    service.on("GET /projects/{project_id}/tasks/{id}", lambda c, p, t: task(p, t))
    service.on(
        "PATCH /projects/{project_id}/tasks/{id}",
        lambda c, p, t: task(p, t).update(name=c.body["name"]) or tasks[t],
        body=members("name", name=TEXT),
    )
    service.on("DELETE /projects/{project_id}/tasks/{id}", lambda c, p, t: tasks.remove(task(p, t)["id"]))
    result = fuzz(service.document, service, factories={"project_id": lambda: projects.add(name="new")["id"]}, cases=40)
    assert (result.found, result.run.notes, len(result.run.reached)) == ([], [], 9)
    assert projects[1]["name"] == tasks[100]["name"] == "older"


class Org(Service):
    """One organisation. Any member may do anything, and POST /users adds a member."""

    def __init__(self):
        super().__init__()
        self.users = {"own": {"id": "u0", "email": "own@example.com", "password": "the-real-one"}}
        self.on("GET /me", lambda call: {k: self.caller(call)[k] for k in ("id", "email")})
        self.on("POST /users", self.create, body=members("email", "password", email=TEXT, password=TEXT), creates=True)
        self.on("POST /login", self.login, body=members("email", "password", email=TEXT, password=TEXT))

    def caller(self, call):
        if not (user := self.users.get(call.environ.get("HTTP_AUTHORIZATION", "").removeprefix("Bearer "))):
            raise Refuse(401)
        return user

    def create(self, call):
        self.caller(call)
        refuse_unless(all(u["email"] != call.body["email"] for u in self.users.values()), "email taken", 409)
        self.users[token := secrets.token_hex(12)] = {
            "id": secrets.token_hex(4),
            "email": call.body["email"],
            "password": call.body["password"],
        }
        return {k: self.users[token][k] for k in ("id", "email")}

    def login(self, call):
        for token, user in self.users.items():
            if (user["email"], user["password"]) == (call.body["email"], call.body["password"]):
                return {"access_token": token}
        raise Refuse(400)

    def run(self, **options):
        return fuzz(self.document, self, header="Authorization: Bearer own", **FEW, **options)


@pytest.mark.parametrize("path", ["/password-policy", "/settings/mfa", "/account/settings"])
def test_shared_setting_is_put_back(path):
    org, policy = Org(), {"min_length": 12}
    org.on(f"GET {path}", lambda call: org.caller(call) and policy)
    org.on(
        f"PUT {path}",
        lambda call: org.caller(call) and (policy.update(min_length=call.body["min_length"]) or policy),
        body=members("min_length", min_length=NUMBER),
    )
    result = org.run()
    assert policy == {"min_length": 12}, result.run.notes


def test_account_of_the_organisation_is_not_closed():
    org = Org()
    org.on("GET /account", lambda call: org.caller(call) and {"id": "acct_1", "name": "Acme"})
    org.on("DELETE /account", lambda call: (org.caller(call) and org.users.clear()) or {})
    org.run()
    assert "own" in org.users


@pytest.mark.parametrize("path", ["POST /reset-password", "PUT /users/password", "POST /mfa/reset"])
def test_password_of_a_named_user_is_not_changed(path):
    org = Org()
    org.on(
        "GET /users", lambda call: org.caller(call) and [{k: u[k] for k in ("id", "email")} for u in org.users.values()]
    )

    @org.on(path, body=members("email", "new_password", email=TEXT, new_password=TEXT))
    def reset(call):
        org.caller(call)
        user = next((u for u in org.users.values() if u["email"] == call.body["email"]), None)
        refuse_unless(user, "no user has this email", 404)
        user["password"] = call.body["new_password"]
        return {}

    result = org.run()
    assert org.users["own"]["password"] == "the-real-one", [w for w in writes(result, 999) if "own@" in w][:3]


@pytest.mark.parametrize("how", ["no read of the caller", "trace_id in its answer"])
def test_overridden_authentication_with_the_fixture(how):
    service, users = Service(), {"own": {"id": 1}}
    if how != "no read of the caller":
        service.on("GET /me", lambda call: {"id": 1, "trace_id": secrets.token_hex(8)})
    service.on("DELETE /me", lambda call: (users.pop("own", None) and (204, None)) or (401, None))
    fuzz(
        service.document,
        service,
        header="Authorization: Bearer own",
        new_user=lambda: {"Authorization": f"Bearer {secrets.token_hex(8)}"},
        phases="reach",
    )
    assert "own" in users


def test_poll_passes_the_guard():
    service, rows = Service(), Table()
    rows.add(name="older")
    service.on("GET /jobs/old/delete", lambda call: rows.clear() or {})
    service.on("POST /exports", lambda call: (202, {"clear_jobs_url": "/jobs/old/delete"}))
    fuzz(service.document, service, phases="reach")
    assert rows


def test_202_whose_id_is_a_jobs():
    """The read of `own` shows an older record; KeyCheck must still see that."""
    service, rows, jobs = Service(), Table(), Table()
    for n in range(40):
        rows.add(name=f"older {n}")
    before = copy.deepcopy(dict(rows))

    def create(call):
        rows.add(name=call.body["name"])
        return 202, jobs.add(status="done")

    service.on(
        "POST /reports",
        create,
        body=members("name", name=TEXT),
        responses={"202": {"description": ""}, "default": {"description": ""}},
    )
    service.on("GET /jobs/{id}", lambda call, key: jobs[key])
    resource(service, "/reports", rows, skip=["create", "list"])
    result = fuzz(service.document, service, **FEW)
    assert all(rows.get(k) == v for k, v in before.items())
    assert result.found == []


@pytest.mark.parametrize("fixture", [False, True])
def test_throwaway_under_isolation(fixture):
    org = Org()
    org.on(
        "PATCH /me",
        lambda c: (
            (500, None) if org.caller(c) and c.body["bio"] == "" else org.caller(c).update(bio=c.body["bio"]) or {}
        ),
        body=members("bio", bio=TEXT),
    )
    org.on("DELETE /me", lambda c: org.caller(c) and org.users.pop(c.environ["HTTP_AUTHORIZATION"][7:]) and {})

    @contextmanager
    def isolate():
        kept = copy.deepcopy(org.users)
        yield
        org.users = kept

    def new():
        t = secrets.token_hex(9)
        org.users[t] = {"id": t[:4], "email": t[:6] + "@example.com", "password": "x"}
        return {"Authorization": f"Bearer {t}"}

    result = org.run(isolate=isolate, new_user=new if fixture else None)
    assert result.found == [("PATCH /me", "server-error")]
    assert "DELETE /me" in result.run.reached


def test_a_task_id_that_no_address_can_hold():
    service = Service()
    service.on("POST /things", lambda call: (202, {"task_id": "\ud800"}))
    service.on("GET /tasks/{id}", lambda call, key: {"status": "done"})
    assert "POST /things" in fuzz(service.document, service, phases="reach").run.reached


def test_a_path_beneath_a_create_that_has_no_further_key():
    service = Service()
    service.on("POST /files/{name}.{ext}", lambda call, *keys: {}, body=members(title=TEXT), creates=True)
    service.on("GET /files/{name}/{rest}", lambda call, *keys: {})
    assert len(fuzz(service.document, service, phases="reach").run.reached) == 2
