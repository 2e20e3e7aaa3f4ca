"""A small marketplace on Flask and SQLite. Each `mended()` marks a planted bug and its fix.

Serve it with `python shop.py [--port N] [--mended]`.
"""

import argparse
import logging
import sqlite3
import threading
import time
from pathlib import Path
from typing import Annotated, Literal

from flask import Blueprint, Flask, abort, current_app, g, request, send_file
from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.routing import IntegerConverter
from werkzeug.security import generate_password_hash
from werkzeug.serving import make_server

TOKENS = {"Bearer alice-token": "alice", "Bearer bob-token": "bob"}
PASSWORD_HASHES = {name: generate_password_hash(name, "pbkdf2:sha256:1") for name in TOKENS.values()}
LARGEST_INTEGER = 2**63 - 1
TABLES = """
PRAGMA foreign_keys = ON;
CREATE TABLE products (
    id INTEGER PRIMARY KEY AUTOINCREMENT, seller TEXT, sku TEXT UNIQUE, name TEXT, category TEXT,
    price_cents INTEGER, stock INTEGER);
CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, buyer TEXT, note TEXT, cancelled INTEGER DEFAULT 0);
CREATE TABLE payments (order_id REFERENCES orders);
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT, order_id REFERENCES orders, product_id REFERENCES products,
    quantity INTEGER, price_cents INTEGER);
"""

Category = Literal["books", "games", "tools"]
Name = Annotated[str, Field(min_length=1, max_length=80)]
# To JSON Schema, 5.0 is an integer too.
Integer = Annotated[int, BeforeValidator(lambda it: int(it) if isinstance(it, float) and it.is_integer() else it)]
Amount = Annotated[Integer, Field(ge=0, le=1_000_000)]
Digits = Annotated[int, BeforeValidator(lambda text: int(text) if text.isascii() and text.isdigit() else None)]


class Input(BaseModel, strict=True, extra="forbid"):
    pass


class NewProduct(Input):
    sku: str = Field(pattern="^[a-z0-9-]{3,32}$")
    name: Name
    category: Category = "books"
    price_cents: Amount
    stock: Amount = 0


class ProductChanges(Input):
    name: Name = ""
    price_cents: Amount = 0
    stock: Amount = 0


class NewOrder(Input):
    note: str = Field("", max_length=200)


class NewItem(Input):
    product_id: Integer = Field(ge=1, le=LARGEST_INTEGER)
    quantity: Integer = Field(ge=0, le=100)


class Search(BaseModel):
    category: Category = None
    in_stock: Literal["true", "false"] = "false"
    page: Digits = Field(1, ge=1, le=LARGEST_INTEGER)
    per_page: Digits = Field(20, ge=1, le=50)


shop = Blueprint("shop", __name__)


@shop.get("/products")
def list_products():
    search = Search.model_validate(request.args.to_dict())
    offset = (search.page - 1) * search.per_page
    if not mended() and offset:  # Each later page starts one product too early.
        offset -= 1
    if mended():  # A page far enough out overflows SQLite's integers.
        offset = min(offset, LARGEST_INTEGER)
    query = "SELECT * FROM products WHERE category = coalesce(?, category) AND stock >= ?"
    found = sql(
        f"{query} ORDER BY id DESC LIMIT ? OFFSET ?",
        search.category,
        search.in_stock == "true",
        search.per_page,
        offset,
    )
    return [dict(product) for product in found]


@shop.post("/products")
def create_product():
    seller, new = user(), body(NewProduct)
    if mended() and sql("SELECT 1 FROM products WHERE sku = ?", new.sku).fetchone():  # The SKU may be taken.
        abort(409, "this SKU is taken")
    created = sql("INSERT INTO products VALUES (NULL, ?, ?, ?, ?, ?, ?)", seller, *new.model_dump().values())
    return get_product(created.lastrowid), 201


@shop.get("/products/<id:product_id>")
def get_product(product_id):
    return dict(sql("SELECT * FROM products WHERE id = ?", product_id).fetchone() or abort(404, "no such product"))


@shop.patch("/products/<id:product_id>")
def update_product(product_id):
    check_seller(product_id)
    changes = body(ProductChanges).model_dump(exclude_unset=True)
    if changes or not mended():  # With nothing to change, this is not SQL.
        columns = ", ".join(f"{column} = ?" for column in changes)
        sql(f"UPDATE products SET {columns} WHERE id = ?", *changes.values(), product_id)
    return get_product(product_id)


@shop.delete("/products/<id:product_id>")
def delete_product(product_id):
    check_seller(product_id)
    if mended():  # An order may still hold the product.
        sql("DELETE FROM items WHERE product_id = ?", product_id)
    sql("DELETE FROM products WHERE id = ?", product_id)
    return "", 204


