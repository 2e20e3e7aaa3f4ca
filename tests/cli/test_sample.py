import json
import subprocess
import sys
from base64 import b64decode

import hypothesis
import pytest
from click.testing import CliRunner

from pytest_apifuzz.cli.main import main

SHOP = """
openapi: 3.0.3
servers: [{url: "https://example.com/v1"}]
paths:
  /health: {get: {}}
  /users/me: {get: {}}
  /users/{who}:
    get:
      parameters: [{name: who, in: path, schema: {enum: [me, you]}}]
  /orders:
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema: {required: [count], properties: {count: {type: integer}, name: {type: string}}}
    delete:
      parameters: [{$ref: "#/gone"}]
  /logo:
    put:
      requestBody:
        required: true
        content: {image/png: {schema: {type: string, format: binary}}}
"""


@pytest.fixture(autouse=True)
def _shop(tmp_path, monkeypatch):
    (tmp_path / "shop.yaml").write_text(SHOP)
    monkeypatch.chdir(tmp_path)


def sample(*arguments):
    result = CliRunner().invoke(main, ["sample", "shop.yaml", *arguments])
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_each_operation_gets_different_requests_or_a_reason():
    lines = sample("-n", "6", "--exclude", "logo|me$")
    assert lines[:2] == [
        {"operation": "GET /health", "method": "GET", "target": "/health", "headers": {}, "body": None},
        {"operation": "GET /users/{who}", "method": "GET", "target": "/users/you", "headers": {}, "body": None},
    ]
    assert lines[-1] == {"operation": "DELETE /orders", "error": "$ref #/gone points to nothing"}
    orders = lines[2:-1]
    assert len({line["body"] for line in orders}) == len(orders) == 6
    assert all(line["headers"] == {"Content-Type": "application/json"} for line in orders)
    assert {tuple(json.loads(line["body"])) for line in orders} == {("count",), ("count", "name")}


def test_bytes_that_are_no_text_are_base64():
    lines = sample("-n", "20", "--include", "logo")
    binary = [line for line in lines if "body_base64" in line]
    assert {line["body"] for line in binary} == {None}
    with pytest.raises(UnicodeDecodeError):
        b64decode(binary[0]["body_base64"]).decode()


def test_the_seed_decides():
    assert sample("-n8", "--seed=1") == sample("-n8", "--seed=1") != sample("-n8", "--seed=2")


def test_an_unreadable_document_is_one_line():
    result = CliRunner().invoke(main, ["sample", "gone.yaml"])
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert "gone.yaml: No such file" in result.stderr


@pytest.mark.skipif(hypothesis.__version_info__ < (6, 160), reason="an older Hypothesis does not hide its own folder")
def test_nothing_is_left_for_git_to_show(tmp_path):
    script = "from pytest_apifuzz.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", script, "sample", "shop.yaml", "-n30"], check=True, capture_output=True)
    left = [path for path in tmp_path.iterdir() if path.name != "shop.yaml"]
    assert all("*" in (path / ".gitignore").read_text().splitlines() for path in left)


def test_a_path_that_cannot_be_sent_costs_only_itself(tmp_path):
    (tmp_path / "odd.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/\ud800": {"get": {}}}}))
    result = CliRunner().invoke(main, ["sample", "odd.json"])
    assert "no form on the wire" in json.loads(result.stdout)["error"]


def test_large_requests_leave_their_neighbours_a_share(tmp_path):
    wide = {"type": "array", "items": {"type": "string"}, "minItems": 140}
    post = {"post": {"requestBody": {"required": True, "content": {"application/json": {"schema": wide}}}}}
    paths = {f"/{number}": post for number in range(8)}
    (tmp_path / "shop.yaml").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    assert [line["target"] for line in sample("-n4")] == [path for path in paths for _ in range(4)]
