"""The text of the overlay that says what a run has learned."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

import yaml

from pytest_apifuzz.learned.editor import Editor
from pytest_apifuzz.learned.edits import Edits
from pytest_apifuzz.learned.records import Learned
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.documents import Yaml12
from pytest_apifuzz.spec.overlays import GENERATOR, read_overlay, unshared

_NO_CHANGE = {"target": "$", "description": "The run saw nothing that the document lacks.", "update": {}}
"""An overlay must have an action."""


class _Dumper(yaml.SafeDumper):
    """Quotes the texts that either version of YAML would take for something else, such as `no` and `1e3`."""


for _first, _resolvers in Yaml12.yaml_implicit_resolvers.items():
    for _tag, _pattern in _resolvers:
        _Dumper.add_implicit_resolver(_tag, _pattern, [_first])


def render(learned: Learned, applied: Iterable[Path], own_file: Path) -> str:
    """It starts with the actions of the applied overlays that it takes the place of."""
    overlays = ((read_overlay(path), path.resolve() == own_file.resolve()) for path in applied)
    earlier = [action for one, is_own in overlays if one.is_learned or is_own for action in one.actions]
    editor = _edited(learned)
    info: Json = {"title": "What pytest-apifuzz saw and the document does not say", "version": "1", **GENERATOR}
    if left_out := ", ".join(sorted(set(editor.left_out))):
        info["description"] = f"Left out, because the root file has no place for it: what was learned about {left_out}."
    actions = [action for action in (*earlier, *editor.actions) if action != _NO_CHANGE] or [_NO_CHANGE]
    head = _dump({"overlay": "1.0.0" if not any("copy" in one for one in actions) else "1.1.0", "info": info})
    return f"{head}actions:\n" + "\n".join(_dump([action]) for action in actions)


def _edited(learned: Learned) -> Editor:
    editor = Editor(json.loads(learned.document or "{}"), set(learned.decided))
    edits, names = Edits(editor), {keys: name for name, keys in sorted(learned.nulls, key=str, reverse=True) if keys}
    editor.left_out += [name for name, keys in learned.nulls if not keys]
    # Before anything is copied or moved, and so the deepest first.
    for keys in sorted(names, key=lambda keys: (-len(keys), str(keys))):
        edits.null(names[keys], keys)
    for label, status in sorted(learned.statuses, key=lambda pair: (_by_path(pair[0]), pair[1])):
        edits.status(label, status)
    for label in sorted(learned.fields, key=_by_path):
        for fact in learned.fields[label]:
            edits.field(label, fact)
    for label in sorted(learned.links, key=_by_path):
        for link in sorted(learned.links[label], key=lambda link: link.producer):
            edits.link(label, link)
    return editor


def _by_path(label: str) -> list[str]:
    return label.split(" ", 1)[::-1]


def _dump(data: object) -> str:
    return yaml.dump(unshared(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
