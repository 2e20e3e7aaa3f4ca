"""How much of an in-process app's code the requests ran, as a record that workers can merge."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_apifuzz.report.text import counted, shown_path

if TYPE_CHECKING:
    from pytest_apifuzz.knowledge.leads import Undocumented
    from pytest_apifuzz.watch.watcher import Watcher

_PLACES = {"query": "query parameter"}


@dataclass(frozen=True, order=True)
class Condition:
    file: str
    line: int
    condition: str
    never: str
    """`true`, `false` or `matched`."""


@dataclass(frozen=True, order=True)
class ReadParameter:
    file: str
    line: int
    location: str
    name: str
    operation: str


@dataclass
class FileRecord:
    lines: int = 0
    branches: int = 0
    ran: list[int] = field(default_factory=list)
    taken: list[int] = field(default_factory=list)
    """Branches, by their number in the file."""
    untaken: dict[int, Condition] = field(default_factory=dict)
    """Those whose condition was evaluated."""


@dataclass
class CodeRecord:
    files: dict[str, FileRecord] = field(default_factory=dict)
    undocumented: list[ReadParameter] = field(default_factory=list)
    was_watched: bool = False

    @staticmethod
    def of(watcher: Watcher, undocumented: Iterable[Undocumented], redact: Callable[[str], str]) -> CodeRecord:
        read = [ReadParameter(_shown(it.file), it.line, it.location, it.name, it.operation) for it in undocumented]
        record, reached = CodeRecord(undocumented=read, was_watched=True), watcher.reached
        for path, file in watcher.files.items():
            ran = sorted({point.line for point in file.points if point in reached})
            if not (ran or Path(path).is_relative_to(Path.cwd())):
                continue  # It may belong to another project, or to a tool.
            mine = FileRecord(len({point.line for point in file.points}), len(file.branches), ran)
            record.files[name := _shown(path)] = mine
            for number, (start, end, when, condition) in enumerate(file.branches):
                if end in reached:
                    mine.taken.append(number)
                elif start in reached and when in ("true", "false", "matched"):
                    mine.untaken[number] = Condition(name, condition.span[0], redact(condition.text), when)
        return record

    def merge(self, other: CodeRecord) -> None:
        self.was_watched |= other.was_watched
        self.undocumented = sorted({*self.undocumented, *other.undocumented})
        for name, theirs in other.files.items():
            mine = self.files.setdefault(name, FileRecord(theirs.lines, theirs.branches))
            mine.ran, taken = sorted({*mine.ran, *theirs.ran}), {*mine.taken, *theirs.taken}
            untaken = mine.untaken | theirs.untaken
            mine.taken, mine.untaken = sorted(taken), {key: untaken[key] for key in untaken.keys() - taken}

    def _totals(self) -> dict[str, dict[str, int]]:
        files = self.files.values()
        return {
            "lines": {"covered": sum(len(it.ran) for it in files), "total": sum(it.lines for it in files)},
            "branches": {"covered": sum(len(it.taken) for it in files), "total": sum(it.branches for it in files)},
        }

    def _never_passed(self) -> list[Condition]:
        """A condition that was never true hides more code than one that was never false."""
        found = (condition for file in self.files.values() for condition in file.untaken.values())
        return sorted(found, key=lambda condition: (condition.never == "false", condition))

    def counts(self) -> str:
        """Empty if none of it ran."""
        totals = self._totals().items() if any(file.ran for file in self.files.values()) else ()
        return ", ".join(f"{count['covered']:,}/{count['total']:,} {name}" for name, count in totals)

    def lists(self) -> dict[str, list[str]]:
        """Lines for people, under their titles."""
        readers: dict[str, list[str]] = {}
        for it in self.undocumented:
            what = f'{it.file}:{it.line}: the {_PLACES.get(it.location, it.location)} "{it.name}"'
            readers.setdefault(what, []).append(it.operation)
        lists = {
            "conditions never passed": [
                f"{it.file}:{it.line}: `{it.condition}` was never {it.never}" for it in self._never_passed()
            ],
            "read, but not in the document": [
                f"{what}, in {counted(len(names), 'operation') if names[1:] else names[0]}"
                for what, names in readers.items()
            ],
        }
        return {title: lines for title, lines in lists.items() if lines}

    def as_json(self) -> dict[str, Any] | None:
        lists: dict[str, list[Any]] = {"never_passed": self._never_passed(), "undocumented": self.undocumented}
        entries = {name: [asdict(entry) for entry in found] for name, found in lists.items()}
        return {**self._totals(), **entries} if self.files else None


def _shown(file: str) -> str:
    return Path(shown_path(Path(file))).as_posix()
