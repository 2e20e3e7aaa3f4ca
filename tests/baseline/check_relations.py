"""A baseline of resources that refer to each other, and of searches."""

import json
import time
from datetime import date, timedelta
from fnmatch import fnmatchcase

import pytest

from pytest_apifuzz.baseline import player
from tests.baseline.tracker import tracker
from tests.services import FLAG, NUMBER, TEXT, Service, Table, members, resource

_RECORDED = {}


@pytest.fixture
def recorded(gate):
    if not _RECORDED:
        assert gate.record(tracker()).ret == 0
        _RECORDED.update(gate.files())
    gate.restore(_RECORDED)
    return gate


@pytest.mark.parametrize(
    ("change", "title"),
    [
        ("count", "GET /projects/{id}: `tasks` is now 0, not 1*"),
        ("cache", 'GET /projects/{id}: the header `cache-control` is now "public", not "private"'),
        ("birth", '* /projects/{id}: *`created_at` is now "2*", not "2*'),
        ("cascade", "after DELETE /projects/{id}, GET /tasks/{id} now answers 200, not 404"),
        ("parent", "GET /projects/{id}/notes: when another parent has an item too, the list has an item that *"),
        ("case", 'GET /tasks: when "q" is part of an item\'s name, in capitals, the list lacks an item that it had'),
        ("page size", "GET /tasks: when the list has more items than its first page, the list has an item that *"),
        ("nested filter", 'POST /tasks/search: when "task.title.any_of*" is that of an item, the list has an item *'),
    ],
)
def test_a_change_is_told_by_its_cause(recorded, change, title):
    assert recorded.check(tracker(change)).ret == pytest.ExitCode.TESTS_FAILED
    assert any(fnmatchcase(found, f"breaking: {title}") for found in recorded.changes()), recorded.changes()


@pytest.mark.parametrize("server", [{"user_id": 701}, {"older": 30}], ids=str)
def test_other_ids_and_other_data_are_no_change(recorded, server):
    service = tracker(**server)
    before = json.dumps(service.tables)
    recorded.check(service).assert_outcomes(passed=12)
    assert json.dumps(service.tables) == before


def test_a_date_that_was_sent_follows_the_year(recorded, monkeypatch):
    class Later(date):
        @classmethod
        def today(cls):
            return date.today() + timedelta(days=400)

    assert "next_year" in str(recorded.files())
    monkeypatch.setattr(player, "date", Later)
    recorded.check(tracker()).assert_outcomes(passed=12)


def test_a_count_is_compared_only_where_it_is_of_our_own_items(gate):
    def counting(older, *, heeds_name=True):
        service = resource(Service(), "/notes", notes := Table())
        for number in range(older):
            notes.add(name=f"older {number}")

        @service.on("POST /notes/count", body=members(name=TEXT, older=FLAG))
        def count(call):
            found = [one for one in notes.values() if not heeds_name or call.body.get("name") in (None, one["name"])]
            return sum(call.body.get("older") in (None, one["name"].startswith("older ")) for one in found)

        return service

    gate.record(counting(1), "-k", "count")
    assert gate.check(counting(5)).ret == 0
    gate.check(counting(0, heeds_name=False))
    assert fnmatchcase(gate.changes()[0], 'breaking: POST /notes/count: when "name" *, the answer is now 2, not ?')


def test_a_deleted_item_that_comes_back_under_one_filter_is_a_change(gate):
    def notes(*, forgets):
        table, trash = Table(), []
        service = resource(Service(), "/notes", table, skip=("list", "delete"))

        @service.on("DELETE /notes/{id}")
        def delete(call, key):
            trash.append(table[key])
            return table.remove(key)

        @service.on("GET /notes", parameters=[{"name": "name", "in": "query", "schema": TEXT}])
        def listing(call):
            name = call.query.get("name")
            return [one for one in (*table.values(), *trash * bool(name and forgets)) if name in (None, one["name"])]

        return service

    gate.record(notes(forgets=False), "--apifuzz-include=GET /notes$")
    assert gate.check(notes(forgets=False)).ret == 0
    gate.check(notes(forgets=True))
    assert [change["scenario"] for change in gate.report()["changes"]] == [
        'an item was deleted, and "name" is that of an item'
    ]


