"""A runner on any target, and a WSGI app that tells what it received."""

import json
from contextlib import closing, contextmanager, nullcontext

from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.wire.credentials import load_credentials
from pytest_apifuzz.wire.oauth import OAuth
from pytest_apifuzz.wire.redaction import Redactor
from pytest_apifuzz.wire.targets import open_transport


@contextmanager
def runner_on(target, user=None, other=None, api=None, isolated=False, new_user=None, **options):
    settings, redactor = load_settings(options), Redactor()
    with closing(open_transport(target, settings, api)) as transport:
        login = OAuth(settings, redactor).login(api, lambda: nullcontext(transport))
        credentials = load_credentials(settings, redactor, user, other, api, transport.session, login, new_user)
        yield Runner(transport, credentials, settings, redactor, isolated=isolated)


def mirror(environ, start_response):
    headers = {key[5:].replace("_", "-").lower(): value for key, value in environ.items() if key.startswith("HTTP_")}
    body = environ["wsgi.input"].read().decode("latin-1")
    start_response("200 OK", [("Content-Type", "application/json")])
    seen = {"target": environ.get("RAW_URI"), "type": environ.get("CONTENT_TYPE"), "headers": headers, "body": body}
    return [json.dumps(seen).encode()]
