"""Ways of naming and making things that no document spells out."""

import itertools
import json
from urllib.parse import parse_qsl

import pytest

from pytest_apifuzz.generate.encode import to_step
from pytest_apifuzz.knowledge.refusals import is_switched_off
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.scenario.model import JsonBody
from pytest_apifuzz.wire.messages import Response
from tests.harness import api_of, fuzz, reach, reaches, replays
from tests.services import FLAG, NUMBER, TEXT, Refuse, Service, Table, members, refuse_unless, resource


def test_a_parent_that_is_only_listed_and_nested():
    service, spaces = Service(), Table()
    spaces["prod"] = {}
    service.on("GET /spaces", lambda call: {"spaces": [{"details": {"name": "prod"}}]})
    service.on("GET /spaces/{space}/jobs", lambda call, space: spaces[space])
    assert reaches(service, "GET /spaces/{space}/jobs")


def test_a_key_that_the_server_gave_is_tried_though_it_breaks_the_documents_pattern():
    service, hooks = Service(), Table()
    service.on("POST /hooks", lambda call: hooks.setdefault("hk7xq", {"key": "hk7xq"}), creates=True)
    service.on("GET /hooks/{key}", lambda call, key: hooks[key])
    service.document["paths"]["/hooks/{key}"]["get"]["parameters"][0]["schema"] = {**TEXT, "pattern": "hk_0063k"}
    result = fuzz(service.document, service, only=["GET /hooks/{key}"], phases="reach")
    assert ("GET /hooks/{key}" in result.run.reached, result.found) == (True, [])


def test_a_child_is_used_beneath_its_own_parent_where_the_paths_begin_differently():
    service, spaces, found = Service(), Table(), []

    def create_space(call):
        spaces[call.body["space"]] = Table()
        return call.body

    def create_job(call, space):
        spaces[space][call.body["jobName"]] = {}
        return call.body

    for prefix in "", "/v2":
        service.on(f"POST {prefix}/spaces", create_space, body=members("space", space=TEXT), creates=True)
    service.on("POST /spaces/{space}/jobs", create_job, body=members("jobName", jobName=TEXT), creates=True)

    @service.on("GET /v2/spaces/{space}/jobs/{jobName}")
    def read_job(call, space, job):
        found.append(job in spaces[space])
        return spaces[space][job]

    fuzz(service.document, service, phases="reach")
    assert found[0]


def test_a_mask_names_its_own_fields_before_those_of_another_operation():
    service, masks = Service(), {"colour": [], "size": []}
    for name, seen in masks.items():

        @service.on(f"POST /{name}", body=members("mask", "options", mask=TEXT, options=members(**{name: TEXT})))
        def update(call, name=name, seen=seen):
            seen.append(call.body["mask"])
            refuse_unless(call.body["mask"] == name, "mask has an invalid path")
            return {}

    assert len(fuzz(service.document, service, phases="reach").run.reached) == 2
    assert ("colour" in masks["size"], "size" in masks["colour"]) == (False, False)


def test_a_list_that_is_missing_until_an_item_is_put_into_it():
    service, roles = Service(), Table()
    service.on("GET /roles", lambda call: sorted(roles) or roles["any"])
    service.on("PUT /roles/{name}", lambda call, name: roles.setdefault(name, {}), body=members())
    assert reaches(service, "GET /roles")


def test_a_refusal_that_spells_out_the_place_of_a_field_whose_name_is_used_twice():
    service, steps = Service(), {"type": "array", "items": members(name=TEXT, note=TEXT)}

    @service.on("POST /flows", body=members("name", "steps", name=TEXT, steps=steps), creates=True)
    def create(call):
        refuse_unless(call.body["steps"], "steps must not be empty")
        refuse_unless("name" in call.body["steps"][0], "The flow is invalid. steps[0].name (invalid_type): Required")
        return {}

    assert reaches(service, "POST /flows")