def test_a_list_that_lags_behind_a_delete_may_catch_up(gate):
    def notes(*, lags):
        table, shown = Table(), {}
        service = resource(Service(), "/notes", table, skip=("list", "delete"))

        @service.on("DELETE /notes/{id}")
        def delete(call, key):
            shown[key] = table[key]
            return table.remove(key)

        @service.on("GET /notes")
        def listing(call):
            return [*table.values(), *[shown.popitem()[1] for _ in range(len(shown))] * lags]

        return service

    gate.record(notes(lags=True), "--apifuzz-include=GET /notes$")
    assert "an item was deleted" not in "".join(gate.files().values())
    gate.record(notes(lags=False), "--apifuzz-include=GET /notes$")
    assert "an item was deleted" in "".join(gate.files().values())


def test_which_of_two_with_one_name_a_read_shows_is_recorded(gate):
    def notes(choice):
        service = resource(Service(), "/notes", table := Table())

        @service.on("GET /notes/named/{name}")
        def named(call, name):
            found = [one for one in table.values() if one["name"] == name]
            return found[choice] if found else (404, {})

        return service

    gate.record(notes(-1), "--apifuzz-include=named")
    assert gate.check(notes(-1)).ret == 0
    gate.check(notes(0))
    assert [change["scenario"] for change in gate.report()["changes"]] == ["two have the same name"]


