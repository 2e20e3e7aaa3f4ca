"""pytest, with the source in the file $CHANGED imported in place of the file $ORIGINAL."""

import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest

usual = SourceFileLoader.get_code


def get_code(loader, name):
    if loader.path == os.environ.get("ORIGINAL"):
        return compile(Path(os.environ["CHANGED"]).read_text(), loader.path, "exec", dont_inherit=True)
    return usual(loader, name)


if __name__ == "__main__":
    SourceFileLoader.get_code = get_code
    sys.exit(pytest.main())
