"""What the page posts. Only the shapes are checked here; the limits are the manual's."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict

from pytest_apifuzz.manual.bulk import MOST_IN_BATCH
from pytest_apifuzz.manual.draft import Draft, Refusal
from pytest_apifuzz.manual.permissions import Consent
from pytest_apifuzz.manual.placeholders import hidden_values
from pytest_apifuzz.scenario.model import Identity
from pytest_apifuzz.wire.redaction import MASK
from pytest_apifuzz.workbench.state import bench

ENVIRONMENT = (
    'To use an environment variable, write token = "${API_TOKEN}" under [tool.apifuzz.values] in pyproject.toml, '
    "start the workbench again, and write {{ token }} here."
)


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Checkboxes(_Form):
    credentials: bool = False
    bodies: bool = False
    confirmed: bool = False
    any_origin: bool = False
    captured_host: bool = False
    lend_credentials: bool = False

    @property
    def consent(self) -> Consent:
        return Consent(self.confirmed, self.any_origin, self.captured_host, self.lend_credentials)


class EditForm(Checkboxes):
    call: int | None = None
    """The captured request that was opened, if any."""
    method: str = "GET"
    url: str = ""
    headers: tuple[tuple[str, str], ...] = ()
    body: str = ""
    timeout: float | None = None
    """If it is left out, that of the opened request."""
    senders: tuple[Identity, ...] = ()
    keeps_finding: bool = True
    ticket: str = ""

    def opened(self) -> Draft:
        if self.call is None:
            return Draft(url=f"{bench.target}/" if bench.target else "")
        return bench.manual.open(bench.catalog.call(self.call), credentials=self.credentials, bodies=self.bodies)

    def draft(self) -> Draft:
        opened, body = self.opened(), self.body
        # A text area knows only LF, and a multipart body does not survive that.
        if "\r\n" in str(opened.body) and not re.search("(?<!\r)\n", str(opened.body)):
            body = re.sub("\r?\n", "\r\n", body)
        draft = replace(opened, method=self.method, url=self.url, headers=self.headers, body=body)
        timeout = opened.timeout if self.timeout is None else self.timeout
        return replace(draft, timeout=timeout, senders=self.senders or opened.senders, keeps_finding=self.keeps_finding)

    @property
    def wants_environment(self) -> bool:
        """Whether something is written as other tools write an environment variable."""
        text = " ".join([self.url, *(value for _, value in self.headers), self.body])
        return bool(re.search(r"\$\{\w+\}|\{\{\s*(\$|(process\.|os\.)?env\b)|Bearer \$[A-Z_]+\b", text))

    def templated(self) -> dict[str, str]:
        """By place, the variables and computed fields that are written there."""
        texts = {"url": self.url, "headers": " ".join(value for _, value in self.headers), "body": self.body}
        return {place: text[text.index("{{") :] for place, text in texts.items() if "{{" in text}

    def placed(self, refusal: Refusal) -> Refusal:
        """Move a complaint about a variable to the field that uses it."""
        if self.wants_environment and refusal.place in ("url", "headers", "body", "variables"):
            refusal = Refusal(refusal.place, f"{refusal} ({ENVIRONMENT})")
        quoted = re.search(r"'([^']+)'|\{\{ (.+?) \}\}", str(refusal))
        if refusal.place == "variables" and quoted:
            for place in ("url", "headers", "body"):
                if (quoted[1] or quoted[2]) in self.templated().get(place, ""):
                    return Refusal(place, str(refusal))
        return refusal


class Reopening(_Form):
    edit: EditForm
    before: Checkboxes
    """The opt-ins with which the edited text was opened."""

    def draft(self) -> Draft:
        """As it opens now, with the user's edits kept."""
        edited, new = self.edit.draft(), self.edit.opened()
        old = self.edit.model_copy(update=self.before.model_dump()).opened()
        olds, news = dict(old.headers), dict(new.headers)
        return replace(
            edited,
            url=_merged(edited.url, old.url, new.url),
            body=_merged(str(edited.body), str(old.body), str(new.body)),
            headers=tuple((n, _merged(v, olds[n], news[n]) if n in olds else v) for n, v in edited.headers),
        )


def _merged(edited: str, old: str, new: str) -> str:
    if edited.replace("\r", "") == old.replace("\r", ""):
        return new
    # While an edited text still has all its markers, each gets back what it stands for.
    if edited.count(MASK) == old.count(MASK) and (hidden := hidden_values(old, new)):
        return re.sub(re.escape(MASK), lambda _: hidden.pop(0), edited)
    return edited


class BulkOrder(Checkboxes):
    calls: tuple[int, ...]


class Batch(_Form):
    size: int = MOST_IN_BATCH


class Variable(_Form):
    name: str
    value: str = ""


class Extraction(_Form):
    name: str
    source: str


class Ticket(_Form):
    ticket: str


class KeptDraft(_Form):
    """Only the page reads it back, so it may hold what would be refused."""

    key: str
    version: int
    edit: dict[str, Any] | None
    shown: str = ""
    in_flight: str = ""
    old: str = ""