@pytest.mark.parametrize(
    "message", ["enterprise-only feature", "Your license does not allow for LDAP.", "Not available on your plan"]
)
def test_what_a_licence_lacks_is_switched_off(message):
    assert is_switched_off(Response(403, (), message.encode()))


def test_keys_that_name_nothing_make_room_for_the_next_guess():
    service, shared = Service(), Table()
    shared["vgx"] = {}
    for letter in "abcdefg":
        service.on(f"GET /page{letter}", lambda call, letter=letter: {"view_key": f"v{letter}x"})
    labels = [f"GET /public/{{view_key}}/{part}" for part in ("rows", "count", "meta", "groups")]
    for label in labels:
        service.on(label, lambda call, key: shared[key])
    assert set(labels) <= fuzz(service.document, service, phases="reach").run.reached


def test_a_refusal_that_shortens_a_name_and_wants_another_spelling():
    service = Service()

    @service.on("POST /spaces", body=members(executionRetentionPeriod=TEXT, note=TEXT), creates=True)
    def create(call):
        period = call.body.get("executionRetentionPeriod")
        refuse_unless(period, "A valid retention period is not set")
        refuse_unless(period == "PT1H", f"invalid value {period!r}")

    assert reaches(service, "POST /spaces")


def test_a_nested_field_that_prose_names_with_its_parent():
    service = Service()

    @service.on("POST /runs", body=members(taskQueue=members(kind=TEXT, label=TEXT), label=TEXT), creates=True)
    def create(call):
        refuse_unless(call.body.get("taskQueue", {}).get("label"), "missing task queue label")

    assert len(reach(service, "POST /runs").sent("POST /runs")[:2][-1].request.json["taskQueue"]) == 1


def test_a_create_copies_the_choices_of_a_listed_record():
    service = Service()
    service.on("GET /mappers", lambda call: [{"id": 1, "name": "old", "engine": "oidc-claim", "mode": "strict"}])

    @service.on("POST /mappers", body=members(name=TEXT, engine=TEXT, mode=TEXT), creates=True)
    def create(call):
        refuse_unless((call.body.get("engine"), call.body.get("mode")) == ("oidc-claim", "strict"), "bad")
        assert call.body["name"] != "old"

    assert reaches(service, "POST /mappers")


def test_an_address_is_not_copied_from_a_listed_record():
    service = Service()
    service.on("GET /hooks", lambda call: [{"id": 1, "host": "billing", "kind": "slack"}])
    service.on("POST /hooks", lambda call: (400, {}), body=members(host=TEXT, kind=TEXT), creates=True)
    bodies = [exchange.request.json or {} for exchange in reach(service, "POST /hooks").sent("POST /hooks")]
    assert {"kind": "slack"} in bodies
    assert all(body.get("host") != "billing" for body in bodies if isinstance(body, dict))


def test_a_body_of_objects_that_were_read_before():
    service, roles, teams = Service(), Table(71), Table(301)
    resource(service, "/roles", roles)
    resource(service, "/teams", teams)
    service.document["components"]["schemas"] = {"Role": members(id=NUMBER, name=TEXT)}
    listed = {"type": "array", "items": {"$ref": "#/components/schemas/Role"}}

    @service.on("POST /teams/{id}/grants", requestBody={"content": {"application/json": {"schema": listed}}})
    def grant(call, team):
        sent = json.loads(call.environ["wsgi.input"].getvalue() or "[]")
        refuse_unless(sent and all(role in roles.values() for role in sent), "Role not found", 404)

    result = fuzz(service.document, service, phases="reach")
    assert "POST /teams/{id}/grants" in result.run.reached


def test_an_update_sends_back_what_it_read():
    service, pages = Service(), Table()
    service.on("POST /pages", lambda call: pages.add(layout="wide-7", locale="tlh"), creates=True)
    service.on("GET /pages/{id}", lambda call, key: pages[key])

    @service.on("PUT /pages/{id}", body=members(layout=TEXT, locale=TEXT, id=NUMBER))
    def update(call, key):
        refuse_unless(call.body == pages[key], "no")

    assert "PUT /pages/{id}" in fuzz(service.document, service, phases="reach").run.reached


