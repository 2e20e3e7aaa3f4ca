import json
import re
from types import SimpleNamespace

import pytest
import yaml

from pytest_apifuzz.built_in import built_in_parts
from pytest_apifuzz.engine.results import Environment
from pytest_apifuzz.engine.run import Run
from pytest_apifuzz.learned.learner import Learner
from pytest_apifuzz.learned.overlay import render
from pytest_apifuzz.learned.records import Learned
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.report.records import Results
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.spec.reader import load_api
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.redaction import Redactor
from tests.learned.shop import create_app, document
from tests.runners import runner_on

VERSIONS = ("2.0", "3.0.3", "3.1.0")
CREATE, READ, CHANGE = "POST /shelves", "GET /shelves/{id}", "PATCH /shelves/{id}"


class Folder:
    def __init__(self, path, data, *own_actions):
        self.path, self.written = path, path / "overlay.yaml"
        (path / "api.json").write_text(json.dumps(data))
        (path / "own.json").write_text(json.dumps({"overlay": "1.0.0", "actions": own_actions}))
        self.overlays = [path / "own.json"] if own_actions else []

    @property
    def api(self):
        api = load_api(str(self.path / "api.json"), overlays=self.overlays)
        assert api.warnings == ()
        return api

    def write(self, learned):
        """By way of JSON, as under xdist. From now on the overlay is applied."""
        crossed = Results.from_json(Results(learned=learned).to_json()).learned
        self.written.write_text(text := render(crossed, self.overlays, self.path / "elsewhere.yaml"))
        self.overlays = [*dict.fromkeys([*self.overlays, self.written])]
        return text

    def fuzz(self, seed=1):
        """The findings, the requests of the reach pass, and the overlay."""
        api, sent = self.api, []
        with runner_on(create_app(), api=api, seed=seed, phases="reach,sweep", cases=12, settle=0) as runner:
            learner, operations = Learner(api, runner.redactor), list(api.operations)
            run = Run(api, runner.settings, operations, built_in_parts(), observers=[learner.notice, sent.append])
            for operation in operations:
                run.test(operation, Environment(runner, in_process=True))
        found = {(one.claim.operation, one.claim.oracle) for one in run.findings if "shelves" in one.claim.operation}
        reaching = [one for one in sent if one.exchange.origin == "reach" and "shelves" in one.case.operation.path]
        return found, sum(not one.succeeded for one in reaching), self.write(learner.learned([run], operations))

    def tell(self, rules={}, seen=(), secret="none-at-all"):  # noqa: B006
        """Without a server. `seen` has the body of each create, with its status and its answer."""
        api, redactor = self.api, Redactor()
        redactor.learn(secret)
        learner, successes, create = Learner(api, redactor), {}, api.by_label[CREATE]
        for body, status, answer in seen:
            case = Case(create, {"body": body}, create.inputs.bodies[0])
            response = Response(status, (("Content-Type", "application/json"),), json.dumps(answer).encode())
            exchange = Exchange(Request("POST", "http://localhost", "/shelves", (), b"{}"), response, origin="reach")
            learner.notice(played := Played(case, case, exchange, {}, 0))
            if played.succeeded:
                successes.setdefault(create, played)
        stated = {api.by_label[label]: found for label, found in rules.items()}
        return self.write(learner.learned([SimpleNamespace(successes=successes, stated_rules=stated)], api.operations))

    def body(self, label):
        return self.api.by_label[label].inputs.bodies[0].schema

    def depth(self, label):
        return next(one for one in self.api.by_label[label].inputs.parameters if one.name == "depth")


@pytest.mark.parametrize("version", VERSIONS)
def test_the_overlay_silences_the_gaps_and_shortens_the_reach_pass(tmp_path, version):
    folder = Folder(tmp_path, document(version))
    found, refused, text = folder.fuzz()
    assert found >= {(CREATE, "response-schema"), (CREATE, "undocumented-status"), (READ, "undocumented-status")}
    assert refused >= 3
    assert not re.search("47[0-9][0-9]|500|302|seller", text)
    assert all(action["description"] for action in yaml.safe_load(text)["actions"])

    assert (sorted(folder.body(CREATE).required), folder.body(CHANGE).required) == (["name", "wood"], [])
    assert (folder.depth(READ).required, folder.depth(CHANGE).required) == (True, False)
    links = [
        [link.parameters for link in folder.api.by_label[label].answer_for(status).links]
        for label, status in ((CREATE, 201), (READ, 200))
    ]
    assert links == [[{"id": "$response.body#/id"}] * 2, []]

    found, refused, again = folder.fuzz(seed=2)
    assert not {oracle for _, oracle in found} & {"response-schema", "undocumented-status"}
    assert (refused, again) == (0, text)


