"""Each test needs one particular guess, which the general search does not make up for."""

import pytest

from tests.harness import reach, reaches
from tests.services import NUMBER, TEXT, Service, Table, members, refuse_unless, resource


def named(service, path, field="name"):
    rows = Table()
    body = members(field, **{field: TEXT})
    service.on(f"POST {path}", lambda call: rows.setdefault(call.body[field], call.body), body=body, creates=True)
    return rows


def test_an_optional_field_that_must_repeat_the_path():
    service = Service()
    rooms = named(service, "/rooms")
    body = members(target=TEXT)
    service.on("POST /rooms/{target}/lock", lambda c, room: rooms[room] and rooms[c.body.get("target")], body=body)
    assert reaches(service, "POST /rooms/{target}/lock")


def test_one_of_several_objects_is_wanted_and_none_of_their_fields():
    service, option = Service(), members(token=TEXT)

    @service.on("POST /batches", body=members(reason=TEXT, stop=option, signal=option, reset=option))
    def start(call):
        refuse_unless(
            call.body.pop("reason", None) and list(call.body.values()) == [{}], "reason and kind are required"
        )

    statuses = [exchange.response.status for exchange in reach(service, "POST /batches").sent("POST /batches")]
    assert 200 in statuses[:4]


def test_an_object_that_must_not_be_empty():
    service = Service()

    @service.on("POST /parcels", body=members("address", address=members(street=TEXT, town=TEXT)))
    def send(call):
        refuse_unless(len(call.body["address"]) == 2, "address must not be empty")

    assert reaches(service, "POST /parcels")


def test_another_type_of_a_union():
    service = Service()

    @service.on("POST /alarms", body=members("every", every={"anyOf": [TEXT, NUMBER]}))
    def create(call):
        refuse_unless(isinstance(call.body["every"], int), "bad every")

    assert reaches(service, "POST /alarms")


def test_a_field_that_only_looks_like_a_reference():
    service, invoices = Service(), Table(300)
    resource(service, "/invoices", invoices)

    @service.on("POST /exports", body=members("invoice_id", invoice_id={**NUMBER, "examples": [42]}))
    def export(call):
        refuse_unless(call.body["invoice_id"] not in invoices, "no")

    assert reaches(service, "POST /exports")


def test_a_file_needs_the_documents_other_media_type():
    service, body = Service(), {"schema": members("scan", scan={**TEXT, "format": "uri"})}

    @service.on("POST /scans", requestBody={"content": {"application/json": body, "multipart/form-data": body}})
    def upload(call):
        refuse_unless(b"filename=" in call.environ["wsgi.input"].getvalue(), "scan: the data was not a file")
        return 201, {"id": 7}

    service.on("GET /scans/{id}", lambda call, key: {} if key == 7 else (404, None))
    assert reaches(service, "GET /scans/{id}")


def test_a_key_that_put_chose_under_another_name():
    service, files = Service(), Table()
    service.on("PUT /files/{target}", lambda call, name: (201, files.setdefault(name, None)), creates=True)
    service.on("DELETE /files/{source}", lambda call, name: files.pop(name) if name in files else (404, None))
    assert reaches(service, "DELETE /files/{source}")


def test_a_path_that_names_the_field_before_its_value():
    service = Service()
    limits = named(service, "/limits", "tag")
    service.on("GET /limits/tag/{tag}", lambda call, tag: limits[tag])
    assert reaches(service, "GET /limits/tag/{tag}")


def test_two_keys_of_one_kind_differ_at_the_first_try():
    service, branches = Service(), Table()
    branches.update(main={"name": "main"}, topic={"name": "topic"})
    service.on("GET /branches", lambda call: list(branches.values()))
    label = "GET /compare/{base_branch}/{head_branch}"
    service.on(label, lambda call, base, head: (400, None) if branches[base] is branches[head] else {})
    assert reach(service, label).sent(label)[0].response.status == 200


@pytest.mark.parametrize(
    ("label", "field", "schema"),
    [
        ("POST /pets/archive", "ids", {"type": "array", "minItems": 1, "items": NUMBER}),
        ("POST /pets/delete", "id", NUMBER),
    ],
)
def test_a_bare_id_is_that_of_the_thing_before_the_verb(label, field, schema):
    service, pets = Service(), Table(300)
    resource(service, "/pets", pets)
    first = lambda given: given[0] if isinstance(given, list) else given  # noqa: E731
    service.on(label, lambda call: pets[first(call.body[field])], body=members(field, **{field: schema}))
    assert reaches(service, label)


def test_a_field_that_is_named_for_a_link():
    service, href = Service(), "/repos/0190a7/"
    service.on("POST /repos/", lambda call: {"href": href}, creates=True)

    @service.on("POST /mirrors/", body=members("repo_href", repo_href=TEXT))
    def create(call):
        refuse_unless(call.body["repo_href"] == href, "no")

    assert reaches(service, "POST /mirrors/")


def test_a_parent_that_only_a_parameters_example_names():
    service, label = Service(), "GET /regions/{region}/zones/{id}"
    service.on("GET /regions/{region}/zones", lambda call, region: [{"id": 71}] if region == "north" else (404, None))
    service.on(label, lambda call, *key: {} if key == ("north", 71) else (404, None))
    service.document["paths"]["/regions/{region}/zones"]["get"]["parameters"][0]["example"] = "north"
    assert reaches(service, label)


def test_a_variable_that_takes_either_of_two_keys():
    service = Service()
    rooms = named(service, "/rooms")
    service.on("DELETE /rooms/{id_or_name}", lambda call, name: rooms[name] and rooms.pop(name))
    assert reaches(service, "DELETE /rooms/{id_or_name}")
