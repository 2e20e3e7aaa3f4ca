"""The whole engine on each document of a folder, against a stub in this process: nothing may crash or hang.

python benchmarks/stub_corpus.py [--cases 20] [--operations 40] [--seed 1] [--only REGEX] [FOLDER]
"""

import argparse
import faulthandler
import json
import random
import re
import sys
import time
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path

from pytest_apifuzz.built_in import built_in_parts
from pytest_apifuzz.engine.results import Environment
from pytest_apifuzz.engine.run import Run
from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.formats import native
from pytest_apifuzz.generate.plausible import plausible
from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.spec.reader import load_api
from pytest_apifuzz.wire.credentials import load_credentials
from pytest_apifuzz.wire.redaction import Redactor
from pytest_apifuzz.wire.targets import open_transport

HANG_SECONDS = 600
MISBEHAVIOUR = [
    (500, b'{"error": "broken"}'),
    (400, b'{"message": "name is required"}'),
    (200, b"[null]"),
    (200, b"\xff"),
]


@cache
def success(operation):
    """The first documented success, with a body that fits it."""
    status = next((int(key) for key in operation.answers if re.fullmatch(r"2\d\d", key)), 200)
    answer = operation.answer_for(status)
    for content in answer.contents if answer else ():
        try:
            return status, plausible(content.schema, full=True)
        except DocumentDefect:
            continue
    return status, {}


def stub(api, seed):
    """Accepts whatever it is sent, so that every oracle has work, and misbehaves on one request in thirty."""

    def app(environ, start_response):
        target, body = environ["RAW_URI"], environ["wsgi.input"].read()
        operation = api.match(environ["REQUEST_METHOD"], target.partition("?")[0])
        status, value = success(operation) if operation else (404, {})
        data = b"" if status == 204 else json.dumps(value, default=lambda unique: unique.new()).encode()
        chance = random.Random(f"{seed} {operation} {len(target)} {len(body)}")
        if chance.random() < 1 / 30:
            status, data = chance.choice(MISBEHAVIOUR)
        start_response(f"{status} Stub", [("Content-Type", "application/json")])
        return [data]

    return app


def fuzz(path, cases, most_operations, seed):
    api, redactor = load_api(str(path)), Redactor()
    # The URL only blanks the document's base path: an app is called in process.
    options = {"url": "http://localhost", "header": "Authorization: Bearer stub-token", "cases": cases, "seed": seed}
    settings = load_settings(options)
    selected = random.Random(seed).sample(api.operations, len(api.operations))[: most_operations or None]
    with closing(open_transport(stub(api, seed), settings, api)) as transport:
        runner = Runner(transport, load_credentials(settings, redactor, api=api), settings, redactor)
        run = Run(api, settings, selected, built_in_parts())
        for operation in selected:
            run.test(operation, Environment(runner, in_process=True))
        run.clean_up()
    for finding in run.findings:
        if crash := finding.exchanges[-1].response.crash:
            raise RuntimeError(f"the stub itself crashed:\n{crash.traceback}")
        native.parse(native.dump(finding.scenario, redactor).encode(), finding.name)
    oracles = Counter(finding.claim.oracle for finding in run.findings)
    return f"{len(run.reached)} reached for {len(selected)} selected, {runner.requests} requests, {dict(oracles)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).resolve().parents[2] / "shared/corpus")
    parser.add_argument("--cases", type=int, default=20)
    parser.add_argument("--operations", type=int, default=40, help="at most this many per document; 0 for all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", metavar="REGEX", help="documents' names")
    arguments = parser.parse_args()
    index = arguments.folder / "index.json"
    if not index.exists():
        sys.exit(f"{index} is missing: it lists the documents, each as an object with a key named file")
    for entry in json.loads(index.read_text()):
        if re.search(arguments.only, entry["file"]):
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            print(entry["file"], end=": ", flush=True)
            started = time.process_time()
            result = fuzz(arguments.folder / entry["file"], arguments.cases, arguments.operations, arguments.seed)
            print(f"{result}, {time.process_time() - started:.1f} s")


if __name__ == "__main__":
    main()