@shop.get("/orders")
def list_orders():
    found = sql("SELECT id, note FROM orders WHERE buyer = ? AND NOT cancelled ORDER BY id DESC LIMIT 50", user())
    return [dict(order) for order in found]


@shop.post("/orders")
def create_order():
    created = sql("INSERT INTO orders (buyer, note) VALUES (?, ?)", user(), body(NewOrder).note)
    return get_order(created.lastrowid), 201


@shop.get("/orders/<id:order_id>")
def get_order(order_id):
    buyer = user()
    order = sql("SELECT * FROM orders WHERE id = ?", order_id).fetchone() or abort(404, "no such order")
    if mended() and order["cancelled"]:  # A cancelled order is gone.
        abort(404, "no such order")
    if mended() and order["buyer"] != buyer:  # An order is its buyer's alone.
        abort(404, "no such order")
    items = sql("SELECT id, product_id, quantity FROM items WHERE order_id = ?", order_id).fetchall()
    (total,) = sql("SELECT sum(quantity * price_cents) FROM items WHERE order_id = ?", order_id).fetchone()
    if mended():  # The sum of no rows is NULL.
        total = total or 0
    return {"id": order_id, "note": order["note"], "items": [dict(item) for item in items], "total_cents": total}


@shop.delete("/orders/<id:order_id>")
def cancel_order(order_id):
    check_buyer(order_id)
    sql("UPDATE orders SET cancelled = 1 WHERE id = ?", order_id)
    sql("DELETE FROM items WHERE order_id = ?", order_id)
    return "", 204


@shop.post("/orders/<id:order_id>/items")
def add_item(order_id):
    check_buyer(order_id)
    new = body(NewItem)
    if mended() and new.quantity < 1:  # The document asks for at least one.
        abort(422, "quantity: must be at least 1")
    price = get_product(new.product_id)["price_cents"]
    created = sql("INSERT INTO items VALUES (NULL, ?, ?, ?, ?)", order_id, new.product_id, new.quantity, price)
    return {"id": created.lastrowid, **new.model_dump()}, 201


@shop.post("/orders/<id:order_id>/pay")
def pay(order_id):
    check_buyer(order_id)
    if sql("SELECT 1 FROM payments WHERE order_id = ?", order_id).fetchone():
        abort(409, "this order is paid")
    if not mended():  # While the card is charged, a second request gets past the check above.
        g.lock.release()
        time.sleep(0.005)
        g.lock.acquire()
    sql("INSERT INTO payments VALUES (?)", order_id)
    payer = {"name": user(), "password_hash": PASSWORD_HASHES[user()]}
    if mended():  # The answer holds the payer's whole account.
        del payer["password_hash"]
    return {"payer": payer}


@shop.get("/openapi.yaml")
def document():
    return send_file(Path(__file__).with_name("openapi.yaml"))


def mended():
    return current_app.config["MENDED"]


def sql(statement, *values):
    return g.database.execute(statement, values)


def user():
    return TOKENS.get(request.headers.get("Authorization")) or abort(401, "send a bearer token")


def body(model):
    if request.mimetype != "application/json":
        abort(415, "send application/json")
    return model.model_validate_json(request.get_data())


def check_seller(product_id):
    if user() != get_product(product_id)["seller"]:
        abort(403, "this is another seller's product")


def check_buyer(order_id):
    if not sql("SELECT 1 FROM orders WHERE id = ? AND buyer = ? AND NOT cancelled", order_id, user()).fetchone():
        abort(404, "no such order")


@shop.app_errorhandler(HTTPException)
def refused(error):
    return {"error": error.description}, error.code, [pair for pair in error.get_headers() if pair[0] == "Allow"]


@shop.app_errorhandler(ValidationError)
def invalid(error):
    return {"error": "; ".join(": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())}, 422


class Id(IntegerConverter):
    regex = "[1-9][0-9]{0,17}"


def create_app(mended=False):
    """A shop with an empty database of its own."""
    app = Flask(__name__)
    app.config["MENDED"] = mended
    app.url_map.converters["id"] = Id
    app.url_map.merge_slashes = False
    app.register_blueprint(shop)
    database = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    database.row_factory = sqlite3.Row
    database.executescript(TABLES)
    one_at_a_time = threading.Lock()

    @app.before_request
    def lend_database():
        one_at_a_time.acquire()
        g.database, g.lock = database, one_at_a_time

    @app.teardown_request
    def return_database(error):
        if g.pop("database", None):
            one_at_a_time.release()

    return app


app = create_app()
mended_app = create_app(mended=True)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    parser.add_argument("--mended", action="store_true")
    options = parser.parse_args()
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server("127.0.0.1", options.port, mended_app if options.mended else app, threaded=True)
    print(f"http://127.0.0.1:{server.port}", flush=True)
    server.serve_forever()
