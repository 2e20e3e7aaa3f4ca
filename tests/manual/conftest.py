"""The same blog and settings folder as the tests of replays have."""

from tests.replay.conftest import _own_folders, blog  # noqa: F401
