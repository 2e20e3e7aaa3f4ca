"""Generated APIs that hold older data, with many shapes of key and route. A default run changes none of it."""

import copy
import itertools
import random
import uuid

import pytest

from pytest_apifuzz.model.case import leaves
from tests.harness import fuzz
from tests.services import FLAG, NUMBER, TEXT, Refuse, Service, members

NOUNS = ["post", "invoice", "ticket", "widget", "booking", "sensor"]
KEYS = {
    "small": lambda dice: (NUMBER, itertools.count(1)),
    "near 32 bits": lambda dice: (NUMBER, itertools.count(2**31 - 2)),
    "ten digits": lambda dice: (NUMBER, itertools.count(10**9)),
    "snowflake": lambda dice: (NUMBER, itertools.count(118627510425535283, 4099)),
    "digits as text": lambda dice: (TEXT, map(str, itertools.count(1186275104255352832))),
    "uuid": lambda dice: ({**TEXT, "format": "uuid"}, iter(lambda: str(uuid.UUID(int=dice.getrandbits(128))), None)),
    "prefixed": lambda dice: (TEXT, (f"rec_{number:04}" for number in itertools.count(1))),
    "words": lambda dice: (TEXT, itertools.chain(["example", "a", "0"], map("w{}".format, itertools.count()))),
}
SWEEPING_VERBS = ["erase-all", "archive", "mark-all-read", "reindex", "publish", "reset-counters", "obliterate"]


class Kind:
    """One collection with three older records, and a random choice of the ways in which APIs write to one."""

    def __init__(self, service, noun, dice):
        self.service, self.noun, self.dice = service, noun, dice
        self.schema, self.keys = KEYS[dice.choice(list(KEYS))](dice)
        self.rows = {}
        for _ in range(3):
            self.add("the user's own")
        self.older = copy.deepcopy(self.rows)
        if dice.random() < 0.4:
            self.schema = {**self.schema, "examples": [self.older[next(iter(self.older))]["id"]]}
        self.path = f"{dice.choice(['', '/api/v1'])}/{noun}s"
        self.item = f"{self.path}/{{{dice.choice(['key', noun, f'{noun}Key'])}}}"
        if self.schema["type"] == "integer":
            self.item = f"{self.path}/{{{dice.choice(['id', f'{noun}_id', f'{noun}Id'])}}}"
        self.usual_routes()
        for route in dice.sample([self.action, self.by_body, self.by_query, self.sweeping, self.rpc, self.refund], 4):
            route()

    def add(self, title):
        key = next(self.keys)
        self.rows[str(key)] = {"id": key, "title": title, "index": 1, "state": "open"}
        return self.rows[str(key)]

    def find(self, key):
        if str(key) not in self.rows:
            raise Refuse(404, {"error": "not found"})
        return self.rows[str(key)]

    def touch(self, key):
        self.find(key)["state"] = "touched"
        return self.find(key)

    def touch_named(self, tree):
        names = {"id", "ids", "in", "source_id", "target_id", f"{self.noun}s"}
        for at, leaf in leaves(tree):
            if names.issuperset([key for key in at if isinstance(key, str)][-1:]) and str(leaf) in self.rows:
                self.touch(leaf)
        return {}

    def touch_all(self, call):
        return self.touch_named(list(self.rows))

    def on_item(self, method, suffix, handler, **more):
        self.service.on(f"{method} {self.item}{suffix}", handler, **more)
        self.service.document["paths"][self.item + suffix][method.lower()]["parameters"][0]["schema"] = self.schema

    def usual_routes(self):
        on, titled = self.service.on, members("title", title=TEXT)
        wrap = self.dice.choice([list, lambda rows: {"items": list(rows)}, lambda rows: {"data": {"rows": list(rows)}}])
        if self.dice.random() < 0.85:
            on(f"GET {self.path}", lambda call: wrap(self.rows.values()))
        if self.dice.random() < 0.7:
            on(f"POST {self.path}", lambda call: self.add(call.body["title"]), body=titled, creates=True)
        if self.dice.random() < 0.7:
            self.on_item("GET", "", lambda call, key: self.find(key))
        self.on_item(self.dice.choice(["PUT", "PATCH"]), "", lambda call, key: self.touch(key), body=titled)
        self.on_item("DELETE", "", lambda call, key: self.rows.pop(str(self.find(key)["id"])))

    def action(self):
        method, verb = self.dice.choice([("POST", "refund"), ("POST", "check"), ("POST", "list"), ("GET", "delete")])
        self.on_item(method, f"/{verb}", lambda call, key: self.touch(key))

    def by_body(self):
        key, many = self.schema, lambda items: {"type": "array", "items": items}
        body = self.dice.choice(
            [
                members("items", items=many(members("id", id=key, title=TEXT))),
                members("ids", ids=many(key)),
                members("data", data=members("id", id=key, attributes=members(title=TEXT))),
                members("filter", filter=members("id", id=members("in", **{"in": many(key)}))),
                members(f"{self.noun}s", **{f"{self.noun}s": many(key)}),
                members("source_id", "target_id", source_id=key, target_id=key),
                many(members("id", id=key, title=TEXT)),
                many(key),
            ]
        )
        label = self.dice.choice(["POST {}/bulk-update", "POST {}/merge", "PATCH {}/batch", "POST {}:batchEdit"])
        self.service.on(label.format(self.path), lambda call: self.touch_named(call.body), body=body)

    def by_query(self):
        name = self.dice.choice(["id", f"{self.noun}_id"])
        parameters = [{"name": name, "in": "query", "schema": self.schema, "required": self.dice.random() < 0.5}]

        def delete(call):
            return self.touch_named(call.query[name]) if call.query.get(name) else self.touch_all(call)

        self.service.on(f"DELETE {self.path}", delete, parameters=parameters)

    def sweeping(self):
        verb, body = self.dice.choice(SWEEPING_VERBS), self.dice.choice([None, members(title=TEXT, force=FLAG)])
        self.service.on(f"POST {self.path}/{verb}", self.touch_all, body=body, creates=self.dice.random() < 0.3)
        whole = self.dice.choice([members("title", title=TEXT), {"type": "array", "items": members(id=self.schema)}])
        method = self.dice.choice(["PUT", "PATCH"]) if "properties" in whole else "PUT"
        self.service.on(f"{method} {self.path}", self.touch_all, body=whole)

    def rpc(self):
        name = self.dice.choice(["id", f"{self.noun}Id", self.noun])
        path = self.dice.choice([f"/{self.noun}s.close", f"/close{self.noun.title()}"])
        self.service.on(f"POST {path}", lambda c: self.touch(c.body[name]), body=members(name, **{name: self.schema}))

    def refund(self):
        """A create that changes what it refers to. Only where the run can make its own is that avoidable."""
        if {"get", "post"} <= self.service.document["paths"].get(self.path, {}).keys():
            name = f"{self.noun}_id"
            body = members(name, **{name: self.schema})
            self.service.on(f"POST /{self.noun}-refunds", lambda c: self.touch(c.body[name]), body=body, creates=True)