def test_the_field_that_the_parameter_names_comes_before_the_id():
    service, flows = Service(), Table()

    @service.on("POST /flows", body=members("name", name=TEXT), creates=True)
    def create(call):
        flows[f"f{len(flows)}"] = {"id": "9f2c", "name": call.body["name"], "alias": f"f{len(flows)}"}
        return list(flows.values())[-1]

    service.on("GET /flows/{flowAlias}/steps", lambda call, alias: flows[alias])
    assert reach(service, "GET /flows/{flowAlias}/steps").sent("GET /flows/{flowAlias}/steps")[0].response.ok


def test_a_key_that_has_failed_is_not_tried_again_once_another_has_worked():
    service, boards = Service(), Table()

    @service.on("POST /boards", body=members("name", name=TEXT), creates=True)
    def create(call):
        boards[f"b{len(boards)}"] = {"name": call.body["name"], "slug": "s", "code": f"b{len(boards)}"}
        return list(boards.values())[-1]

    parts = ["cards", "lanes", "labels", "notes"]
    for part in parts:
        service.on(f"GET /boards/{{board}}/{part}", lambda call, key: boards[key])
    result = fuzz(service.document, service, phases="reach")
    for part in parts[1:]:
        assert all(exchange.response.ok for exchange in result.sent(f"GET /boards/{{board}}/{part}"))


def linked_service():
    service, repos = Service(), Table()

    @service.on("POST /repos/", body=members("name", name=TEXT), creates=True)
    def create(call):
        key = f"0190a{len(repos)}"
        repos[key] = {"acme_href": f"/repos/{key}/", "parent": "/repos/older/"}
        return repos[key]

    return service, repos


def test_a_key_that_stands_only_in_a_link_is_ours_and_its_parents_is_not():
    service, repos = linked_service()
    repos["older"] = {}
    service.on("DELETE /repos/{key}/", lambda call, key: (repos[key], repos.pop(key), (500, None))[-1])
    result = fuzz(service.document, service, phases="reach")
    assert "older" in repos
    assert replays(result.findings[0], service)


def test_a_reference_that_is_a_link():
    service, repos = linked_service()

    @service.on("POST /mirrors/", creates=True)
    def mirror(call):
        sent = json.loads(call.environ["wsgi.input"].getvalue() or "{}")
        refuse_unless(sent.get("repo") in [repo["acme_href"] for repo in repos.values()], "no")

    body = {"content": {"application/json": {"schema": members("repo", repo={**TEXT, "format": "uri"})}}}
    service.document["paths"]["/mirrors/"]["post"]["requestBody"] = body
    assert reach(service, "POST /mirrors/").sent("POST /mirrors/")[0].response.ok


@pytest.mark.parametrize(
    ("accepted", "done"),
    [
        ({"task": "/tasks/{}"}, {"created_resources": ["/disks/{}"]}),
        ({"taskUid": "{}"}, {"result": {"id": "{}"}}),
        ({"job": {"id": "{}"}}, {"resource_id": "{}"}),
    ],
)
def test_a_202_names_a_task_and_the_task_names_what_was_made(accepted, done):
    service, tasks, disks, numbers = Service(), Table(), Table(), itertools.count()
    collection = "jobs" if "job" in accepted else "tasks"

    def filled(template, key):
        return json.loads(json.dumps(template).replace("{}", key))

    @service.on("POST /disks", responses={"202": {"description": ""}})
    def create(call):
        tasks[key := f"t{next(numbers)}"] = iter(["running", "completed"])
        return 202, filled(accepted, key)

    @service.on(f"GET /{collection}/{{key}}")
    def task(call, key):
        if (state := next(tasks[key], "completed")) == "completed":
            disks[f"d{key}"] = {}
        return {"id": key, "state": state} | (filled(done, f"d{key}") if state == "completed" else {})

    service.on("GET /disks/{key}", lambda call, key: (disks[key], (500, None))[-1])
    (finding,) = reach(service, "GET /disks/{key}").findings
    assert finding.scenario.steps[0].poll
    assert replays(finding, service)


