"""Whose credentials the curl line of a finding sends."""

import pytest

from pytest_apifuzz.formats.curl import curl_as
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.wire.credentials import load_credentials
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.redaction import Redactor


@pytest.mark.parametrize(
    ("identity", "headers"),
    [
        ("user", '-H "Authorization: $AUTHORIZATION" -H "X-Tenant: $X_TENANT"'),
        ("other", '-H "Authorization: $OTHER_AUTHORIZATION" -H "X-Tenant: $OTHER_X_TENANT"'),
        ("anonymous", '-H "X-Tenant: $X_TENANT"'),
        ("wrong", """-H 'Authorization: Bearer apifuzz0wrong0credential' -H "X-Tenant: $X_TENANT\""""),
    ],
)
def test_it_is_sent_as_the_finding_was(identity, headers):
    users = {"header": ["Authorization: Bearer ann", "X-Tenant: 7"], "other-header": "Authorization: Bearer bob"}
    credentials = load_credentials(load_settings(users), Redactor())
    exchange = Exchange(Request("GET", "http://localhost", "/a", (), b""), Response(200), identity)
    assert curl_as(exchange, credentials[identity]) == f"curl http://localhost/a {headers}"


def test_the_line_has_the_tls_options_of_whoever_sent_it(tmp_path):
    for name in "ca.pem", "ann.pem":
        (tmp_path / name).touch()
    settings = load_settings({"ca_bundle": tmp_path / "ca.pem", "client_cert": tmp_path / "ann.pem"})
    credentials, request = load_credentials(settings, Redactor()), Request("GET", "https://localhost", "/a")
    user, stranger = (curl_as(Exchange(request, Response(200), who), credentials[who]) for who in ("user", "anonymous"))
    assert user == f"curl --cacert {tmp_path}/ca.pem --cert {tmp_path}/ann.pem https://localhost/a"
    assert stranger == f"curl --cacert {tmp_path}/ca.pem https://localhost/a"
