"""What brings a crash about."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

_WORDS = {
    "nul": "{} holds a NUL character",
    "surrogate": "{} holds half of a surrogate pair",
    "long": "{} is a long text",
    "empty": "{} is empty",
    "extreme-date": "{} is a date in the year 1 or 9999",
    "line-break": "{} holds a line break",
    "blank": "{} is blank",
    "non-ascii": "{} holds a character beyond printable ASCII",
    "quotes": "{} holds quotes or escape characters",
    "missing": "{} is left out",
    "null": "{} is null",
    "wrong-type": "{} has the wrong type",
    "several": "{} has several items",
    "non-finite": "{} is not a finite number",
    "large": "{} is a large number",
    "negative": "{} is negative",
    "zero": "{} is 0",
    "unknown": "{} names nothing that exists",
    "invalid": "{} breaks its schema",
    "malformed": "the body is malformed",
    "mislabelled": "the body has another media type",
    "plain": "{} is sent",
    "caller": "another caller sends it",
    "state": "earlier requests have left their data",
    "always": "",
}
_ORDINARY = ("plain", "caller", "state", "always")
_FAMILIES = {
    **{"null": "missing", "wrong-type": "missing", "negative": "zero", "blank": "empty", "non-finite": "large"},
    **{"surrogate": "non-ascii", "mislabelled": "malformed"},
}


class Kind(NamedTuple):
    value: str
    """The kind of value, such as `nul`."""
    place: str = ""
    """A header's name, or the field of a plain value. Empty for any other field or parameter."""

    def __str__(self) -> str:
        return f"{self.value} {self.place}".strip()

    @classmethod
    def read(cls, text: str) -> Kind:
        return cls(*text.split(" ", 1))

    @property
    def words(self) -> str:
        """Completes "500 when ..."."""
        place = f'"{self.place}"' if self.value == "plain" else f'the header "{self.place}"'
        return _WORDS.get(self.value, self.value).format(place if self.place else "a value")

    @property
    def is_odd(self) -> bool:
        """Whether the value is of a kind that does the same harm in any field."""
        return self.value not in _ORDINARY

    @property
    def family(self) -> str:
        """Equal for kinds that one missing check lets through."""
        return _FAMILIES.get(self.value, self.value)


@dataclass(frozen=True)
class Trigger:
    kinds: tuple[Kind, ...]
    fields: tuple[str, ...]
    """The changed fields, as ignore rules name them."""
    is_swept: bool
    """The sweep met it, and so any seed does."""
