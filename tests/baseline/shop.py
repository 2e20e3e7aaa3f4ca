"""A correct service, and the small changes that a pull request could make to it."""

import random
import uuid
from datetime import UTC, datetime, timedelta

from tests.services import FLAG, NUMBER, TEXT, Refuse, Service, Table, members

ITEM = members("title", title=TEXT, price=NUMBER, note=TEXT, sold=FLAG)
QUERY = [
    {"name": "sold", "in": "query", "schema": FLAG},
    {"name": "sort", "in": "query", "schema": {"enum": ["price", "-price"]}},
    {"name": "limit", "in": "query", "schema": {"type": "integer", "minimum": 1, "maximum": 100}},
    {"name": "offset", "in": "query", "schema": {"type": "integer", "minimum": 0}},
]


def shop(change="", *, first_id=1, older=0, years=0):
    """`older` items are there already, and the server's clock is `years` ahead."""
    service, items = Service(), Table(first_id)
    service.items = items

    def add(owner, title, price=0, note="", sold=False, **_):
        now = datetime.now(UTC) + timedelta(days=365 * years)
        issued = {"created_at": now.isoformat(), "code": str(uuid.uuid4())}
        return items.add(owner=owner, title=title, price=price, note=note, sold=sold, **issued)

    for number in range(older):
        add("alice", f"older {number}", number, sold=number % 2 == 0)

    def shown(item):
        item = {**item, "gross": item["price"] * (3 if change == "formula" else 2), "url": f"/items/{item['id']}"}
        if change == "field renamed":
            item["remark"] = item.pop("note")
        if change == "field gone":
            del item["note"]
        return item | {"field new": {"colour": "red"}, "type": {"price": str(item["price"])}}.get(change, {})

    def valid(call):
        if len(call.body.get("title", "")) > (300 if change == "limit" else 255):
            raise Refuse(400 if change == "status" else 422, {"error": "the title is too long"})
        return {name: value for name, value in call.body.items() if name in ITEM["properties"]}

    def own(call, key, *, is_read=False):
        if call.require_user() != items[key]["owner"] and not (is_read and change == "access"):
            raise Refuse(404, {"error": "not found"})
        return items[key]

    @service.on("POST /items", body=ITEM, creates=True, secured=True)
    def create(call):
        item = add(call.require_user(), **valid(call))
        return 201, shown(item), {} if change == "header" else {"Location": f"/items/{item['id']}"}

    @service.on("GET /items", secured=True, parameters=QUERY)
    def listing(call):
        user, query = call.require_user(), {"limit": "50", "offset": "0"} | call.query
        is_paged = query["offset"].isdecimal() and query["limit"].isdecimal() and 1 <= int(query["limit"]) <= 100
        if (
            not is_paged
            or query.get("sold", "true") not in ("true", "false")
            or query.get("sort", "price") not in QUERY[1]["schema"]["enum"]
        ):
            raise Refuse(422, {"error": "invalid"})
        found = [item for item in items.values() if item["owner"] == user]
        if "sold" in query and change != "filter":
            found = [item for item in found if item["sold"] == (query["sold"] == "true")]
        if "sort" in query:
            found.sort(key=lambda item: item["price"], reverse=(query["sort"] == "-price") != (change == "order"))
        start = int(query["offset"]) + (change == "paging" and query["offset"] != "0")
        page = {"total": len(found), "items": [shown(item) for item in found[start : start + int(query["limit"])]]}
        return page | ({"pages": -(-len(found) // int(query["limit"]))} if change == "pages" else {})

    @service.on("GET /tags")
    def tags(call):
        return random.sample(["new", "used", "rare"], 3)

    @service.on("GET /items/{id}", secured=True)
    def read(call, key):
        return shown(own(call, key, is_read=True))

    @service.on("PATCH /items/{id}", body={**ITEM, "required": []}, secured=True)
    def update(call, key):
        if change == "broken":
            raise Refuse(405)
        own(call, key).update({"note": ""} if change == "wipe" else {}, **valid(call))
        return 204, None

    @service.on("DELETE /items/{id}", secured=True)
    def delete(call, key):
        return items.remove(own(call, key)["id"])

    return service
