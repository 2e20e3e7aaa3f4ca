"""Prefect's server in process, on a new SQLite database, without its background services."""

import os
import tempfile
from contextlib import contextmanager

import pytest


@contextmanager
def started():
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(PREFECT_HOME=home, DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
        os.environ.update(PREFECT_SERVER_UI_ENABLED="false", PREFECT_API_BLOCKS_REGISTER_ON_START="false")
        from prefect.server.api.server import create_app
        from starlette.testclient import TestClient

        app = create_app(ephemeral=True, webserver_only=True)
        with TestClient(app, base_url="http://testserver/api", raise_server_exceptions=False) as client:
            yield client


@pytest.fixture(scope="session")
def apifuzz_target():
    with started() as client:
        yield client


if __name__ == "__main__":
    with started() as client:
        print(client.get("/openapi.json").text)
