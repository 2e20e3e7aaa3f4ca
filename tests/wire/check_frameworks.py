"""The framework set-ups. They need the `examples` extra and PostgreSQL: `pytest tests/wire/check_frameworks.py`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "conftest_examples"


def run(example, out, *options, **environment):
    wrapper = ["./with-postgres"] if example == "fastapi_postgres" else []
    command = [*wrapper, sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--apifuzz-seed=1"]
    done = subprocess.run(
        [*command, f"--apifuzz-out={out}", *options],
        cwd=EXAMPLES / example,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    reports = [json.loads(path.read_text()) for path in out.rglob("report.json")]
    assert len(reports) == 1, done.stdout + done.stderr
    return done, reports[0]


@pytest.mark.parametrize(
    ("example", "options", "operation", "cause"),
    [
        ("fastapi_postgres", [], "POST /books", "in add_book"),
        ("django_rest", [], "POST /tasks/", "ZeroDivisionError in percent_a_day"),
        ("flask_client", ["--apifuzz"], "GET /products", "OverflowError"),
    ],
)
def test_a_set_up_finds_its_bug_and_nothing_on_the_mended_twin(tmp_path, example, options, operation, cause):
    done, report = run(example, tmp_path / "buggy", *options)
    crashes = [
        each for each in report["findings"] if (each["operation"], each["oracle"]) == (operation, "server-error")
    ]
    assert done.returncode == 1, done.stdout
    assert [(cause in crash["summary"], crash["reproduced"]) for crash in crashes] == [(True, True)], done.stdout

    done, report = run(example, tmp_path / "mended", *options, MENDED="1")
    assert (done.returncode, report["findings"]) == (0, []), done.stdout
    unreached = {each["operation"] for each in report["operations"] if not each["reached"]}
    assert unreached <= {"POST /token"}, done.stdout


@pytest.mark.parametrize("fixture", ["live_server", "async_client"])
def test_pytest_djangos_other_fixtures_are_targets(pytester, monkeypatch, fixture):
    shutil.copytree(EXAMPLES / "django_rest", pytester.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("tests"))
    with (pytester.path / "tracker/settings.py").open("a") as settings:
        settings.write('STATIC_URL = "/static/"\n')  # which the live server needs
    pytester.makepyfile(
        test_api=f"""
        import pytest

        @pytest.fixture
        def apifuzz_target({fixture}):
            return {fixture}

        @pytest.fixture
        def apifuzz_auth(client, django_user_model):
            client.force_login(django_user_model.objects.create(username="ann"))
            return dict(Cookie=f"sessionid={{client.cookies['sessionid'].value}}; csrftoken={{'c' * 32}}")

        @pytest.mark.django_db
        @pytest.mark.apifuzz(spec="/schema", phases="reach,sweep", disable="undocumented-status", seed=1)
        def test_api(): ...
        """
    )
    monkeypatch.setenv("MENDED", "1")
    assert pytester.runpytest_subprocess("test_api.py").ret == 0
    operations = json.loads((pytester.path / ".apifuzz/report.json").read_text())["operations"]
    assert len(operations) > 4
    assert all(operation["reached"] for operation in operations)


def test_rest_frameworks_client_keeps_its_credentials_under_a_private_name(pytester):
    script = pytester.makepyfile(
        """
        from django.conf import settings
        settings.configure()
        from rest_framework.test import APIClient
        client = APIClient()
        client.credentials(HTTP_AUTHORIZATION="Token 1")
        print(getattr(client, "_credentials", None))
        """
    )
    assert pytester.runpython(script).outlines == ["{'HTTP_AUTHORIZATION': 'Token 1'}"], (
        "wire/clients.py reads `_credentials` for the client's session"
    )


SHARED_DATABASE = """
import sqlalchemy as sa
from sqlalchemy.orm import Session
from pytest_apifuzz.wire.shared_database import sqlalchemy_obstacle
session = Session(sa.create_engine("sqlite:///a.db", poolclass=sa.{pool}))
session.execute(sa.text("select 1"))
{end}
print(sqlalchemy_obstacle())
"""


@pytest.mark.parametrize(
    ("pool", "end", "said"),
    [
        ("QueuePool", "session.close(); del session", "None"),
        ("QueuePool", "session.close()", "outlives"),
        ("StaticPool", "session.close()", "only one"),
    ],
)
def test_requests_are_not_sent_at_once_through_one_connection(tmp_path, pool, end, said):
    script = SHARED_DATABASE.format(pool=pool, end=end)
    assert said in subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