def test_a_time_that_the_client_may_give_is_compared_where_it_was_given(gate):
    def notes(*, heeds):
        service = resource(Service(), "/notes", table := Table(), skip=("create",))

        @service.on("POST /notes", body=members("name", name=TEXT, stamp={"type": "integer"}), creates=True)
        def create(call):
            return table.add(name=call.body["name"], stamp=(heeds and call.body.get("stamp")) or time.time_ns() // 1000)

        return service

    gate.record(notes(heeds=True), "--apifuzz-include=POST /notes")
    assert [gate.check(notes(heeds=heeds)).ret for heeds in (True, False)] == [0, 1]


def test_a_field_of_the_wrong_type_is_compared_until_it_is_mended(gate):
    def greeting(word):
        service = Service()
        content = {"application/json": {"schema": members(words={"type": "array"})}}
        service.on("GET /greeting", lambda call: {"words": word}, responses={"200": {"content": content}})
        return service

    assert gate.record(greeting("hello"), "--apifuzz-phases=reach,sweep").ret == 1
    assert [gate.check(greeting(word)).ret for word in ("hello", ["hello"], "goodbye")] == [0, 0, 1]


def test_a_scenario_after_which_a_parent_cannot_be_deleted_is_not_recorded(gate):
    boxes, stamps = Table(), Table()
    service = resource(Service(), "/boxes", boxes, skip=("delete",))
    service.on("POST /boxes/{id}/stamps", lambda call, key: stamps.add(box=boxes[key]["id"]), creates=True)

    @service.on("DELETE /boxes/{id}")
    def delete(call, key):
        return (409, {}) if any(stamp["box"] == key for stamp in stamps.values()) else boxes.remove(key)

    gate.record(service, "--apifuzz-include=GET /boxes/")
    assert any("would leave something on the server" in note for note in gate.report()["notes"])
    boxes.clear()
    assert (gate.check(service).ret, boxes) == (0, {})


def test_a_list_that_is_cut_only_when_asked_for_a_page_may_grow(gate):
    def labels(older):
        table = Table()
        service = resource(Service(), "/labels", table, skip=("list", "create"))
        for number in range(older):
            table.add(name=f"older {number}")

        @service.on("POST /labels", body=members("name", name=TEXT), creates=True)
        def create(call):
            table.add(name=call.body["name"])
            return 201, None  # So the id has to be looked up in the list.

        @service.on("GET /labels", parameters=[{"name": "page", "in": "query", "schema": {"type": "integer"}}])
        def listing(call):
            page, rows = call.query.get("page", ""), [*table.values()]
            shown = rows[30 * max(int(page) - 1, 0) :][:30] if page.isdecimal() else rows
            return 200, shown, {"Access-Control-Expose-Headers": "Link" if len(shown) < len(rows) else "ETag"}

        return service

    assert gate.record(labels(0), "--apifuzz-disable=invalid-accepted").ret == 0
    gate.check(labels(80)).assert_outcomes(passed=5)


def test_what_a_search_finds_only_after_a_while_is_not_expected_to_be_missing(gate, monkeypatch):
    def notes(is_indexed):
        service = resource(Service(), "/notes", table := Table(), skip=("list",))
        service.table = table

        @service.on("GET /notes", parameters=[{"name": "q", "in": "query", "schema": TEXT}])
        def listing(call):
            q = call.query.get("q")
            return [note for note in table.values() if not q or (is_indexed(note) and q in note["name"])]

        return service

    indexed = set()
    service = notes(lambda note: note["id"] in indexed)
    monkeypatch.setattr(player.Runner, "pause", lambda self, seconds: indexed.update(service.table))
    gate.record(service, "--apifuzz-include=GET /notes$", "--apifuzz-settle=0.01", "--apifuzz-phases=reach")
    assert "is the name of an item" in str(gate.files())
    gate.check(notes(lambda note: True)).assert_outcomes(passed=1)


@pytest.mark.parametrize("shortest", [1, 3])
def test_a_search_for_a_few_random_letters_may_find_anything_but_must_stay_allowed(gate, shortest):
    def notes(is_lucky, least=shortest):
        service = resource(Service(), "/notes", table := Table(), skip=("list",))

        @service.on("GET /notes", parameters=[{"name": "q", "in": "query", "schema": TEXT}])
        def listing(call):
            q = call.query.get("q")
            if q and len(q) < least:
                return 400, {"error": "q is too short"}
            return [note for note in table.values() if not q or (is_lucky if len(q) < 4 else q in note["name"])]

        return service

    gate.record(notes(is_lucky=False), "--apifuzz-include=GET /notes$", "--apifuzz-phases=reach")
    assert [gate.check(service).ret for service in (notes(is_lucky=True), notes(False, shortest + 1))] == [0, 1]


def test_a_number_that_follows_the_clock_is_compared_by_its_type(gate, monkeypatch):
    waited = []
    monkeypatch.setattr(player.Runner, "pause", lambda self, seconds: waited.append(seconds))

    def buckets(drained):
        body = members("level", "leak_per_second", level=NUMBER, leak_per_second=NUMBER)
        service = resource(Service(), "/buckets", table := Table(), body, skip=("read",))
        service.on("GET /buckets/{id}", lambda call, key: table[key] | {"left": table[key]["level"] - drained()})
        return service

    gate.record(buckets(lambda: len(waited)), "--apifuzz-include=GET /buckets/")
    gate.check(buckets(lambda: 50)).assert_outcomes(passed=1)


def test_the_names_and_maps_of_other_data_are_no_change(gate):
    def notes(*older):
        body = members("name", name=TEXT, labels={"type": "object", "example": {"team": "a"}})
        service = resource(Service(), "/notes", table := Table(), body, skip=("list", "update"))
        for name in older:
            table.add(name=name, labels={})

        @service.on("GET /notes", parameters=[{"name": "limit", "in": "query", "schema": NUMBER}])
        def listing(call):
            limit = call.query.get("limit", "")
            return [{"labels": {"team": "a"}} | row for row in table.values()][
                : int(limit) if limit.isdecimal() else None
            ]

        @service.on("PATCH /notes/{id}", body={**body, "required": []})
        def update(call, key):
            if any(row["name"] == call.body.get("name") for row in table.values() if row is not table[key]):
                return 409, {"error": "the name is taken"}
            table[key].update({name: value for name, value in call.body.items() if name in body["properties"]})
            return table[key]

        return service

    gate.record(notes())
    assert gate.check(notes("", *(f"older {number}" for number in range(12)))).ret == 0


@pytest.mark.parametrize("can_delete", [True, False])
def test_what_a_call_by_name_creates_is_deleted_or_listed(gate, can_delete):
    service, notes = Service(), Table()
    key = members("id", id={"type": "integer"})
    service.on(
        "POST /notes.create", lambda call: {"note": notes.add(text=call.body["text"])}, body=members("text", text=TEXT)
    )
    if can_delete:
        service.on("POST /notes.delete", lambda call: notes.remove(call.body["id"]), body=key)
    gate.record(service)
    notes.clear()
    assert gate.check(service).ret == 0
    assert (bool(notes), bool(gate.report()["leftovers"])) == (not can_delete, not can_delete)
