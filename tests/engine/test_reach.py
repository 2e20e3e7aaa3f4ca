"""Each test has one obstacle between the run and an operation, which is selected alone."""

import re

import pytest

from tests.harness import fuzz, reach, reaches, replays
from tests.services import FLAG, NUMBER, TEXT, Refuse, Service, Table, members, resource


def test_a_wrapped_id_three_levels_down():
    service, shelves, books, pages = Service(), Table(101), Table(501), Table(901)

    def child(table, parents, parent):
        return {"data": table.add(parent=parents[parent]["id"])}

    service.on("POST /shelves", lambda call: {"data": shelves.add()}, creates=True)
    service.on("POST /shelves/{shelf_id}/books", lambda call, shelf: child(books, shelves, shelf), creates=True)
    service.on("POST /shelves/{shelf_id}/books/{id}/pages", lambda c, s, book: child(pages, books, book), creates=True)

    @service.on("GET /shelves/{shelf_id}/books/{book_id}/pages/{id}")
    def read(call, shelf, book, page):
        return pages[page] if (pages[page]["parent"], books[book]["parent"]) == (book, shelf) else (404, None)

    assert reaches(service, "GET /shelves/{shelf_id}/books/{book_id}/pages/{id}")


def test_a_key_of_two_fields():
    service, projects = Service(), Table()

    @service.on("POST /me/projects", body=members("name", name=TEXT), creates=True)
    def create(call):
        projects["ada", call.body["name"]] = {"id": 77, "name": call.body["name"], "owner": {"id": 5, "login": "ada"}}
        return projects["ada", call.body["name"]]

    service.on("PUT /projects/{owner}/{project}/star", lambda call, *key: projects[key])
    assert reaches(service, "PUT /projects/{owner}/{project}/star")


def test_a_key_that_the_client_chooses_by_put():
    service, files = Service(), Table()
    service.on("PUT /files/{name}", lambda call, name: (201, files.setdefault(name, None)), creates=True)
    service.on("GET /files/{name}", lambda call, name: {"content": files[name]})
    assert reaches(service, "GET /files/{name}")


def test_a_path_that_says_id_and_wants_the_number():
    service, tickets = Service(), Table()

    @service.on("POST /tickets", creates=True)
    def create(call):
        tickets[len(tickets) + 40] = {"id": len(tickets) + 7000, "number": len(tickets) + 40}
        return tickets[len(tickets) + 39]

    service.on("GET /tickets/{id}", lambda call, key: tickets[key])
    assert reaches(service, "GET /tickets/{id}")


@pytest.mark.parametrize("field", ["author_id", "authorId", "author"])
def test_a_foreign_key_in_the_body(field):
    service, authors = Service(), Table(300)
    resource(service, "/authors", authors)
    service.on("POST /essays", lambda call: authors[call.body[field]], body=members(field, **{field: NUMBER}))
    assert reaches(service, "POST /essays")


def test_a_foreign_key_in_the_query():
    service, teams = Service(), Table(300)
    resource(service, "/teams", teams)
    team = {"name": "team_id", "in": "query", "required": True, "schema": NUMBER}
    service.on("GET /scores", lambda call: teams[int(call.query["team_id"])], parameters=[team])
    assert reaches(service, "GET /scores")


def listed_tags():
    service, tags = Service(), Table(60)
    tags.add(name="the user's own")
    service.on("POST /tags", lambda call: (201, tags.add(**call.body) and None), body=members("name", name=TEXT))
    service.on("GET /tags", lambda call: {"results": list(tags.values())})
    service.on("DELETE /tags/{id}", lambda call, key: (500, tags.remove(key)))
    return service, tags


def test_an_id_that_only_a_list_shows_is_found_by_our_own_name_in_replays_too():
    service, tags = listed_tags()
    (finding,) = fuzz(service.document, service, only=["DELETE /tags/{id}"], phases="reach").findings
    fresh, fresh_tags = listed_tags()
    assert replays(finding, fresh)
    assert 60 in tags
    assert list(fresh_tags) == [60]


def test_other_items_of_a_list_are_tried_when_the_first_does_not_suit():
    service, plans = Service(), Table(70)
    for active in (False, False, False, True):
        plans.add(active=active)
    service.on("GET /plans", lambda call: list(plans.values()))
    subscribe = lambda call: {} if plans[call.body["plan_id"]]["active"] else (422, {"error": "retired"})  # noqa: E731
    service.on("POST /subscriptions", subscribe, body=members("plan_id", plan_id=NUMBER))
    assert reaches(service, "POST /subscriptions")


