"""pytest rewrites the asserts of every module in a plugin's package: over a second of CPU in each fresh install."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        # Hypothesis is a plugin too.
        return PathFinder.find_spec(name, path) if name.startswith(("pytest_apifuzz.", "hypothesis")) else None


@contextmanager
def plain_imports() -> Iterator[None]:
    """Meanwhile, our modules and those of Hypothesis load as they would without pytest."""
    sys.meta_path.insert(0, finder := _Finder())
    try:
        yield
    finally:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)