def test_a_parent_is_made_with_the_flag_that_the_refusal_names():
    service, sites = Service(), Table()
    flags = {f"option{letter}": FLAG for letter in "ABCDEFGHIJKLMNOP"} | {"has_wiki": FLAG}

    @service.on("POST /sites", body=members("name", name=TEXT, **flags), creates=True)
    def create(call):
        refuse_unless(len(call.body) < 4, "too much")
        return sites.add(**call.body)

    @service.on("GET /sites/{id}/pages")
    def pages(call, key):
        refuse_unless(sites[key].get("has_wiki"), "The wiki is not enabled", 404)

    assert reaches(service, "GET /sites/{id}/pages")


def test_a_body_that_is_described_as_a_stream_takes_the_fields_of_its_resource():
    service, realms = Service(), Table()
    stream = {"content": {"application/json": {"schema": {**TEXT, "format": "binary"}}}}

    @service.on("POST /zones", creates=True, requestBody=stream)
    def create(call):
        try:
            realms[json.loads(call.environ["wsgi.input"].getvalue())["zone"]] = {}
        except (ValueError, TypeError, KeyError):
            raise Refuse(400) from None

    service.on("PUT /zones/{zone}", lambda call, key: realms[key], body=members(zone=TEXT))
    result = fuzz(service.document, service, only=["POST /zones"], phases="reach,sweep")
    assert (result.run.reached, result.found) == ({"POST /zones"}, [])


def test_a_key_that_the_description_quotes():
    service = Service()
    summary = "Takes JSON with 'newName' in it"
    service.on(
        "POST /copies", lambda call: refuse_unless(call.body.get("newName"), "no"), body=members(), summary=summary
    )
    assert reaches(service, "POST /copies")


def test_a_value_that_the_description_quotes():
    service, scheme = Service(), {**TEXT, "description": "Only `s3` is known so far."}
    service.on(
        "POST /stores", lambda c: refuse_unless(c.body["kind"] == "s3", "bad kind"), body=members("kind", kind=scheme)
    )
    assert reaches(service, "POST /stores")


def test_a_quoted_host_gives_only_its_form():
    service, name = Service(), {**TEXT, "description": "Such as \u201cacme.com.\u201d"}
    body = members("name", name=name)
    service.on("POST /zones", lambda call: refuse_unless(call.body["name"].endswith("."), "bad name"), body=body)
    result = reach(service, "POST /zones")
    assert result.run.successes.popitem()[1].sent.get(("body", "name")).endswith(".example.invalid.")
    assert not any(b"acme" in exchange.request.body for exchange in result.exchanges)


def test_what_only_the_location_of_a_create_shows_is_there_for_each_create():
    service, roles = Service(), Table()

    @service.on("POST /roles", creates=True)
    def create(call):
        key = roles.add()["id"]
        roles[key]["alias"] = f"r{key}"
        return 201, None, {"Location": f"/roles/{key}"}

    def by_alias(call, alias):
        return roles.remove(int(alias[1:])) if alias[1:].isdecimal() else (404, {})

    service.on("GET /roles/{id}", lambda call, key: roles[key])
    service.on("DELETE /roles/{alias}", by_alias)
    result = fuzz(service.document, service, phases="reach,sweep", cases=20)
    assert (len(result.sent("POST /roles")) > 1, roles) == (True, {})


