"""What a run has seen and its document does not say, as plain records that can cross between processes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pytest_apifuzz.spec.overlays import Keys

OVERLAY_FILE = "overlay.yaml"


@dataclass(frozen=True)
class FieldFact:
    pointer: Keys
    """Its place in a request."""
    media_type: str = ""
    required: bool = False
    rules: dict[str, Any] = field(default_factory=dict)
    """Keywords of JSON Schema."""
    example: Any = None


@dataclass(frozen=True)
class LinkFact:
    producer: str
    status: str
    """The key of its response in the document."""
    link: dict[str, Any]
    """An OpenAPI link, without the operation that it leads to."""


@dataclass
class Learned:
    document: str = ""
    """The root document as JSON, with the run's overlays applied. An xdist controller has not read it."""
    decided: list[Keys] = field(default_factory=list)
    """The places in it that people's own overlays have set or removed."""
    statuses: list[tuple[str, int]] = field(default_factory=list)
    nulls: list[tuple[str, Keys | None]] = field(default_factory=list)
    """A field's name, and the place of its schema if that is in the root document."""
    fields: dict[str, list[FieldFact]] = field(default_factory=dict)
    """By operation."""
    links: dict[str, list[LinkFact]] = field(default_factory=dict)
    """By the operation that they lead to."""

    def merge(self, other: Learned) -> None:
        if other.document:
            self.document, self.decided = other.document, other.decided
            self.statuses = [*dict.fromkeys([*self.statuses, *other.statuses])]
            self.nulls = [*dict.fromkeys([*self.nulls, *other.nulls])]
            self.fields |= other.fields
            self.links |= other.links
