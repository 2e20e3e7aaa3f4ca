import pytest

from pytest_apifuzz.wire.messages import Response


@pytest.mark.parametrize(
    ("name", "lines", "value"),
    [
        ("Link", [], None),
        ("Link", ["<a>; rel=prev", "<b>; rel=next"], "<a>; rel=prev, <b>; rel=next"),
        ("Cookie", ["a=1", "b=2"], "a=1; b=2"),
        ("X-Request-Id", ["7", "7"], "7"),
        ("Content-Type", ["application/json", "text/plain"], "application/json"),
        ("Set-Cookie", ["a=1", "b=2"], "a=1"),
    ],
)
def test_a_repeated_header(name, lines, value):
    response = Response(200, (("Other", "x"), *((name.upper(), line) for line in lines)))
    assert (response.header(name), response.header_lines(name)) == (value, lines)
