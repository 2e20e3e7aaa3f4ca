"""Real applications that run in process. Each folder has the fixture and the settings that a user would write."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

SOURCES = {"kinto": "", "prefect": "server", "label_studio": ""}


def set_up(application, folder):
    """Puts the application's files and its document in the folder. Returns where its source is installed."""
    shutil.copytree(Path(__file__).parent / application, folder, dirs_exist_ok=True)
    if not (folder / "openapi.json").exists():
        (folder / "openapi.json").write_bytes(subprocess.check_output([sys.executable, "conftest.py"], cwd=folder))
    return Path(importlib.util.find_spec(application).origin).parent / SOURCES[application]