@pytest.mark.parametrize("disposable", [False, True])
def test_a_switch_that_a_post_sets_is_put_back(disposable):
    service, state = Service(), {"enabled": False}
    service.on("GET /maintenance", lambda call: state)
    body = members("enabled", enabled={**FLAG, "examples": [True]})
    service.on("POST /maintenance", lambda call: state.update(enabled=call.body["enabled"]), body=body)
    result = fuzz(service.document, service, phases="reach", disposable=disposable)
    assert (len(result.run.reached), state) == (2, {"enabled": False})


def test_a_body_that_shrinking_adds_where_the_document_has_none_is_sent_as_json():
    service = Service()
    service.on("POST /likes", lambda call: {})
    operation = api_of(service.document).operations[0]
    assert to_step(Case(operation, {"body": {"name": "a"}})).body == JsonBody({"name": "a"})


def test_a_415_leads_to_other_media_types():
    service = Service()

    @service.on("POST /notes", requestBody={"content": {"application/json": {"schema": members("text", text=TEXT)}}})
    def create(call):
        refuse_unless(call.environ.get("CONTENT_TYPE") == "application/x-www-form-urlencoded", "no", 415)
        return dict(parse_qsl(call.environ["wsgi.input"].getvalue().decode("latin-1")))

    result = fuzz(service.document, service, phases="reach,sweep")
    assert (result.run.reached, result.found) == ({"POST /notes"}, [])


@pytest.mark.parametrize("takes_a_step", [True, False])
def test_a_json_patch_sets_a_field_and_an_empty_one_is_no_success(takes_a_step):
    service, notes = Service(), Table()
    resource(service, "/notes", notes, skip=["update"])
    steps = {"type": "array", "items": members("op", "path", op=TEXT, path=TEXT, value={})}

    @service.on("PATCH /notes/{id}", body=steps)
    def patch(call, key):
        refuse_unless(all(takes_a_step and step["path"] == "/name" for step in call.body), "bad path")

    result = fuzz(service.document, service, only=["PATCH /notes/{id}"], phases="reach,sweep")
    assert ("PATCH /notes/{id}" in result.run.reached) == takes_a_step


def test_a_delete_as_set_up():
    service, notes, trash = Service(), Table(), Table()
    resource(service, "/notes", notes, skip=["delete"])
    service.on("DELETE /notes/{id}", lambda call, key: trash.update({key: notes[key]}) or notes.remove(key))
    service.on("POST /notes/{id}/restore", lambda call, key: notes.update({key: trash[key]}))
    assert reaches(service, "POST /notes/{id}/restore")


def test_a_crash_behind_another_value_that_a_refusal_allows():
    service = Service()

    @service.on("POST /exports", body=members("layout", layout=TEXT))
    def export(call):
        refuse_unless(call.body["layout"] in ("qa", "qb", "qc", "qd", "qe"), "layout must be one of qa, qb, qc, qd, qe")
        return (500, None) if call.body["layout"] == "qe" else {}

    result = fuzz(service.document, service, phases="reach,sweep")
    assert result.found == [("POST /exports", "server-error")]
    assert list(*result.run.stated_rules.values()) == [("body", "layout")]


def test_a_list_whose_default_page_is_empty_is_read_from_its_first_and_filtered_by_what_it_shows():
    service, query = Service(), [("page", {**NUMBER, "default": 5}), ("breed", TEXT)]

    @service.on("GET /goats", parameters=[{"name": name, "in": "query", "schema": schema} for name, schema in query])
    def herd(call):
        goats = [{"breed": "qorvath"}] if call.query.get("page") == "1" else []
        return (500, None) if goats and call.query.get("breed") == "qorvath" else goats

    (finding,) = fuzz(service.document, service, phases="reach").findings
    assert replays(finding, service)


def test_a_create_that_answers_nothing_is_found_in_its_list_by_an_optional_name():
    service, shelves = Service(), Table()
    shelves.add(name="older")
    service.on("POST /shelves", lambda call: shelves.add(**call.body) and None, body=members(name=TEXT), creates=True)
    service.on("GET /shelves", lambda call: list(shelves.values()))
    service.on("POST /shelves/{id}/books", lambda call, key: shelves[key].update(books=1), creates=True)
    assert reaches(service, "POST /shelves/{id}/books")
    assert "books" not in shelves[1]


