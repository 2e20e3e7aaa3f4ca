"""A saved file sends the same bytes, and asks for the secrets and for nothing else."""

import pytest

from pytest_apifuzz.manual.draft import Draft
from pytest_apifuzz.manual.permissions import Consent
from pytest_apifuzz.manual.sender import ManualSender
from pytest_apifuzz.settings import load_settings
from tests.replay.blog import replay, write

VARIABLES = {"key": "color", "session_name": "Morning yoga", "k": "hush-1", "token": "hush-token-1"}


@pytest.mark.parametrize(
    ("header", "query", "needed"),
    [
        ("X-A: {{ key }}", "key=color&s={{ session_name }}", {}),
        ('X-Signature: {{ sha256("POST" + "\\n" + body) }}', "", {}),
        ('X-Signature: {{ "sha256=" + hmac-sha256(k, "a message") }}', "", {"k": "hush-1"}),
        ('X-A: {{ sha1("hush" + "." + body) }}', "", {"signing_secret": "hush"}),
        ('X-A: {{ own = "hush"; hmac-sha256(own, body) }}', "", {"signing_secret": "hush"}),
        ("X-A: b", 'mac={{ hmac-sha256("hush", body) }}', {"signing_secret": "hush"}),
        ("X-A: b", "api_key=hush%2F1", {"api_key": "hush/1"}),
        ('Authorization: {{ "Bearer " + token }}', "", {"token": "hush-token-1"}),
        ('Authorization: Basic {{ ("me:" + "hush") | base64 }}', "", {"signing_secret": "hush"}),
        ("Cookie: sid=hush-12345", "", {"cookie_secret": "sid=hush-12345"}),
    ],
)
def test_what_must_be_configured(blog, header, query, needed):
    manual = ManualSender(load_settings())
    draft = Draft("POST", f"{blog.url}/a?{query}", (tuple(header.split(": ", 1)),), "text")
    outcome = manual.send(draft, Consent(confirmed=True), VARIABLES)
    assert dict(outcome.needs).keys() == needed.keys()
    assert b"hush" not in manual.history.path.read_bytes()
    assert replay(write("a.replay.yaml", outcome.replay_file), None, values=needed, expect="match").failure is None
    by_hand, by_pytest = blog.seen
    assert (by_hand.url, sorted(by_hand.headers)) == (by_pytest.url, sorted(by_pytest.headers))
