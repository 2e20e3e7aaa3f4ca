"""Label Studio in process, on a copy of a SQLite database that has one user."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest

TOKEN = "0123456789abcdef0123456789abcdef01234567"
TEMPLATE = Path(__file__).parent / "template"
OFF = (
    "COLLECT_ANALYTICS",
    "LATEST_VERSION_CHECK",
    "ENABLE_LOCAL_FILES_STORAGE",
    "LOCAL_FILES_SERVING_ENABLED",
    "DEBUG",
)
ON = ("FEATURE_FLAGS_OFFLINE", "SSRF_PROTECTION_ENABLED", "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN")


@contextmanager
def started():
    os.environ.update(dict.fromkeys(OFF, "false") | dict.fromkeys(ON, "true"))
    os.environ.update(SENTRY_DSN="", FRONTEND_SENTRY_DSN="", LOG_LEVEL="CRITICAL")
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(XDG_DATA_HOME=home, XDG_CONFIG_HOME=home, LABEL_STUDIO_BASE_DATA_DIR=str(TEMPLATE))
        if not TEMPLATE.exists():  # The migrations are slow.
            user = ["--username=bench@example.com", "--password=bench-password", f"--user-token={TOKEN}"]
            init = [Path(sys.executable).with_name("label-studio"), "init", "--quiet", "--enable-legacy-api-token"]
            subprocess.run([*init, *user], check=True, stdout=sys.stderr)
        os.environ["LABEL_STUDIO_BASE_DATA_DIR"] = shutil.copytree(TEMPLATE, f"{home}/data")
        os.environ["DJANGO_SETTINGS_MODULE"] = "label_studio.core.settings.label_studio"
        sys.path.append(str(Path(importlib.util.find_spec("label_studio").origin).parent))
        with redirect_stdout(sys.stderr):
            from django.urls import get_resolver
            from label_studio.core.wsgi import application

            assert get_resolver().url_patterns  # This imports the views.
        yield application


@pytest.fixture(scope="session")
def apifuzz_target():
    with started() as application:
        yield application


if __name__ == "__main__":
    with started():
        from django.test import Client

        print(Client().get("/docs/api/schema/json/").content.decode())
