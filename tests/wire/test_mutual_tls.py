"""Who presents which client certificate, and what a run makes of the server's answer to that."""

import json
import socket
import ssl
from contextlib import contextmanager

import httpx
import pytest
import trustme

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.scenario.model import Step
from tests.harness import api_of, fuzz, replays
from tests.runners import runner_on
from tests.servers import read_request, serve_sockets

CA = trustme.CA()
TOKEN = "Bearer first-123456"
SCHEMES = {"cert": {"type": "mutualTLS"}, "token": {"type": "http", "scheme": "bearer"}}
CERT, BEARER, BOTH = {"cert": []}, {"token": []}, {"cert": [], "token": []}
IDENTITIES = ("user", "anonymous", "wrong", "other", "user")


def document(**security):
    answers = {"200": {"description": "Done"}}
    paths = {f"/{name}": {"get": {"security": wanted, "responses": answers}} for name, wanted in security.items()}
    return {"paths": paths, "components": {"securitySchemes": SCHEMES}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    CA.cert_pem.write_to_path(folder / "ca.pem")
    for name, authority in ("ann", CA), ("bob", CA), ("eve", trustme.CA()):
        authority.issue_cert(f"{name}.example").private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    return folder


@pytest.fixture
def ann(files):
    return {"ca_bundle": files / "ca.pem", "client_cert": files / "ann.pem"}


@contextmanager
def server(mode, admits=lambda path, name, token: True, version=ssl.TLSVersion.TLSv1_3):
    """It answers with the name in the client's certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CA.issue_cert("127.0.0.1").configure_cert(context)
    CA.configure_trust(context)
    context.verify_mode, context.maximum_version = mode, version

    def handle(peer):
        name = (certificate := peer.getpeercert()) and certificate["subjectAltName"][0][1][:3]
        with peer.makefile("rb") as stream:
            while request := read_request(stream):
                status = 200 if admits(request[1], name, dict(request[2]).get("Authorization")) else 401
                body = json.dumps(name).encode()
                peer.sendall(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))

    with serve_sockets(handle, context) as port:
        yield f"https://127.0.0.1:{port}"


def responses(url, security, **options):
    with runner_on(url, api=security and api_of(document(a=security)), **options) as runner:
        return [runner.send(Step("GET", "/a", identity=identity)).response for identity in IDENTITIES]


@pytest.mark.parametrize("profile", [None, "chrome"])
@pytest.mark.parametrize(
    ("security", "token", "strangers"),
    [
        ([CERT], TOKEN, None),
        ([CERT, BEARER], TOKEN, None),
        ([BOTH], TOKEN, "ann"),
        ([BEARER], TOKEN, "ann"),
        ([BEARER], None, None),
        (None, TOKEN, "ann"),
        (None, None, None),
    ],
)
def test_others_go_without_a_certificate_that_says_who_the_user_is(ann, profile, security, token, strangers):
    with server(ssl.CERT_OPTIONAL) as url:
        answers = responses(url, security, user=token and {"Authorization": token}, tls_profile=profile, **ann)
    assert [answer.json for answer in answers] == ["ann", strangers, strangers, strangers, "ann"]


def test_a_path_that_fits_no_operation_is_sent_without_it_too(ann):
    with (
        server(ssl.CERT_OPTIONAL) as url,
        runner_on(url, {"Authorization": TOKEN}, api=api_of(document(a=[CERT])), **ann) as runner,
    ):
        assert runner.send(Step("GET", "/a/b", identity="anonymous")).response.text == "null"


def test_a_pinned_certificate_is_left_out_too_and_the_second_user_may_have_one(files):
    options = {"client_certs": {"127.0.0.1": {"cert": files / "ann.pem"}}, "other_client_cert": files / "bob.pem"}
    with server(ssl.CERT_OPTIONAL) as url:
        answers = responses(url, [CERT], insecure=True, **options)
    assert [answer.json for answer in answers] == ["ann", None, None, "bob", "ann"]


@pytest.mark.parametrize("profile", [None, "chrome"])
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_refused_handshake_is_a_refusal(files, ann, profile, version):
    with server(ssl.CERT_REQUIRED, version=version) as url:
        answers = responses(url, [CERT], tls_profile=profile, other_client_cert=files / "eve.pem", **ann)
    assert [(answer.status, answer.failure) for answer in answers] == [(s, None) for s in (200, 401, 401, 401, 200)]
    assert "refused the TLS connection without a client certificate" in answers[1].text


@pytest.mark.parametrize("profile", [None, "chrome"])
def test_a_server_that_is_down_or_distrusted_has_refused_nobody(files, profile):
    options = {"client_cert": files / "ann.pem", "tls_profile": profile}
    with server(ssl.CERT_REQUIRED) as url, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in url, f"https://127.0.0.1:{closed.getsockname()[1]}":
            with runner_on(address, **options) as runner:
                assert runner.send(Step("GET", "/a", identity="anonymous")).response.failure == "unreachable"


@pytest.mark.parametrize("header", [(), "X-Client: shop-front"])
@pytest.mark.parametrize("mode", [ssl.CERT_REQUIRED, ssl.CERT_OPTIONAL])
def test_a_correct_server_has_no_finding(ann, mode, header):
    with server(mode, lambda path, name, token: name) as url:
        result = fuzz(document(a=[CERT], b=[CERT, BEARER]), url, header=header, **ann)
    assert (result.found, result.run.stopped, result.run.notes) == ([], None, [])
    assert {exchange.response.status for exchange in result.exchanges if exchange.identity != "user"} == {401}


def test_an_operation_that_forgets_the_certificate_is_found_and_replays_until_it_is_mended(ann):
    with server(ssl.CERT_OPTIONAL, lambda path, name, token: name or path == "/b") as url:
        result = fuzz(document(a=[CERT], b=[CERT]), url, **ann)
        assert result.found == [("GET /b", "auth-ignored")]
        assert replays(result.findings[0], url, **ann)
    with server(ssl.CERT_REQUIRED) as url:
        assert not replays(result.findings[0], url, **ann)


def test_an_ignored_token_is_found_behind_a_certificate(ann):
    operations = document(a=[CERT], b=[BEARER], c=[BOTH], d=[BEARER])
    with server(ssl.CERT_REQUIRED, lambda path, name, token: path != "/d" or token == TOKEN) as url:
        result = fuzz(operations, url, header=f"Authorization: {TOKEN}", **ann)
    assert result.found == [("GET /b", "auth-ignored"), ("GET /c", "auth-ignored")]


def test_a_suites_client_that_holds_the_certificate_raises_no_alarm(files):
    context = ssl.create_default_context(cafile=files / "ca.pem")
    context.load_cert_chain(files / "ann.pem")
    with server(ssl.CERT_REQUIRED) as url, httpx.Client(base_url=url, verify=context, trust_env=False) as client:
        result = fuzz(document(a=[CERT]), client, header=f"Authorization: {TOKEN}")
    assert (result.found, len(result.run.reached)) == ([], 1)


def test_curl_is_told_to_make_the_same_connection(files, ann):
    trust = ["--cacert", str(files / "ca.pem")]
    with server(ssl.CERT_OPTIONAL) as url, runner_on(url, other_client_cert=files / "bob.pem", **ann) as runner:
        request = runner.send(Step("GET", "/a")).request
        words = {name: given.certificates.curl_options(request) for name, given in runner.credentials.items()}
    assert words == {
        "user": [*trust, "--cert", str(files / "ann.pem")],
        "other": [*trust, "--cert", str(files / "bob.pem")],
        "wrong": trust,
        "anonymous": trust,
        "throwaway": trust,
    }


@pytest.mark.parametrize(
    ("setting", "message"),
    [("other_client_cert", r"cannot load .*missing\.pem"), ("other_client_key", "not the other-client-cert")],
)
def test_the_second_users_files_are_checked_before_the_run(tmp_path, setting, message):
    with server(ssl.CERT_OPTIONAL) as url, pytest.raises(UsageError, match=message):
        responses(url, None, **{setting: tmp_path / "missing.pem"})
