"""What a server and a client would make of the answer of an app that is called in process."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable
from dataclasses import replace

from pytest_apifuzz.wire.channel import EXCERPT, Incoming, Outgoing
from pytest_apifuzz.wire.messages import TOKEN, Crash, Response

# Only what every server refuses. Some let other control characters pass.
_UNSENDABLE = re.compile("[\0\n\v\f\r]|[^\0-\xff]")
_BODY_IS_THE_SERVERS = ("Transfer-Encoding", "X-Sendfile", "X-Accel-Redirect")


class AppAnswer(Incoming):
    def __init__(self, outgoing: Outgoing, *, decompressed: bool = False) -> None:
        super().__init__(outgoing)
        self._decompressed = decompressed

    def begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        super().begin(status, ((str(name), str(value).strip(" \t")) for name, value in headers))

    def whole(self, crash: Crash | None = None) -> Response:
        response = super().whole(crash)
        return response if crash else self._delivered(response)

    def cut(self) -> Response:
        response = super().cut()
        return self._delivered(response) if response.status else response

    def _delivered(self, response: Response) -> Response:
        if defect := _defect_in_head(response):
            return self.failed("broken", f"no server could send the app's answer: {defect}")
        if self._outgoing.method == "HEAD" or response.status in (204, 304):
            return replace(response, body=b"")
        encoding = response.header("Content-Encoding")
        if encoding and self._decompressed:
            return response
        length = response.header("Content-Length")
        comparable = not response.truncated and not any(map(response.header, _BODY_IS_THE_SERVERS))
        if length and comparable and int(length.partition(",")[0]) != len(response.body):
            sizes = f"the app's Content-Length is {length}, but its body has {len(response.body)} bytes"
            return self.failed("closed", f"a server would close the connection: {sizes}")
        return self._decoded(response, encoding) if encoding else response

    def _decoded(self, response: Response, encoding: str) -> Response:
        import urllib3  # Its decoders are those that a live answer meets.

        limit = self._outgoing.limit
        stream = urllib3.HTTPResponse(io.BytesIO(self._body), {"Content-Encoding": encoding}, preload_content=False)
        try:
            body = stream.read(limit + 1)
        except urllib3.exceptions.DecodeError:
            note = f"the body is not {encoding!a}, as its Content-Encoding says"
            return response if response.truncated else self.failed("broken", note)
        if len(body) > limit:
            response = replace(response, note=f"the body is larger than {limit // 2**20} MiB", truncated=True)
        return replace(response, body=body[:EXCERPT] if response.truncated else body)


def _defect_in_head(response: Response) -> str | None:
    for name, value in response.headers:
        if not TOKEN.fullmatch(name):
            return f"{name[:60]!a} is not the name of a header"
        if found := _UNSENDABLE.search(value):
            return f"its {name} header holds the character {found[0]!a}"
    lengths = {part.strip() for line in response.header_lines("Content-Length") for part in line.split(",")}
    if len(lengths) > 1 or not all(re.fullmatch("[0-9]{1,20}", length) for length in lengths):
        return "its Content-Length is not one number"
    return f"{response.status} is not a status" if response.status and not 100 <= response.status <= 999 else None
