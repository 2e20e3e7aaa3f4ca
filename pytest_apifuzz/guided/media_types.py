"""The media types that the app's code compares a request's own with."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_apifuzz.guided.learning import Learner
from pytest_apifuzz.guided.looks import Look
from pytest_apifuzz.knowledge.bodies import MEDIA_TYPE
from pytest_apifuzz.knowledge.routes import Routes, only_asks
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import refs
from pytest_apifuzz.watch.model import Reading, values_of
from pytest_apifuzz.wire.messages import essence


def may_change(case: Case, routes: Routes) -> bool:
    """The app may not read the body then. A write that only its body narrows would apply to everybody's records."""
    is_on_our_own = any(at[0] == "path" and ref.ours for at, ref in refs(case))
    return is_on_our_own or only_asks(case.operation) or routes.may_create(case.operation)


def wanted_by(look: Look, reading: Reading, learner: Learner) -> Iterator[str]:
    sent = essence(look.played.exchange.request.header("Content-Type") or "")
    if sent and reading.test.kind in ("==", "in", "key", "startswith"):
        texts = [text for operand in (0, 1) for text in values_of([reading], operand) if type(text) is str]
        for text in texts if sent in map(essence, texts) else ():
            if text != sent and MEDIA_TYPE.fullmatch(text) and learner.is_constant(text):
                yield text
