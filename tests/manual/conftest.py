"""The same blog and settings folder as the tests of replays have."""

from tests.replay.conftest import *  # noqa: F403
