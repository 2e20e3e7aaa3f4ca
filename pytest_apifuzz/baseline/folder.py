"""Which file of a baseline's folder is for which operation. Collecting tests needs no more than that."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import yaml

from pytest_apifuzz.spec.documents import Yaml12

_SUFFIX = ".baseline.yaml"


def recordings_in(folder: Path) -> dict[str, Path]:
    """By operation. A file that names none, or the same as another, stands under its own name."""
    found: dict[str, Path] = {}
    for path in sorted(folder.glob(f"[!.]*{_SUFFIX}")):
        label = _operation_of(path)
        found[label if label and label not in found else path.name] = path
    # A change to a create shows in most tests, and is best told by its own.
    return dict(sorted(found.items(), key=lambda pair: (pair[0].partition(" ")[2], not pair[0].startswith("POST"))))


def _operation_of(path: Path) -> str | None:
    with suppress(OSError, yaml.YAMLError), path.open("rb") as file:
        texts = (getattr(event, "value", None) for event in islice(yaml.parse(file, Yaml12), 12))
        return next((value for key, value in pairwise(texts) if key == "operation"), None)
    return None


def file_for(label: str, labels: Iterable[str], folder: Path) -> Path:
    """For an operation that has none yet, among all those of its document."""
    stem = _stem(label)
    if sum(_stem(other) == stem for other in labels) > 1:
        stem += "-" + hashlib.sha256(label.encode()).hexdigest()[:6]
    return folder / (stem + _SUFFIX)


def _stem(label: str) -> str:
    """The path goes first, so that the files of one resource stand together."""
    method, _, path = label.lower().partition(" ")
    return f"{'-'.join(re.findall('[a-z0-9_]+', path))[:120] or 'root'}.{re.sub('[^a-z]', '', method)}"