def test_an_etag_is_read_again_before_each_write():
    service, notes = Service(), Table()
    service.on("POST /notes", lambda call: notes.add(edits=0), creates=True)
    service.on("GET /notes/{id}", lambda call, key: (200, {}, {"ETag": f'"v{notes[key]["edits"]}"'}))
    if_match = {"name": "If-Match", "in": "header", "required": True, "schema": TEXT}

    @service.on("PUT /notes/{id}", body=members(size=NUMBER), parameters=[if_match])
    def write(call, key):
        if call.environ.get("HTTP_IF_MATCH") != f'"v{notes[key]["edits"]}"':
            raise Refuse(412)
        notes[key]["edits"] += 1

    fuzz(service.document, service, only=["PUT /notes/{id}"], phases="reach,sweep")
    assert max(note["edits"] for note in notes.values()) > 3


def test_a_link_names_what_no_name_would():
    service, parcels = Service(), Table()
    link = {"operationId": "track", "parameters": {"what": "$response.body#/receipt/stamp"}}
    parcels["zq-81"] = {}
    responses = {"201": {"description": "", "links": {"track": link}}}
    service.on("POST /send", lambda call: (201, {"receipt": {"stamp": "zq-81"}}), responses=responses)
    service.on("GET /tracking/{what}", lambda call, key: parcels[key], operationId="track")
    assert reaches(service, "GET /tracking/{what}")


def test_asynchronous_creation_is_waited_for():
    service, reports, polls = Service(), Table(10), []
    service.on("POST /reports", lambda call: (202, None, {"Location": "/jobs/1"}), responses={"202": {}})

    @service.on("GET /jobs/{id}")
    def job(call, key):
        polls.append(key)
        return (202, None) if len(polls) < 3 else (303, None, {"Location": f"/reports/{reports.add()['id']}"})

    service.on("GET /reports/{id}/pdf", lambda call, key: reports[key])
    service.on("GET /reports/{id}", lambda call, key: reports[key])
    assert reaches(service, "GET /reports/{id}/pdf")


def test_a_cycle_is_entered_where_the_reference_is_optional():
    service, teams, players = Service(), Table(20), Table(50)
    service.on("POST /teams", lambda call: teams.add(), body=members(player_id=NUMBER), creates=True)
    body = members("team_id", team_id=NUMBER)
    service.on("POST /players", lambda c: players.add(team=teams[c.body["team_id"]]), body=body, creates=True)
    assert reaches(service, "POST /players")
    assert reaches(service, "POST /teams")


def test_an_action_that_needs_another_first():
    service, timers = Service(), Table()
    service.on("POST /timers", lambda call: timers.add(), creates=True)
    service.on("POST /timers/{id}/start", lambda call, key: timers[key].update(running=True))
    service.on("POST /timers/{id}/stop", lambda call, key: {} if timers[key].get("running") else (409, None))
    assert reaches(service, "POST /timers/{id}/stop")


def test_a_parent_that_must_be_created_with_an_option():
    service, boards = Service(), Table()
    body = members("name", name=TEXT, with_lanes=FLAG, archived=FLAG, theme=TEXT)
    service.on(
        "POST /boards", lambda c: (400, None) if "theme" in c.body else boards.add(**c.body), body=body, creates=True
    )
    usable = lambda board: board.get("with_lanes") and not board.get("archived")  # noqa: E731
    service.on("GET /boards/{id}/lanes", lambda call, key: [] if usable(boards[key]) else (409, None))
    assert reaches(service, "GET /boards/{id}/lanes")


