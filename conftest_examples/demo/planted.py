"""The shop's planted bugs. `python planted.py REPORT` exits 0 if that report.json has these and no others."""

import json
import sys
from pathlib import Path

PLANTED = {
    ("GET /products", "server-error"): "a page far enough out overflows SQLite's integers",
    ("POST /products", "server-error"): "creating the same SKU twice",
    ("PATCH /products/{productId}", "server-error"): "an empty change to a product that exists",
    ("DELETE /products/{productId}", "server-error"): "deleting a product that is in an order",
    ("GET /orders/{orderId}", "cross-user"): "anyone who is logged in can read any order",
    ("GET /orders/{orderId}", "use-after-delete"): "a cancelled order can still be read",
    ("POST /orders/{orderId}/items", "invalid-accepted"): "a quantity of 0 is accepted",
    ("GET /products", "paging"): "each later page starts one product too early",
    ("POST /orders/{orderId}/pay", "race"): "two requests at the same moment both pay an order",
    ("POST /orders/{orderId}/pay", "data-leak"): "the answer holds the payer's password hash",
    ("POST /orders", "response-schema"): "an empty order's total is null",
    ("GET /orders/{orderId}", "response-schema"): "an empty order's total is null",
}


def found_in(report):
    findings = json.loads(Path(report).read_text(encoding="utf-8"))["findings"]
    return [(finding["operation"], finding["oracle"]) for finding in findings]


if __name__ == "__main__":
    found = set(found_in(sys.argv[1]))
    print("\nThe planted bugs:")
    for (operation, oracle), story in PLANTED.items():
        print(f"  {'found' if (operation, oracle) in found else 'MISSED':7}{operation}: {story}")
    for operation, oracle in sorted(found - PLANTED.keys()):
        print(f"  NOT PLANTED: {oracle} in {operation}")
    sys.exit(found != PLANTED.keys())