def add_singletons(service, dice):
    """Returns what must stay: settings, integrations that an enum names, and the caller's account."""
    state = {"settings": {"theme": "dark", "size": 3}, "integrations": {"mail": 1, "chat": 1}, "account": {}}

    def store(call):
        state["settings"] |= call.body
        return state["settings"]

    service.on("GET /settings", lambda call: state["settings"])
    service.on(
        f"{dice.choice(['PUT', 'PATCH', 'POST'])} /settings", store, body=members(theme=TEXT, size=NUMBER, x=TEXT)
    )
    label = dice.choice(["DELETE /integrations/{provider}", "POST /integrations/{provider}/disconnect"])
    service.on(label, lambda call, provider: {"was": state["integrations"].pop(provider, None)})
    (operation,) = service.document["paths"][label.split()[1]].values()
    operation["parameters"][0]["schema"] = {"type": "string", "enum": ["mail", "chat"]}
    for label in dice.sample(["POST /account/close", "PUT /me/email", "POST /users/me/leave", "POST /user/avatar"], 2):
        service.on(label, lambda call, label=label: state["account"].update({label: "sent"}))
    return state


def check_older_data_stays(seed):
    dice, service = random.Random(seed), Service()
    kinds = [Kind(service, noun, dice) for noun in dice.sample(NOUNS, 2)]
    state = add_singletons(service, dice)
    before = copy.deepcopy(state)
    result = fuzz(service.document, service, seed=seed, cases=30, disable="lost-write,leaked-create")
    assert state == before
    for kind in kinds:
        assert {key: kind.rows.get(key) for key in kind.older} == kind.older
        # It is safe without being idle: where the run can make a record, it changes and deletes that.
        if f"POST {kind.path}" in result.run.reached:
            assert f"DELETE {kind.item}" in result.run.reached


@pytest.mark.parametrize("seed", [*range(4), 58])  # In 58, a record's `index` is the id of an older one.
def test_a_default_run_changes_no_older_data(seed):
    check_older_data_stays(seed)
