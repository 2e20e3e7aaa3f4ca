"""Paging, filters and orders in several styles: each bug, and correct lists that look like one."""

import base64
import operator
import random
from functools import partial

import pytest

from tests.checks.cases import checked, found_and_mended, is_clean, query, said
from tests.services import FLAG, NUMBER, TEXT, Refuse, Service, Table, members, resource

COLOUR = {"type": "string", "enum": ["red", "green", "blue"]}
DATE = {"type": "string", "format": "date"}
BOOK = members("title", title=TEXT, colour=COLOUR, price=NUMBER, done=FLAG, due=DATE)
SIZE = {"type": "integer", "minimum": 1, "maximum": 50}


def books(show, parameters=(), older=0, **more):
    """`show` is given the rows and the query, with its numbers read."""
    service, table = Service(), Table()
    for number in range(older):
        table.add(title=f"old {number}", colour="red", price=number % 7, done=False, due="2020-01-01")
    resource(service, "/books", table, BOOK, skip=("list", "update"))

    def listing(call):
        asked = {name: int(text) if text.isdecimal() else text for name, text in call.query.items()}
        return show(list(table.values()), asked)

    service.on("GET /books", listing, parameters=list(parameters), **more)
    service.table = table
    return service


def by_offset(start=lambda offset: offset, more=0, total=None, cap=50, order=list, **options):
    def show(rows, asked):
        size = min(asked.get("limit", 10), cap)
        page = order(rows)[start(asked.get("offset", 0)) :][: size + more]
        return {"items": page, "total": total(rows, page) if total else len(rows)}

    return books(show, [query("offset", {"type": "integer", "minimum": 0}), query("limit", SIZE)], **options)


def by_number(start=lambda page, size: (page - 1) * size, first=1, sized=True, whole_pages=False, **options):
    def show(rows, asked):
        size = asked.get("per_page", 10)
        page = rows[start(max(asked.get("page", first), first), size) :][:size]
        is_cut = whole_pages and asked.get("page", first) > first and len(page) < size
        return 200, [] if is_cut else page, {"X-Total-Count": str(len(rows))}

    return books(show, [query("page", NUMBER), *[query("per_page", SIZE)] * sized], **options)


def by_cursor(is_after=operator.gt, ahead=0, **options):
    def show(rows, asked):
        cursors = {base64.b64encode(b"%04d" % number).decode(): number for number in range(300)}
        last = cursors.get(asked.get("cursor"), 0)
        rest, size = [row for row in rows if is_after(row["id"], last)], asked.get("limit", 10)
        cursor = base64.b64encode(b"%04d" % rest[size - 1 + ahead]["id"]).decode() if rest[size:] else None
        return {"data": rest[:size], "meta": {"next_cursor": cursor}}

    return books(show, [query("cursor", TEXT), query("limit", SIZE)], **options)


def by_link(step=0, path="/books", in_header=False, **options):
    def show(rows, asked):
        size, start = asked.get("limit", 10), asked.get("from_row", 0)
        link = f"{path}?limit={size}&from_row={start + size + step}" if rows[start + size :] else None
        page = rows[start:][:size]
        return (
            (200, page, {"Link": f'<{link}>; rel="next"'} if link else {})
            if in_header
            else {"next": link, "results": page}
        )

    return books(show, [query("limit", SIZE)], **options)


def filtered(*parameters, older=3, **keeps):
    def show(rows, asked):
        return [row for row in rows if all(keep(row, asked[name]) for name, keep in keeps.items() if name in asked)]

    return books(show, parameters, older)


def price(name, compare, description=""):
    return partial(
        filtered, query(name, NUMBER, description), **{name: lambda row, bound: compare(row.get("price", 0), bound)}
    )


def done(keep, **schema):
    return partial(filtered, query("done", FLAG | schema), done=lambda row, text: keep(row.get("done"), text == "true"))


def due(compare):
    return partial(filtered, query("due_after", DATE), due_after=lambda row, day: compare(row.get("due", ""), day))


def two_filters(combine):
    def show(rows, asked):
        tests = [lambda row, name=name: str(row.get(name)).lower() == asked[name] for name in asked]
        return [row for row in rows if not tests or combine(test(row) for test in tests)]

    return books(show, [query("colour", COLOUR), query("done", FLAG)])


def sorted_by(key=lambda value: value, reverse=lambda down: down, apart=False, older=60):
    def show(rows, asked):
        name = asked.get("sort", "id")
        down = asked.get("order") == "desc" if apart else name.startswith("-")
        rows = [row for row in rows if name.lstrip("-") in row]
        rows.sort(key=lambda row: key(row[name.lstrip("-")]), reverse=reverse(down))
        return rows[asked.get("offset", 0) :][: asked.get("limit", 10)]

    names = ["title", "price"] if apart else ["title", "-title", "price", "-price"]
    parameters = [query("sort", TEXT | {"enum": names}), query("offset", NUMBER), query("limit", SIZE)]
    return books(show, parameters + [query("order", TEXT | {"enum": ["asc", "desc"]})] * apart, older)


