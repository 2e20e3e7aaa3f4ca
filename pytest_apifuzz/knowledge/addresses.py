"""Links in answers: `https://host/pets/7`, `/pets/7/`, or a resource name such as `pets/7`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_apifuzz.knowledge.routes import Routes, is_item, noun, positions, shape, shared_variables
from pytest_apifuzz.lexicon import KEYS, WRAPPERS, likeness, words
from pytest_apifuzz.lexicon.fields import JOBS, OF_OWN_LINKS, PARTIES
from pytest_apifuzz.lexicon.paths import ACTING_ON_JOBS
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.scenario.templates import json_path
from pytest_apifuzz.spec.model import Operation

_LINK = re.compile(r"(?:https?://[^/\s]+)?(?:/?(?:[^/\s?#:]+/)*?)([A-Za-z][\w.-]*)/([^/\s?#%]+)/?")


def named_by(value: Any) -> tuple[str, str] | None:
    """The collection and the key at the end of a link."""
    found = _LINK.fullmatch(value) if isinstance(value, str) and len(value) < 500 else None
    return (found[1], found[2]) if found and (value.startswith(("/", "http")) or found[1].endswith("s")) else None


def is_own_link(names: Sequence[str], siblings: Mapping[str, Any]) -> bool:
    """Whether the link under these names is that of the record which holds it, as `_links.self.href` is."""
    said = {word for name in names for word in words(name)}
    others = said - OF_OWN_LINKS - WRAPPERS
    if said & PARTIES or not others:
        return not others and bool(said)
    # A product's name may stand before `href`. So may `manager`, but then the record has a key of its own too.
    keys = [key for key in siblings if words(key)[-1:] == ("href",) or key in ("id", "self", "url")]
    is_prefix = len(others) == 1 and others <= set(words(names[-1]))
    return is_prefix and keys[:1] == list(names[-1:]) and all("href" in words(key) for key in keys)


def where_to_poll(write: Played, routes: Routes) -> str:
    """For a 202, the job or the new resource that its body names, as `Step.poll` has it. Empty if there is none."""
    operation, found = write.case.operation, list[tuple[int, str]]()
    own = routes.at((*shape(operation), "{}"), "GET") if operation.method == "POST" else []
    jobs = [read for kind in sorted(JOBS) for read in routes.named_like((kind,)) if _is_job_near(read, operation)]
    for at, value in write.shown.items():
        if len(at) > 3 or type(value) not in (str, int):
            continue
        said, field = words(" ".join(map(str, at))), "{" + json_path(at) + "}"
        if str(value).startswith(("/", "http")) and (link := named_by(value)):
            is_job = not JOBS.isdisjoint((*said, *words(link[0])))
            acts = not ACTING_ON_JOBS.isdisjoint((*said, *words(" ".join(link))))
            found += [(0 if is_job else 3, field)] if not acts and (is_job or OF_OWN_LINKS.issuperset(said)) else []
        elif said and (said[-1] in KEYS or said[-1] in JOBS):
            about = tuple(word for word in said if word not in KEYS and word not in WRAPPERS)
            for read in (*own, *jobs):
                is_named = likeness(about, noun(shape(read))) >= 0.75
                if is_named or (not about and said[-1] in ("id", "uuid", *words(read.path_names[-1]))):
                    rank = (2 if read in own else 1) if is_named else (2 if read in own else 4)
                    found.append((rank, _relative(operation, read) + field))
    return min(found, key=lambda option: option[0], default=(0, ""))[1]


def _is_job_near(read: Operation, write: Operation) -> bool:
    if read.method != "GET" or not is_item(read) or noun(shape(read))[-1] not in JOBS:
        return False
    return len(shared_variables(read, write)) == len(read.path_names) - 1


def _relative(write: Operation, read: Operation) -> str:
    """The way from the write's path to the read's collection. It keeps the keys that the two have in common."""
    kept = max((positions(read)[name] + 1 for name in read.path_names[:-1]), default=0)
    steps_up = write.route.count("/") - 1 - kept
    start = "../" * steps_up if steps_up >= 0 else "./"
    return start + "".join(f"{segment}/" for segment in shape(read)[kept:-1])
