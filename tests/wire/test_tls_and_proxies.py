import base64
import select
import socket
import ssl
import struct
from urllib.parse import urlsplit

import pytest
import trustme

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.scenario.model import Step
from tests.runners import mirror, runner_on
from tests.servers import read_request, serve, serve_sockets

GET = Step("GET", "/a%2fb")
CA = trustme.CA()


@pytest.fixture(params=[None, "chrome"], ids=["requests", "curl_cffi"])
def profile(request):
    return request.param


@pytest.fixture
def bundle(tmp_path):
    CA.cert_pem.write_to_path(tmp_path / "my ca.pem")
    return tmp_path / "my ca.pem"


def server_tls(mutual=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CA.issue_cert("127.0.0.1", "localhost").configure_cert(context)
    if mutual:
        CA.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def send(url, **options):
    with runner_on(url, **options) as runner:
        return runner.send(GET).response


def relay(peer, port, first=b""):
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.sendall(first)
        while data := (source := select.select([peer, server], [], [])[0][0]).recv(65536):
            (server if source is peer else peer).sendall(data)


@pytest.mark.filterwarnings("error")
def test_certificates_are_verified_by_default(profile, bundle):
    with serve(mirror, server_tls()) as url:
        refused = send(url, tls_profile=profile)
        assert refused.failure == "unreachable"
        assert "certificate" in refused.note
        assert send(url, tls_profile=profile, ca_bundle=bundle).ok
        assert send(url, tls_profile=profile, insecure=True).ok


def test_mutual_tls(profile, bundle, tmp_path):
    leaf, cert, key = CA.issue_cert("client.example"), tmp_path / "cert.pem", tmp_path / "key.pem"
    leaf.cert_chain_pems[0].write_to_path(cert)
    leaf.private_key_pem.write_to_path(key)
    pinned = {"cert": cert, "key": key}
    with serve(mirror, server_tls(mutual=True)) as url:
        options = {"tls_profile": profile, "ca_bundle": bundle}
        assert send(url, **options).status == 0
        assert send(url, **options, client_cert=cert, client_key=key).ok
        assert send(url, **options, client_cert="auto", client_certs={"127.0.0.1": pinned}).ok
        assert send(url, **options, client_cert="auto", client_certs={"api.example": pinned}).status == 0


def test_a_server_that_hangs_up_in_the_handshake_was_never_reached(profile):
    with serve_sockets(lambda peer: peer.recv(65536)) as port:
        assert send(f"https://127.0.0.1:{port}", tls_profile=profile).failure == "unreachable"


def test_plain_http_to_a_tls_port_gets_a_hint():
    with serve(mirror, server_tls()) as url:
        assert send(url.replace("https:", "http:")).note.endswith("it may want https")


def test_a_key_without_its_certificate_is_an_error(tmp_path):
    with serve(mirror) as url, pytest.raises(UsageError, match="not the client-cert"):
        send(url, client_key=tmp_path / "key.pem")


@pytest.mark.parametrize("setting", ["ca_bundle", "client_cert"])
@pytest.mark.parametrize("name", ["missing.pem", "text.pem"])
def test_a_bad_certificate_file_is_named(setting, name, tmp_path):
    (tmp_path / "text.pem").write_text("hello")
    with serve(mirror, server_tls()) as url, pytest.raises(UsageError, match=f"cannot load .*{name}"):
        send(url, **{setting: tmp_path / name})


@pytest.mark.parametrize("target_scheme", ["http", "https"])
@pytest.mark.parametrize("proxy_scheme", ["http", "https"])
def test_an_http_proxy(proxy_scheme, target_scheme, profile, bundle):
    seen = []

    def proxy(peer):
        with peer.makefile("rb") as stream:
            method, target, headers, _ = read_request(stream)
        seen.append((method, target, dict(headers)["Proxy-Authorization"]))
        if method == "CONNECT":
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        relay(peer, port, b"" if method == "CONNECT" else f"GET {urlsplit(target).path} HTTP/1.1\r\n\r\n".encode())

    with (
        serve(mirror, server_tls() if target_scheme == "https" else None) as url,
        serve_sockets(proxy, server_tls() if proxy_scheme == "https" else None) as proxy_port,
    ):
        port, address = urlsplit(url).port, f"{proxy_scheme}://ann:pw@127.0.0.1:{proxy_port}"
        response = send(url, proxy=address, ca_bundle=bundle, tls_profile=profile)
    assert response.json["target"] == "/a%2fb", response.note
    line = ("GET", f"{url}/a%2fb") if target_scheme == "http" else ("CONNECT", f"127.0.0.1:{port}")
    assert seen == [(*line, "Basic " + base64.b64encode(b"ann:pw").decode())]


def test_with_a_profile_a_proxy_is_trusted_by_the_same_settings_as_the_server():
    with serve(mirror, server_tls()) as proxy, serve(mirror) as url:
        assert send(url, proxy=proxy, tls_profile="chrome").failure == "unreachable"
        assert send(url, proxy=proxy, tls_profile="chrome", insecure=True).ok


@pytest.mark.parametrize(("scheme", "resolves_the_name"), [("socks5", False), ("socks5h", True)])
def test_a_socks_proxy(scheme, resolves_the_name, profile):
    asked = []

    def proxy(peer):
        peer.recv(300)
        peer.sendall(b"\5\0")
        asked.append(peer.recv(300))
        peer.sendall(b"\5\0\0\1" + bytes(6))
        relay(peer, int.from_bytes(asked[0][-2:]))

    with serve(mirror) as url, serve_sockets(proxy) as port:
        named = url.replace("127.0.0.1", "localhost")
        response = send(named, proxy=f"{scheme}://ann:pw@127.0.0.1:{port}", tls_profile=profile)
    assert response.json["target"] == "/a%2fb"
    assert "proxy-authorization" not in response.json["headers"]
    assert (b"localhost" in asked[0]) == resolves_the_name


def client_hello(**options):
    """The cipher suites, and the bytes of the whole message."""
    records = []

    def listen(peer):
        with peer.makefile("rb") as stream:
            records.append(stream.read(int.from_bytes(stream.read(5)[3:])))

    with serve_sockets(listen) as port:
        assert send(f"https://127.0.0.1:{port}", **options).status == 0
    hello = records[0]
    start = 39 + hello[38]
    return struct.unpack_from(f">{int.from_bytes(hello[start : start + 2]) // 2}H", hello, start + 2), hello


def test_the_client_hello_is_the_chosen_browsers():
    (chrome, _), (firefox, _), (ours, _) = (client_hello(tls_profile=name) for name in ("Chrome", "firefox", None))
    assert chrome[0] & 0x0F0F == 0x0A0A  # GREASE
    assert chrome[1:5] == (0x1301, 0x1302, 0x1303, 0xC02B)
    assert firefox[:4] == (0x1301, 0x1303, 0x1302, 0xC02B)
    assert ours[:3] == (0x1302, 0x1303, 0x1301)


def test_http1_can_be_forced():
    assert b"\2h2\x08http/1.1" in client_hello(tls_profile="chrome")[1]
    assert b"\2h2\x08http/1.1" not in client_hello(tls_profile="chrome", http1=True)[1]


def test_an_unknown_profile_gets_a_suggestion():
    with serve(mirror) as url, pytest.raises(UsageError, match="did you mean 'chrome'"):
        send(url, tls_profile="crome")
