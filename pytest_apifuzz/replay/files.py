"""Finding stored scenarios, and reading them whatever their format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import har, masking, native, restler, trace
from pytest_apifuzz.formats.markers import Relinker
from pytest_apifuzz.formats.raw import split_url
from pytest_apifuzz.replay import sequences
from pytest_apifuzz.replay.rebind import rebind
from pytest_apifuzz.scenario.model import Scenario, Step
from pytest_apifuzz.scenario.templates import write_text
from pytest_apifuzz.settings import Settings, load_settings
from pytest_apifuzz.spec.model import Api

Format = Literal["yaml", "restler", "trace", "har"]
_FORMATS: dict[str, Format] = {".yaml": "yaml", ".yml": "yaml", ".txt": "restler", ".har": "har", ".json": "har"}
_FORMATS |= {".ndjson": "trace", ".jsonl": "trace"}
_LIVE_TOKEN = r"([A-Za-z]+ )?\{\{ \w+ }}"
# Older versions of RESTler left out the `.replay`.
_BUG_NAME = re.compile(r"(?i).*\.replay\.(ya?ml|txt)|\w+_(\d\d[\dx]|timeout|connection_closed)_\d+\.txt")


def find(path: Path) -> list[Path]:
    """The file itself, or the stored bugs in a folder and below it."""
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("[!.]*") if _BUG_NAME.fullmatch(file.name) and file.is_file())


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"{path}: the name must end in .replay.yaml, .replay.txt (RESTler), .ndjson (trace) or .har")
    return _FORMATS[path.suffix.lower()]


def is_story(kind: Format) -> bool:
    """Whether a request needs those before it. Nobody wants a whole browsing session sent before one request."""
    return kind in ("yaml", "restler")


def up_to(scenario: Scenario, end: int) -> Scenario:
    """Its first steps. The claim is about the last of all."""
    return scenario if end == len(scenario.steps) else replace(scenario, steps=scenario.steps[:end], claim=None)


def recorded(path: Path, settings: Settings, api: Api | None = None) -> Iterator[Scenario]:
    """As captured: nothing is masked, and only a trace that is given its document has its ids re-bound."""
    try:
        match format_of(path):
            case "yaml":
                yield native.parse(path.read_bytes(), str(path))
            case "restler":
                yield restler.parse(path.read_text("utf-8-sig"), str(path), settings.escapes)
            case "har":
                yield from har.parse(path.read_text("utf-8-sig"), str(path))
            case "trace":
                calls = (c for c in trace.calls(path) if not settings.origin or c.origin.lower() in settings.origin)
                yield from sequences.scenarios(calls, api)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8; save the file in that encoding") from None


def read(path: Path, settings: Settings | None = None, api: Api | None = None) -> Iterator[Scenario]:
    """Ready to send: a HAR's secrets masked, and ids re-bound."""
    settings, kind = settings or load_settings(), format_of(path)
    relinked = Relinker()
    for scenario in recorded(path, settings, None if settings.verbatim else api):
        bound = scenario if settings.verbatim or kind == "trace" else rebound(scenario, kind)
        bound = bound if kind == "yaml" and scenario.generated else relinked(bound)
        if kind == "har" and not scenario.generated:
            steps = (_opened(*pair, settings) for pair in zip(scenario.steps, bound.steps, strict=True))
            bound = replace(bound, steps=tuple(steps))
        yield bound


def _opened(captured: Step, bound: Step, settings: Settings) -> Step:
    """A token that the replay itself is given is no captured secret, so it stays."""
    mask = partial(masking.opened, credentials=settings.captured_credentials, bodies=settings.captured_bodies)
    masked, step = mask(captured), mask(bound)
    # Beside a re-bound value, a header may still hold a captured secret, as Cookie does.
    headers = tuple(
        hidden if masking.is_masked(hidden[1]) and not re.fullmatch(_LIVE_TOKEN, write_text(header[1])) else header
        for hidden, header in zip(masked.headers, step.headers, strict=True)
    )
    return masking.without_masked_headers(replace(step, headers=headers, recorded=masked.recorded))


def rebound(scenario: Scenario, kind: Format) -> Scenario:
    claim = scenario.claim
    if kind == "yaml" and scenario.generated:
        return scenario  # The engine wrote it: each id is a variable already, and each literal is meant.
    checker = str(claim.check.get("checker", "")) if claim else ""
    # The checkers named Invalid... make ids up on purpose.
    return rebind(scenario, stale_ids=kind == "restler" and bool(checker) and not checker.startswith("Invalid"))


def one_origin(scenarios: Sequence[Scenario], settings: Settings) -> tuple[Scenario, str | None]:
    """Of a HAR's origins the target's, else the API's, with a note: a browser also captures other people's servers."""
    target = settings.url and split_url(settings.url)[0]
    chosen = next((scenario for scenario in scenarios if scenario.base == target), scenarios[0])
    others = sum(len(scenario.steps) for scenario in scenarios if scenario is not chosen)
    return chosen, f"Took the requests for {chosen.base}, and left out {others} for other hosts." if others else None
