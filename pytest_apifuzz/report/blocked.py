"""The operations that never succeeded, in groups that one remedy would help."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_apifuzz.report.records import Results, RootRecord
from pytest_apifuzz.report.text import counted


@dataclass(frozen=True)
class BlockedGroup:
    root: RootRecord
    labels: list[str]
    """Its root among them, if that was selected."""
    has_one_root: bool

    @property
    def title(self) -> str:
        root, others = self.root, [label for label in self.labels if label != self.root.operation]
        if not self.has_one_root:
            return f"{root.operation} and {len(others):,} more"
        waiting = f"{counted(len(others), 'operation')} {'wait' if others[1:] else 'waits'} for " * bool(others)
        return waiting + root.operation


def blocked_groups(results: Results) -> list[BlockedGroup]:
    """Those that we could not get into come first, the largest group first."""
    by_root: dict[str, tuple[RootRecord, list[str]]] = {}
    for label, record in results.operations.items():
        if record.blocker:
            root = record.root or RootRecord(label, record.blocker)
            by_root.setdefault(root.operation, (root, []))[1].append(label)
    alike: dict[object, list[tuple[RootRecord, list[str]]]] = {}
    for root, labels in by_root.values():
        # Operations that wait for no other are told together if they were refused in the same words.
        key = (root.blocker, root.settings) if labels == [root.operation] else root.operation
        alike.setdefault(key, []).append((root, labels))
    groups = [
        BlockedGroup(members[0][0], [label for _, labels in members for label in labels], len(members) == 1)
        for members in alike.values()
    ]
    return sorted(groups, key=lambda group: (group.root.switched_off, -len(group.labels)))


def blocked_lines(results: Results, most: int, width: int) -> Iterator[tuple[str, bool]]:
    """Each with whether it is meant to be copied, and so must not be cut."""
    groups = blocked_groups(results)
    if not groups:
        return
    off = [group for group in groups if group.root.switched_off]
    ours, total = groups[: len(groups) - len(off)], sum(len(group.labels) for group in groups)
    yield f"{counted(total, 'operation')} never succeeded", False
    for group in ours[:most]:
        yield from _told(group, width)
        if group.root.request:
            yield from _wrapped(f"The request that got furthest: {group.root.request}", 4, width)
        if group.root.settings:
            yield "    To give a value that works, add this to pyproject.toml:", False
            yield from ((f"      {line}", True) for line in group.root.settings)
    if rest := sum(len(group.labels) for group in ours[most:]):
        yield f"  and {rest:,} more, in report.json", False
    if count := sum(len(group.labels) for group in off):
        yield f"The server says that {count:,} of them {'are' if count > 1 else 'is'} switched off", False
        yield from _told(off[0], width)


def _told(group: BlockedGroup, width: int) -> Iterator[tuple[str, bool]]:
    if len(line := f"  {group.title}: {group.root.blocker}") <= width:
        yield line, False
    else:
        yield f"  {group.title}:", False
        yield from _wrapped(group.root.blocker, 4, width)


def _wrapped(text: str, indent: int, width: int) -> Iterator[tuple[str, bool]]:
    wrapper = textwrap.TextWrapper(
        width, " " * indent, " " * 6, break_on_hyphens=False, max_lines=2, placeholder=" ..."
    )
    lines = wrapper.wrap(text)
    return ((line, False) for line in lines)
