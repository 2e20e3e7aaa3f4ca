"""What one replay sent and received, redacted, in the form of RESTler's network log."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from pytest_apifuzz.formats import raw
from pytest_apifuzz.formats.growing import GrowingFile
from pytest_apifuzz.formats.masking import Masker
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.wire.redaction import Redactor


class NetworkLog:
    """An observer."""

    def __init__(
        self, replayed: Path, settings: Settings, redactor: Redactor, on_failure: Callable[[str], None] = warnings.warn
    ) -> None:
        # Two files of one name may replay at the same time.
        self.path = settings.folder / "network" / f"{replayed.name}.{zlib.crc32(bytes(replayed.absolute())):08x}.log"
        self._file, self._redactor = GrowingFile(self.path, on_failure), redactor

    @property
    def is_whole(self) -> bool:
        return self._file.is_whole

    def __call__(self, exchange: Exchange) -> None:
        masker = Masker()
        sent = raw.request_text(masker.request(self._redactor.request(exchange.request)))
        received = raw.response_text(masker.response(self._redactor.response(exchange.response)))
        for seconds, verb, text in ((0.0, "Sending", sent), (exchange.response.seconds, "Received", received)):
            moment = datetime.fromtimestamp(exchange.started + seconds).isoformat(" ", "milliseconds")
            self._file.write(f"{moment}: {verb}: {text!r}\n\n".encode())

    def close(self) -> None:
        self._file.close()