def counts_deleted():
    service = by_offset(
        total=lambda rows, page: most.__setitem__(0, max(most[0], *(row["id"] for row in rows), 0)) or most[0]
    )
    most = [0]
    return service


def total_under_filter(counted):
    def show(rows, asked):
        kept = [row for row in rows if asked.get("colour") in (None, row.get("colour"))]
        return {"items": kept, "count": len(counted(rows, kept))}

    return books(show, [query("colour", COLOUR)])


def cut_first(is_broken):
    def show(rows, asked):
        page = slice(asked.get("offset", 0), asked.get("offset", 0) + asked.get("limit", 10))
        rows = [row for row in (rows[page] if is_broken else rows) if asked.get("colour") in (None, row.get("colour"))]
        return rows if is_broken else rows[page]

    return books(show, [query("colour", COLOUR), query("offset", NUMBER), query("limit", SIZE)])


def sliced(end):
    return books(
        lambda rows, asked: rows[asked.get("skip", 0) : end(asked.get("skip", 0), asked.get("limit", 50))],
        [query("skip", NUMBER), query("limit", SIZE)],
    )


def ordering(turns):
    def show(rows, asked):
        name = asked.get("ordering", "")
        is_known = name.lstrip("-") == "price"
        return sorted(rows, key=lambda row: row.get("price", 0), reverse=turns and "-" in name) if is_known else rows

    return books(show, [query("ordering", TEXT, "Which field to use when ordering the results.")])


