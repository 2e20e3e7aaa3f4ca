import json

import pytest
from click.testing import CliRunner

from pytest_apifuzz.cli.main import main
from pytest_apifuzz.knowledge.graph import Graph
from pytest_apifuzz.lexicon import likeness, words
from tests.harness import api_of
from tests.services import NUMBER, TEXT, Service, Table, members, resource


@pytest.mark.parametrize("name", ["petId", "pet_id", "pets-ID", "PetID", "petid", "pet_ids", "petIDs"])
def test_spellings_of_one_name(name):
    assert words(name) == ("pet", "id")


def test_the_last_word_of_a_phrase_counts_most():
    def alike(one, other):
        return likeness(words(one), words(other))

    assert alike("orgs", "organization") > alike("task_run", "parent_task_run") > alike("flow", "flow_run") > 0
    assert alike("order", "product") == 0


def shop():
    service = resource(Service(), "/categories", Table(), skip=["update", "delete", "list"])
    return resource(service, "/pets", Table(), members("categoryId", categoryId=NUMBER, name=TEXT), skip=["update"])


def edges(service, qualifiable=("id", "name")):
    graph = Graph(api_of(service.document), qualifiable)
    return {(edge.consumer.label, edge.producer.label, edge.name) for edge in graph.edges()}


def test_edges_follow_paths_and_foreign_keys():
    assert edges(shop()) == {
        ("GET /categories/{id}", "POST /categories", "id"),
        ("POST /pets", "POST /categories", "categoryId"),
        *(
            (f"{method} /pets/{{id}}", f"{producer} /pets", "id")
            for method in ("GET", "DELETE")
            for producer in ("POST", "GET")
        ),
    }


def test_qualifiable_names_can_be_configured():
    service = shop()
    service.on("POST /visits", lambda call: {}, body=members("pet_chip", pet_chip=TEXT))
    edge = ("POST /visits", "POST /pets", "pet_chip")
    assert edge not in edges(service)
    assert edge in edges(service, ["id", "chip"])


def test_the_command_prints_dot_in_which_text_stays_text(tmp_path):
    service = shop()
    service.document["paths"]['/a"]\\'] = {"get": {}}
    spec = tmp_path / "openapi.json"
    spec.write_text(json.dumps({"openapi": "3.1.0", **service.document}))
    lines = CliRunner().invoke(main, ["graph", str(spec)]).stdout.splitlines()
    assert '  "POST /pets" -> "POST /categories" [label="categoryId"];' in lines
    assert '  "GET /a\\"]\\\\";' in lines