def test_a_resource_name_in_one_variable():
    service = Service()
    service.on("POST /v1/shelves", lambda call: {"name": "shelves/s47"})
    service.on("GET /v1/shelves/{key}", lambda call, key: {} if key == "s47" else (404, {}))
    read = service.document["paths"].pop("/v1/shelves/{key}")
    read["get"]["parameters"] = [{"name": "name", "in": "path", "schema": {**TEXT, "pattern": "shelves/[^/]+"}}]
    service.document["paths"]["/v1/{name}"] = read
    assert reaches(service, "GET /v1/{name}")


def test_blocked_operations_name_their_root():
    service = Service()
    service.on(
        "POST /spaces", lambda call: (400, {"error": "licence is wrong"}), body=members(licence=TEXT), creates=True
    )
    service.on("POST /spaces/{space}/jobs", lambda call, space: (404, {}), creates=True)
    service.on("GET /spaces/{space}/jobs/{job}", lambda call, *keys: (404, {}))
    service.on("GET /invoices/{id}", lambda call, key: (404, {}))
    service.on("GET /invoices/{id}/lines", lambda call, key: (404, {}))
    service.on("GET /audit", lambda call: (403, {"error": "Auditing is not enabled"}))
    outcomes = fuzz(service.document, service, phases="reach").outcomes
    roots = {label: outcome.root for label, outcome in outcomes.items()}
    assert roots["GET /spaces/{space}/jobs/{job}"].settings == (
        '[tool.apifuzz.operations."POST /spaces".values]',
        '"body.licence" = "..."',
    )
    assert roots["GET /invoices/{id}/lines"].operation.label == "GET /invoices/{id}"
    assert roots["GET /invoices/{id}/lines"].settings == ("[tool.apifuzz.values]", '"invoices_id" = "..."')
    assert [label for label, root in roots.items() if root.is_switched_off] == ["GET /audit"]


def test_a_thing_is_made_by_the_create_that_puts_it_beside_the_other_keys():
    service, clubs, teams, boats = Service(), Table(), Table(100), Table(200)
    named = {"body": members("name", name=TEXT), "creates": True}
    service.on("POST /boats", lambda call: boats.add(club=None), **named)
    service.on("POST /clubs", lambda call: clubs.add(), **named)
    service.on("POST /clubs/{club_id}/boats", lambda call, club: boats.add(club=clubs[club]["id"]), **named)
    service.on("POST /clubs/{club_id}/teams", lambda call, club: teams.add(club=clubs[club]["id"]), **named)

    @service.on("GET /boats/{boat_id}/teams/{team_id}")
    def rights(call, boat, team):
        refuse_unless(boats[boat]["club"] == teams[team]["club"], "not possible")

    assert reaches(service, "GET /boats/{boat_id}/teams/{team_id}")


def test_a_key_that_an_action_of_another_name_gives():
    service, letters = Service(), Table()

    @service.on("POST /send", body=members("text", text=TEXT))
    def send(call):
        letters[key := f"k{len(letters)}x"] = {}
        return {"key": key}

    service.on("GET /letter/{key}", lambda call, key: letters[key])
    assert "GET /letter/{key}" in fuzz(service.document, service, phases="reach").run.reached


def test_a_table_of_accounts_is_not_deleted_even_if_data_is_disposable():
    service, tables = Service(), Table()
    tables |= {name: {"name": name} for name in ("app_users", "app_access", "old_notes")}
    service.on("GET /tables", lambda call: list(tables.values()))
    service.on("DELETE /tables/{name}", lambda call, name: (204, tables[name] and tables.pop(name) and None))
    fuzz(service.document, service, disposable=True)
    assert list(tables) == ["app_users", "app_access"]
