"""Whole runs with requests that overlap."""

import re
from collections import Counter
from pathlib import Path

from conftest_examples.demo import planted, shop
from pytest_apifuzz.spec.documents import parse
from tests.engine.test_overlap import two_kinds
from tests.harness import fuzz
from tests.servers import serve
from tests.services import AS_BOTH


def test_a_seed_repeats_the_same_requests():
    def sent(latency):
        service, *_ = two_kinds()
        with serve(service, latency=latency) as url:
            exchanges = fuzz(service.document, url, concurrency=4, cases=20, include="/tags").exchanges
        lines = (f"{e.request.method} {re.sub(r'/[0-9]+$', '/id', e.request.path)} {e.request.text}" for e in exchanges)
        return [re.sub("[a-z]{12}", "unique", line) for line in lines]

    assert sent(0) == sent(0.002)


def test_the_demos_bugs_are_found_and_confirmed_alone():
    document = parse(Path(shop.__file__).with_name("openapi.yaml").read_bytes(), "openapi.yaml")
    with serve(shop.create_app()) as url:
        result = fuzz(document, url, concurrency=4, **AS_BOTH)
    assert Counter(result.found) == Counter(planted.PLANTED.keys())
    assert {e.response.in_flight for e in result.exchanges if e.origin in ("confirm", "shrink")} == {1}
