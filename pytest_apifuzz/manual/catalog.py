"""The requests of some captures, grouped by route."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import unquote_plus

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats.masking import Masker
from pytest_apifuzz.manual.search import Query
from pytest_apifuzz.replay import files
from pytest_apifuzz.replay.causes import is_about_null, stored_cause
from pytest_apifuzz.replay.routes import path_of, route_of
from pytest_apifuzz.scenario.model import Claim, FormBody, JsonBody, Scenario, Step
from pytest_apifuzz.scenario.templates import map_json, texts_of, write_text
from pytest_apifuzz.settings import Settings, nearest
from pytest_apifuzz.spec.model import Api


@dataclass(frozen=True, eq=False)
class Call:
    """One captured request. It is not redacted: show it through `open_draft` or `shown_target`."""

    number: int
    """Its place in the catalog, from 1."""
    file: Path
    route: str
    scenario: Scenario
    """Ends with this request. The steps before it are sent first."""

    @property
    def step(self) -> Step:
        return self.scenario.steps[-1]

    @property
    def finding(self) -> Claim | None:
        return self.scenario.claim

    @property
    def status(self) -> int | None:
        return self.step.recorded.status if self.step.recorded else None

    @cached_property
    def words(self) -> str:
        """What a search looks through. Secrets are left out, or a search would tell what they are."""
        step = self.step if self.scenario.generated else Masker(bodies=True).step(self.step)
        target, *body = map(write_text, texts_of(replace(step, headers=())))
        about = f"{self.finding.oracle} {self.finding.summary}" if self.finding else ""
        answer = step.recorded.text if step.recorded else ""
        texts = [self.route.partition(" ")[2], target, unquote_plus(target), self.file.name, about, *body, answer]
        if isinstance(step.body, JsonBody):  # for its keys and numbers
            texts.append(json.dumps(map_json(step.body.value, write_text), ensure_ascii=False))
        elif isinstance(step.body, FormBody):
            texts += [f"{name}={write_text(text)}" for name, text in step.body.fields]
        return "\n".join(texts).lower()

    @cached_property
    def cause(self) -> tuple[str, str] | None:
        """Equal for findings that one change is likely to mend: an oracle, and what they have in common."""
        return (claim.oracle, stored_cause(claim) or self.cause_in_words) if (claim := self.finding) else None

    @property
    def cause_in_words(self) -> str:
        if (claim := self.finding) and is_about_null(claim.oracle, claim.field, self.step.recorded):
            return "a field is null, which the document does not allow"
        return claim.summary if claim else ""


class Catalog:
    def __init__(self, settings: Settings, api: Api | None = None, paths: Iterable[Path] = ()) -> None:
        self.calls: list[Call] = []
        self.routes: dict[str, list[Call]] = {}
        """By `METHOD /path`. A route's calls are in the order of their captures."""
        self.files: dict[str, list[Call]] = {}
        """By a digest of their content."""
        self.folders: list[Path] = []
        """Those of `paths`. Only their stored bugs have been added."""
        self._settings, self._api = settings, api
        self._numbered: list[Call | None] = []
        for path in paths:
            self.folders += [path] * path.is_dir()
            for file in files.find(path):
                self.add(file)

    def add(self, file: Path) -> list[Call]:
        """Raises `UsageError`, and adds nothing, if the file does not parse whole. No content is added twice."""
        kind, scenarios = files.format_of(file), list(files.recorded(file, self._settings))
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        if is_story := files.is_story(kind):
            scenarios = scenarios if self._settings.verbatim else [files.rebound(each, kind) for each in scenarios]
        own = [
            files.up_to(scenario, end) if is_story else replace(scenario, steps=(step,))
            for scenario in scenarios
            for end, step in enumerate(scenario.steps, 1)
        ]
        noun = "step" if is_story else "request"
        named = [replace(each, came_from=f"{file.name}, {noun} {number}") for number, each in enumerate(own, 1)]
        return self._add(digest, file, named)

    def add_captures_in(self, folder: Path) -> list[str]:
        """Its traces and HAR files. Nobody named them one by one, so a broken one is only reported."""
        problems = []
        for file in sorted(folder.rglob("[!.]*")):
            try:
                if file.suffix.lower() in (".har", ".ndjson", ".jsonl") and file.is_file():
                    self.add(file)
            except UsageError as error:
                problems.append(str(error))
        return problems

    def add_scenario(self, name: str, scenario: Scenario) -> list[Call]:
        """Each of its steps, after those before it. No name is added twice."""
        return self._add(name, Path(name), [files.up_to(scenario, end) for end in range(1, len(scenario.steps) + 1)])

    def _add(self, key: str, file: Path, scenarios: Sequence[Scenario]) -> list[Call]:
        for scenario in () if key in self.files else scenarios:
            step = scenario.steps[-1]
            route = route_of(step.method, Masker().url(path_of(step)), self._api)
            call = Call(len(self._numbered) + 1, file, route, scenario)
            for calls in (self.calls, self.routes.setdefault(route, []), self.files.setdefault(key, [])):
                calls.append(call)
            self._numbered.append(call)
        return list(self.files.get(key, ()))

    def close(self, call: Call) -> None:
        """Forget the file that this call is from. The other calls keep their numbers."""
        closed = set(self.files.pop(next(key for key, calls in self.files.items() if call in calls)))
        self._numbered = [None if each in closed else each for each in self._numbered]
        self.calls = [each for each in self._numbered if each]
        self.routes = {}
        for each in self.calls:
            self.routes.setdefault(each.route, []).append(each)

    def call(self, number: int) -> Call:
        if not 1 <= number <= len(self._numbered):
            raise UsageError(f"there is no request {number}; the captures hold {len(self.calls)}")
        if (call := self._numbered[number - 1]) is None:
            raise UsageError(f"the file of request {number} has been closed")
        return call

    def route(self, label: str) -> Sequence[Call]:
        if label not in self.routes:
            raise UsageError(f"the captures have no route {label!r}; {nearest(label, self.routes)}")
        return self.routes[label]

    def search(self, query: str) -> dict[str, list[Call]]:
        """By route, the calls that match; see `Query`."""
        wanted = Query(query)
        found: dict[str, list[Call]] = {}
        for call in self.calls:
            if wanted.matches(call.step.method, call.status, partial(getattr, call, "words")):
                found.setdefault(call.route, []).append(call)
        return found
