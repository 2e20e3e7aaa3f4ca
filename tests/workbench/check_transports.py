"""From the page: over HTTPS, with a client certificate, and through a proxy. Needs `chromium` on PATH."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.replay.blog import Blog, entry, write_har
from tests.servers import read_request, serve, serve_sockets
from tests.wire.test_tls_and_proxies import CA, relay, server_tls
from tests.workbench.browsing import field, press, pytest_on, save, send


@pytest.fixture(autouse=True)
def _certificates(_own_folders):
    leaf = CA.issue_cert("client.example")
    CA.cert_pem.write_to_path("my ca.pem")
    leaf.cert_chain_pems[0].write_to_path("cert.pem")
    leaf.private_key_pem.write_to_path("key.pem")


def set_transport(page, values):
    if not field(page, "Proxy").is_visible():
        page.get_by_text("Transport").first.click()
    for label, value in values.items():
        field(page, label).fill(value)


def test_https_is_verified_unless_the_page_says_otherwise(page, start):
    with serve(blog := Blog(), server_tls()) as url:
        start(at="requests/new", url=url)
        assert send(page, 1) == "transport-error"
        expect(page.locator("#result .error").first).to_contain_text("certificate")
        set_transport(page, {"CA bundle": "my ca.pem"})
        send(page, 2)
        set_transport(page, {"CA bundle": ""})
        page.get_by_label("Do not verify certificates").check()
        send(page, 3)
    assert blog.lines == ["GET /"] * 2


@pytest.mark.parametrize("profile", ["", "chrome"])
def test_a_client_certificate(page, start, profile):
    with serve(blog := Blog(), server_tls(mutual=True)) as url:
        start(at="requests/new", url=url)
        set_transport(page, {"CA bundle": "my ca.pem"})
        field(page, "TLS ClientHello").select_option(profile)
        assert (send(page, 1), blog.seen) == ("transport-error", [])
        set_transport(page, {"Client certificate": "cert.pem", "Its private key": "key.pem"})
        send(page, 2)
        expect(page.locator(".bar")).to_contain_text("200 OK")
        press(page, "Copy as curl")
        expect(page.locator(".curl")).to_contain_text("cert.pem")
        test = save(page)
        expect(page.locator(".test")).to_contain_text("client-cert, client-key")
        files = ["--apifuzz-ca-bundle=my ca.pem", "--apifuzz-client-cert=cert.pem", "--apifuzz-client-key=key.pem"]
        assert "1 passed" in pytest_on(test, *files)


@pytest.mark.parametrize("secure", [False, True])
def test_a_proxy_carries_single_and_bulk_replays_and_is_not_stored(page, start, secure):
    seen = []

    def proxy(peer):
        with peer.makefile("rb") as stream:
            method, target, headers, _ = read_request(stream)
        seen.append((method, dict(headers)["Proxy-Authorization"]))
        if secure:
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        relay(peer, urlsplit(url).port, b"" if secure else f"GET {urlsplit(target).path} HTTP/1.1\r\n\r\n".encode())

    with serve(blog := Blog(), server_tls() if secure else None) as url, serve_sockets(proxy) as port:
        link = start(write_har(entry("GET", f"{url}/a")), at="requests/1")
        set_transport(page, {"Proxy": f"http://me:hush@127.0.0.1:{port}", "CA bundle": "my ca.pem"})
        assert send(page, 1) == "match"
        page.goto(link)
        press(page, "Replay all")
        expect(page.locator("#totals")).to_contain_text("1 match")
    assert (seen, blog.lines) == ([("CONNECT" if secure else "GET", "Basic bWU6aHVzaA==")] * 2, ["GET /a"] * 2)
    stored = Path("data/history.sqlite").read_text("latin-1") + page.content()
    assert ("hush" in stored, f"hush@127.0.0.1:{port}" in stored) == (False, False)