REPEATS, SKIPS = "paging in GET /books: an item is on two pages", "paging in GET /books: an item is skipped"
KEEPS, DROPS = "keeps an item that should be dropped", "drops an item that it should keep"
BUGS = {
    "offset less one": (partial(by_offset, lambda offset: max(offset - 1, 0), older=70), by_offset, REPEATS),
    "offset plus one": (partial(by_offset, lambda offset: offset + bool(offset)), by_offset, SKIPS),
    "first item lost": (
        partial(by_offset, lambda offset: offset + 1, order=lambda rows: rows[::-1]),
        by_offset,
        "an item is on no page",
    ),
    "the limit as the end": (partial(sliced, lambda skip, limit: limit), partial(sliced, operator.add), SKIPS),
    "cut before filtering": (partial(cut_first, True), partial(cut_first, False), "a page is cut before"),
    "an undocumented minus": (partial(ordering, False), partial(ordering, True), '"ordering" is -price'),
    "one too many": (partial(by_offset, more=1), by_offset, 'a page has more items than "limit" allows'),
    "total of the page": (partial(by_offset, total=lambda rows, page: len(page)), by_offset, '"total" is not'),
    "total of deleted": (counts_deleted, by_offset, '"total" is not the number of items in the list'),
    "total before the filter": (
        partial(total_under_filter, lambda rows, kept: rows),
        partial(total_under_filter, lambda rows, kept: kept),
        '"count" is not the number of items in the list that "colour" filters',
    ),
    "page times size": (partial(by_number, lambda page, size: page * size), by_number, SKIPS),
    "page as offset": (partial(by_number, lambda page, size: page - 1, older=30), by_number, REPEATS),
    "last page lost": (partial(by_number, whole_pages=True), by_number, SKIPS),
    "pages of fixed size": (
        partial(by_number, lambda page, size: (page - 1) * (size - 1), sized=False),
        partial(by_number, sized=False),
        REPEATS,
    ),
    "cursor included": (partial(by_cursor, operator.ge), by_cursor, REPEATS),
    "cursor one ahead": (partial(by_cursor, ahead=1, older=12), by_cursor, SKIPS),
    "link skips": (partial(by_link, 1), by_link, SKIPS),
    "link in a header": (partial(by_link, -1, in_header=True), partial(by_link, in_header=True), REPEATS),
    "link to nowhere": (partial(by_link, path="/book"), by_link, "broken-link in GET /books: the link to the next"),
    "ignored": (
        partial(filtered, query("colour", COLOUR)),
        partial(filtered, query("colour", COLOUR), colour=lambda row, colour: row.get("colour") == colour),
        f'filtering in GET /books: "colour" {KEEPS}',
    ),
    "text never matches": (
        partial(filtered, query("title", TEXT), title=lambda row, title: False),
        partial(filtered, query("title", TEXT), title=lambda row, title: row["title"] == title),
        f'"title" {DROPS}',
    ),
    "bound reversed": (price("min_price", operator.le), price("min_price", operator.ge), DROPS),
    "bound as text": (price("max_price", lambda a, b: str(a) <= str(b)), price("max_price", operator.le), DROPS),
    "gte is gt": (price("price_gte", operator.gt), price("price_gte", operator.ge), DROPS),
    "lt is lte": (price("price__lt", operator.le), price("price__lt", operator.lt), KEEPS),
    "date ignored": (due(lambda a, b: True), due(operator.gt), f'"due_after" {KEEPS}'),
    "false is no filter": (done(lambda own, asked: own or not asked), done(operator.eq), f'"done" {KEEPS}'),
    "or for and": (partial(two_filters, any), partial(two_filters, all), '"colour" and "done" together keep'),
    "numbers as text": (partial(sorted_by, str), sorted_by, 'order of "price" when "sort" is price'),
    "minus ignored": (partial(sorted_by, reverse=lambda down: False), sorted_by, 'descending order of "title"'),
    "direction reversed": (
        partial(sorted_by, reverse=operator.not_, apart=True),
        partial(sorted_by, apart=True),
        'not in ascending order of "title" when "sort" is title and "order" is asc',
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_wrong_list_is_found_and_red_until_it_is_mended(name, tmp_path):
    broken, mended, expected = BUGS[name]
    assert expected in said(found_and_mended(broken, mended, tmp_path, only=["GET /books"]))
    is_clean(mended(), only=["GET /books"])


def hides_done_ones():
    def show(rows, asked):
        return [row for row in rows if asked.get("done") == "true" or not row.get("done")]

    return books(show, [query("done", FLAG)])


def latest_page_in_order_of_time():
    def show(rows, asked):
        return rows[::-1][asked.get("offset", 0) :][: asked.get("limit", 10)][::-1]

    return books(show, [query("offset", NUMBER), query("limit", SIZE)], older=9)


TWINS = {
    "capped pages": partial(by_offset, cap=3, older=11),
    "pages of one": partial(by_offset, cap=1),
    "newest first": partial(by_offset, order=lambda rows: rows[::-1], older=120),
    "random order": partial(by_offset, order=lambda rows: random.Random(str(rows)).sample(rows, len(rows)), older=9),
    "each page turned round": latest_page_in_order_of_time,
    "pages from 0": partial(by_number, lambda page, size: page * size, first=0, older=23),
    "the last page for any later": partial(
        books,
        lambda rows, asked: rows[min(max(asked.get("page", 1), 1) - 1, max(len(rows) - 1, 0) // 10) * 10 :][:10],
        [query("page", NUMBER)],
    ),
    "the page's own number beside the count of pages": partial(
        books,
        lambda rows, asked: {
            "items": rows[(max(asked.get("page", 1), 1) - 1) * asked.get("limit", 9) :][: asked.get("limit", 9)],
            "pages": -(-len(rows) // asked.get("limit", 9)),
            "page": asked.get("page", 1),
        },
        [query("page", NUMBER), query("limit", SIZE)],
    ),
    "another list beside it": partial(
        books,
        lambda rows, asked: {"items": rows[: asked.get("limit", 9)], "featured": rows[:4]},
        [query("limit", SIZE)],
    ),
    "many cursors": partial(by_cursor, older=130),
    "a total of prices": partial(by_offset, total=lambda rows, page: sum(row.get("price", 1) for row in rows)),
    "only the latest": partial(books, lambda rows, asked: rows[-3:], [query("limit", SIZE | {"minimum": 3})]),
    "min is exclusive": price("min_price", operator.gt),
    "a number means at least": price("price", operator.ge),
    "a flag that only narrows": done(lambda own, asked: own or not asked, default=False),
    "a flag that widens": hides_done_ones,
    "case is ignored": partial(
        filtered, query("title", TEXT), title=lambda row, text: str(text).upper() in row["title"].upper()
    ),
    "a search that ranks": partial(filtered, query("q", TEXT)),
    "another collation": partial(sorted_by, lambda value: value.swapcase() if isinstance(value, str) else value),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_correct_list_that_looks_wrong_is_not_reported(name):
    service = TWINS[name]()
    before = dict(service.table)
    is_clean(service, only=["GET /books"])
    assert service.table == before


def test_a_list_that_others_change_meanwhile_is_not_reported():
    def busy(rows):
        service.table.add(title="somebody else's")
        return rows[::-1]

    service = by_offset(order=busy)
    is_clean(service, only=["GET /books"])


def test_a_wrong_order_is_shrunk_to_two_items():
    (finding,) = checked(sorted_by(str, older=0), only=["GET /books"]).findings
    assert [step.method for step in finding.scenario.steps] == ["POST", "POST", "GET"]


def test_a_filter_by_parent_is_checked_with_two_parents():
    service, racks, table = Service(), Table(), Table()
    resource(service, "/racks", racks)
    book = members("rack_id", rack_id=NUMBER)
    service.on(
        "POST /books", lambda call: table.add(rack_id=racks[call.body["rack_id"]]["id"]), body=book, creates=True
    )
    service.on("GET /books", lambda call: list(table.values()), parameters=[query("rack_id", NUMBER)])
    assert checked(service).found == [("GET /books", "filtering")]


def test_a_search_by_post_is_paged_through_its_body():
    service, table = Service(), Table()
    resource(service, "/books", table, skip=("list",))

    @service.on("POST /books/search", body=members(offset=NUMBER, limit=SIZE))
    def search(call):
        if call.body.get("offset", 0) < 0:
            raise Refuse(422)
        return list(table.values())[: call.body.get("limit", 10)]

    assert checked(service, only=["POST /books/search"]).found == [("POST /books/search", "paging")]