@pytest.mark.parametrize("version", VERSIONS)
def test_stated_rules_hold_for_their_operation_alone(tmp_path, version):
    folder = Folder(tmp_path, document(version))
    create = {("body", "wood"): {"enum": ["no", "1e3"]}, ("body", "size", "width"): {"exclusiveMinimum": 3}}
    folder.tell({CREATE: create, READ: {("query", "depth"): {"maximum": 2}}})
    bodies = {"wood": "no"}, {"wood": "1e3"}, {"size": {"width": 4}}, {"wood": "elm"}, {"size": {"width": 3}}
    assert list(map(folder.body(CREATE).accepts, bodies)) == [True, True, True, False, False]
    assert all(map(folder.body(CHANGE).accepts, bodies))
    assert [folder.depth(label).schema.accepts(3) for label in (READ, CHANGE)] == [False, True]

    folder.tell({CREATE: {("body", "wood"): {"enum": ["elm"]}}})
    assert list(map(folder.body(CREATE).accepts, bodies)) == [False, False, True, True, False]


MISSING = {"error": "wood is required"}


@pytest.mark.parametrize(
    ("seen", "required"),
    [
        ([({}, 400, {}), ({"wood": "oak"}, 201, {})], ["wood"]),
        ([({}, 400, MISSING), ({"wood": "oak", "name": "a"}, 201, {})], ["wood"]),
        ([({}, 400, {}), ({"wood": "oak", "name": "a"}, 201, {})], []),
        ([({}, 400, MISSING), ({"wood": "oak"}, 201, {}), ({"name": "a"}, 201, {})], []),
        ([({}, 400, {"error": "wood or name is required"}), ({"wood": "oak"}, 201, {})], []),
        ([({}, 409, {}), ({}, 500, MISSING), ({"wood": "oak"}, 201, {})], []),
        ([({}, 400, MISSING)], []),
    ],
)
def test_a_field_is_required_only_if_the_answers_show_it(tmp_path, seen, required):
    folder = Folder(tmp_path, document("3.1.0"))
    folder.tell(seen=seen)
    assert folder.body(CREATE).required == required


@pytest.mark.parametrize("value", ["s3cret-1", "3fa85f64-5717-4562-b3fc-2c963f66afa6"])
def test_no_secret_and_no_id_is_written(tmp_path, value):
    data = document("3.1.0")
    data["components"]["requestBodies"]["body"]["description"] = "Try s3cret-1."
    seen = [({}, 400, MISSING), ({"wood": value}, 201, {})]
    text = Folder(tmp_path, data).tell({CREATE: {("body", "wood"): {"enum": [value]}}}, seen, "s3cret-1")
    assert ("required" in text, "Try" in text, value in text) == (True, True, False)


def test_a_rule_that_a_success_contradicts_is_left_out(tmp_path):
    rules = {CREATE: {("body", "wood"): {"minLength": 5, "maxLength": 9}}}
    text = Folder(tmp_path, document("3.1.0")).tell(rules, [({"wood": "oak"}, 201, {})])
    assert ("minLength" in text, "maxLength" in text) == (False, True)


def test_the_users_own_overlay_is_neither_repeated_nor_overruled(tmp_path):
    data = document("3.0.3")
    data["paths"]["/shelves"]["post"]["responses"]["400"] = {"description": "Refused"}
    own = {"target": "$.components.schemas.Shelf.properties.wood", "update": {"nullable": False}}
    gone = {"target": "$.paths['/shelves'].post.responses['400']", "remove": True}
    seen = [({}, 201, {"wood": None, "maker": None}), ({}, 400, {}), ({}, 409, {})]
    text = Folder(tmp_path, data, own, gone).tell(seen=seen)
    assert [word in text for word in ("wood", "400", "maker", "409")] == [False, False, True, True]


def test_what_belongs_in_another_file_is_named_as_left_out(tmp_path):
    data = document("3.0.3")
    (tmp_path / "shelf.json").write_text('{"properties": {"wood": {"type": "string"}}}')
    data["components"]["schemas"]["Shelf"] = {"$ref": "shelf.json"}
    written = yaml.safe_load(Folder(tmp_path, data).tell(seen=[({}, 201, {"wood": None})]))
    assert "Shelf.wood" in written["info"]["description"]
    assert [action["update"] for action in written["actions"]] == [{}]


def test_a_run_that_learned_nothing_keeps_the_overlay_that_it_applied(tmp_path):
    folder = Folder(tmp_path, document("3.0.3"))
    assert folder.tell(seen=[({}, 409, {})]) == folder.write(Learned())