RULES = {
    "pydantic": (
        lambda body: len(body.get("motto", "")) >= 20,
        {"detail": [{"loc": ["body", "motto"], "msg": "String should have at least 20 characters", "input": "x"}]},
    ),
    "a map of fields": (lambda body: body.get("motto"), {"motto": ["This field may not be blank."]}),
    "spring": (
        lambda body: body.get("level", 0) >= 18,
        {"status": 400, "path": "/clubs", "errors": [{"field": "level", "defaultMessage": "must be at least 18"}]},
    ),
    "json:api": (
        lambda body: body.get("motto") == "gold",
        {"errors": [{"source": {"pointer": "/motto"}, "detail": "must be one of: gold, silver"}]},
    ),
    "a sentence": (lambda body: body.get("level", 0) > 100, "Level must be greater than 100"),
    "a pattern": (
        lambda body: re.fullmatch("[A-Z]{3}-[0-9]", body.get("motto", "")),
        {"message": "motto should match pattern '^[A-Z]{3}-[0-9]$'"},
    ),
    "a date": (lambda body: body.get("opens", "") > "2090", {"error": "opens must be after the founding"}),
    "a field that the document lacks": (lambda body: body.get("venue"), {"venue": ["This field is required."]}),
    "a printed list of errors that repeats the input": (
        lambda body: body["name"].isalpha() and "level" in body and "motto" not in body,
        ["1 error: {'loc': ('body',), 'msg': 'Either level or motto must be set', 'input': {'name': 'x'}}"],
    ),
    "a wrapped map": (lambda body: body.get("venue"), {"validation_errors": {"venue": ["This field is required."]}}),
    "the type of a field that the document lacks": (
        lambda body: body.get("floor") == 1 and "venue" in body,
        {"venue": ["Missing data for required field."], "floor": ["A valid integer is required."]},
    ),
    "a quoted name that the document lacks": (lambda body: "venue" in body, "'venue' is a required property"),
    "a word for the whole request": (
        lambda body: body.get("level", 0) > 0 and len(body) == 2,
        {"message": {"_schema": ["At least one of 'level' or 'motto' must be provided and non-empty."]}},
    ),
    "json in a string": (lambda body: body.get("motto") == "{}", {"motto": ["JSON not valid"]}),
    "nothing": (lambda body: "level" in body and "motto" not in body, None),
}


@pytest.mark.parametrize("said", RULES)
def test_a_rule_that_only_the_refusal_states(said):
    (accepts, refusal), service = RULES[said], Service()
    body = members("name", name=TEXT, motto=TEXT, level=NUMBER, opens={"type": "string", "format": "date"})
    service.on("POST /clubs", lambda call: {} if accepts(call.body) else (400, refusal), body=body)
    assert reaches(service, "POST /clubs")


def test_a_read_only_id_that_the_server_demands_is_an_improbable_one():
    service = Service()
    body = members(id={**NUMBER, "readOnly": True})
    service.on(
        "POST /a", lambda c: {} if c.body.get("id", 0) > 10**5 else (400, "'id' is a required property"), body=body
    )
    assert reaches(service, "POST /a")


def test_a_required_field_that_the_server_does_not_know():
    service, refusal = Service(), (400, {"legacy": ["Unknown field."]})
    service.on("POST /a", lambda call: refusal if call.body else {}, body=members())
    service.document["paths"]["/a"]["post"]["requestBody"]["content"]["application/json"]["schema"] = members("legacy")
    result = fuzz(service.document, service, phases="reach")
    assert "POST /a" in result.run.reached


def test_a_body_that_must_repeat_the_path():
    service, labels = Service(), Table()
    body = members("name", name=TEXT)
    service.on("POST /labels", lambda call: labels.setdefault(call.body["name"], call.body), body=body, creates=True)
    service.on("PUT /labels/{name}", lambda c, name: labels[name] if c.body["name"] == name else (400, None), body=body)
    result = fuzz(service.document, service, only=["PUT /labels/{name}"], phases="reach")
    assert [exchange.response.status for exchange in result.sent("PUT /labels/{name}")][:2] == [400, 200]


def test_a_time_without_a_zone():
    service, body = Service(), members("at", at={"type": "string", "format": "date-time"})
    refusal = 422, {"detail": [{"loc": ["body", "at"], "msg": "Input should not have timezone info"}]}
    service.on("POST /alarms", lambda call: {} if len(call.body["at"]) == 19 else refusal, body=body)
    result = fuzz(service.document, service, phases="reach")
    assert (result.run.reached, result.found) == ({"POST /alarms"}, [])


def test_a_body_that_the_document_lacks():
    service = Service()

    def rename(environ, start_response):
        sent = environ["wsgi.input"].read()
        start_response(
            "200 OK" if re.match(rb'{"label": ?"', sent) else "400 Bad", [("Content-Type", "application/json")]
        )
        return [b'{"label": ["This field is required."]}']

    service.on("POST /rename", lambda call: None)
    result = fuzz(service.document, rename)
    assert (result.run.reached, result.found) == ({"POST /rename"}, [])


def test_a_type_that_only_the_refusal_states():
    service, refusal = Service(), (400, {"error": "data must be a dict"})
    body = members("data", data={})
    service.on("POST /imports", lambda call: {} if isinstance(call.body["data"], dict) else refusal, body=body)
    assert reaches(service, "POST /imports")


def test_a_refusal_that_quotes_the_value_says_what_kind_it_wants():
    service, kilns, uuid = Service(), Table(), {"type": "string", "format": "uuid"}
    key = "7d444840-9dc0-41d1-b245-5ffdce74fad2"
    service.on("POST /kilns", lambda call: kilns.setdefault(key, {"id": key}), creates=True)

    @service.on("POST /firings", body=members("where", where=uuid))
    def fire(call):
        return {} if call.body["where"] in kilns else (404, f"Unable to get kiln with ID '{call.body['where']}'")

    assert "POST /firings" in fuzz(service.document, service, phases="reach").run.reached


@pytest.mark.parametrize(("key", "tag"), [("target_id", "target_type"), ("objectId", "objectKind")])
def test_a_reference_whose_kind_stands_beside_it(key, tag):
    service, posts = Service(), Table(300)
    resource(service, "/posts", posts)
    body = members(key, tag, **{key: NUMBER, tag: {"enum": ["post", "photo"]}})
    service.on("POST /likes", lambda call: posts[call.body[key]], body=body)
    assert reaches(service, "POST /likes")


def test_a_reference_named_for_its_role():
    service, snapshots = Service(), Table(300)
    resource(service, "/disk_snapshots", snapshots)
    body = members("source_snapshot_id", source_snapshot_id=NUMBER)
    service.on("POST /clones", lambda call: snapshots[call.body["source_snapshot_id"]], body=body)
    assert reaches(service, "POST /clones")


def test_two_references_that_must_have_one_parent():
    service, projects, tasks = Service(), Table(20), Table(500)
    resource(service, "/projects", projects, members("name", name=TEXT, shared=FLAG))
    body = members("project", project=NUMBER)
    service.on("POST /tasks", lambda call: tasks.add(of=projects[call.body["project"]]["id"]), body=body, creates=True)

    @service.on("POST /projects/{id}/pins", body=members("task_id", task_id=NUMBER), creates=True)
    def pin(call, key):
        return {} if tasks[call.body["task_id"]]["of"] == key else (400, None)

    result = fuzz(service.document, service, only=["POST /projects/{id}/pins"], phases="reach")
    assert [exchange.response.status for exchange in result.sent("POST /projects/{id}/pins")][:2] == [400, 201]


def test_another_alternative_of_a_union():
    service = Service()
    kinds = [members("kind", kind={"const": kind}) for kind in ("cloud", "cluster", "local")]
    body = members("runner", runner={"oneOf": kinds})
    service.on("POST /jobs", lambda call: {} if call.body["runner"]["kind"] == "local" else (400, None), body=body)
    assert reaches(service, "POST /jobs")


def test_a_token_that_an_earlier_answer_gave():
    service, token = Service(), "ey" * 200
    service.on("POST /grants", lambda call: {"refresh": token}, creates=True)
    body = members("refresh", refresh=TEXT)
    service.on("POST /renewals", lambda call: {} if call.body["refresh"] == token else (401, None), body=body)
    assert "POST /renewals" in fuzz(service.document, service, phases="reach").run.reached


def test_what_a_batch_creates_is_the_runs_own():
    service, cards = Service(), Table(40)
    body = {"type": "array", "minItems": 1, "items": members("name", name=TEXT)}
    service.on("POST /cards", lambda call: [cards.add(**card) for card in call.body], body=body, creates=True)
    service.on("DELETE /cards/{id}", lambda call, key: cards.remove(key))
    assert reaches(service, "DELETE /cards/{id}")


def test_a_success_of_the_sweep_opens_what_needs_it():
    service, vats = Service(), Table(40)
    body = members("litres", litres={"type": "integer", "minimum": 1, "maximum": 900})
    service.on("POST /vats", lambda c: vats.add() if c.body["litres"] == 900 else (400, None), body=body, creates=True)
    service.on("GET /vats/{id}", lambda call, key: vats[key])
    assert len(fuzz(service.document, service, phases="reach,sweep").run.reached) == 2


def test_a_lesson_is_used_in_the_next_operation():
    service, body = Service(), members("region", region=TEXT)
    for path, refusal in (("/a", "region must be one of: north, south"), ("/b", "bad region")):
        service.on(
            f"POST {path}", lambda c, said=refusal: {} if c.body["region"] == "north" else (400, said), body=body
        )
    assert fuzz(service.document, service, phases="reach").run.reached == {"POST /a", "POST /b"}


@pytest.mark.parametrize("sorter", ["dynamic", "document", "random"])
def test_every_sorter_reaches_a_consumer_that_stands_before_its_producer(sorter):
    service, pets = Service(), Table(40)
    service.on("GET /pets/{petId}", lambda call, key: pets[key])
    service.on("POST /pets", lambda call: pets.add(), creates=True)
    assert len(fuzz(service.document, service, phases="reach", sorter=sorter).run.reached) == 2


def test_a_404_does_not_have_the_parent_made_anew():
    service, sites = Service(), Table()
    service.on("GET /regions", lambda call: [{"id": 81}])
    body = members("region_id", region_id=NUMBER)
    service.on("POST /sites", lambda call: sites.add(**call.body), body=body, creates=True)
    service.on("GET /sites/{id}", lambda call, key: sites[key])
    service.on("GET /sites/{id}/logo", lambda call, key: (404, None))
    fuzz(service.document, service, only=["GET /sites/{id}/logo"], phases="reach")
    assert len(sites) == 1


def test_the_blocker_quotes_the_answer():
    service = Service()
    service.on("GET /vault", lambda call: (403, {"error": "sealed"}))
    assert fuzz(service.document, service).run.blockers == {"GET /vault": 'answered 403: {"error": "sealed"}'}


def test_a_resource_that_a_case_renamed_is_made_anew():
    service, rooms = Service(), Table()
    body = members("name", name=TEXT)
    service.on("POST /rooms", lambda call: rooms.setdefault(call.body["name"], call.body), body=body, creates=True)

    @service.on("PUT /rooms/{name}", body=body)
    def rename(call, name):
        rooms[call.body["name"]] = rooms[name]
        del rooms[name]

    statuses = [
        x.response.status for x in fuzz(service.document, service, phases="reach,sweep").sent("PUT /rooms/{name}")
    ]
    assert statuses.count(200) > 5


def test_a_finding_is_confirmed_on_a_prerequisite_that_can_exist_only_once():
    service, shifts = Service(), Table()

    @service.on("POST /shifts", body=members("day", day={"type": "string", "format": "date"}), creates=True)
    def create(call):
        return (
            (409, None)
            if any(shift["day"] == call.body["day"] for shift in shifts.values())
            else shifts.add(**call.body)
        )

    service.on("GET /shifts/{id}/plan", lambda call, key: (500, None) if shifts[key] else {})
    (finding,) = fuzz(service.document, service, only=["GET /shifts/{id}/plan"], phases="reach").findings
    assert finding.reproduced


def test_an_empty_list_does_not_stand_in_for_the_create():
    service, posts, comments = Service(), Table(10), Table(700)
    service.on("GET /comments", lambda call: list(comments.values()))
    service.on("POST /comments/{id}/likes", lambda call, key: comments[key], creates=True)
    service.on("POST /posts", lambda call: posts.add(), creates=True)
    service.on("POST /posts/{id}/comments", lambda call, key: comments.add(post=posts[key]["id"]), creates=True)
    assert reach(service, "POST /comments/{id}/likes").sent("POST /comments/{id}/likes")[0].response.ok


def test_an_action_is_sent_again_when_another_has_undone_it():
    service, running = Service(), set()
    resource(service, "/timers", Table())

    def end(call, key):
        return running.remove(key) or {"id": 1} if key in running else (409, None)

    service.on("POST /timers/{id}/watch/start", lambda call, key: running.add(key) or {"id": 1}, creates=True)
    service.on("POST /timers/{id}/watch/stop", end, creates=True)
    service.on("POST /timers/{id}/watch/abandon", end, creates=True)
    reached = fuzz(service.document, service, phases="reach").run.reached
    assert reached >= {"POST /timers/{id}/watch/stop", "POST /timers/{id}/watch/abandon"}


@pytest.mark.parametrize("status", [200, 403])
@pytest.mark.parametrize(("time", "is_early"), [(30, True), (3000, False)])
def test_with_under_a_second_for_each_operation_reaching_includes_a_few_attacks(status, time, is_early):
    service, limit = Service(), {"name": "limit", "in": "query", "required": True, "schema": NUMBER}
    service.on("GET /a", lambda c: (500 if len(c.query.get("limit", "")) > 10 else status, {}), parameters=[limit])
    for number in range(40):
        service.on(f"GET /other{number}", lambda call: {})
    result = fuzz(service.document, service, phases="reach,sweep", time=time, sorter="document", cases=10)
    crash = next(exchange for exchange in result.exchanges if exchange.response.status == 500)
    assert (result.exchanges.index(crash) < result.exchanges.index(result.sent("GET /other39")[0])) == is_early
    assert ("GET /a", "server-error") in result.found
