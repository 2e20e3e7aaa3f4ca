"""Real applications that run in process. Each folder has the fixture and the settings that a user would write."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

SOURCES = {"kinto": "", "prefect": "server", "label_studio": ""}
PLUGINS = str(Path(__file__).resolve().parent.parent / "plugins")


def counting(application, source, counts):
    """The environment with which `-p counting` writes what has been run of the source to the file `counts`."""
    greenlets = "1" if application == "prefect" else ""
    return {"PYTHONPATH": PLUGINS, "COUNTED_SOURCE": str(source), "COUNTS": counts, "USES_GREENLETS": greenlets}


def set_up(application, folder):
    """Puts the application's files and its document in the folder. Returns where its source is installed."""
    shutil.copytree(Path(__file__).parent / application, folder, dirs_exist_ok=True)
    if not (folder / "openapi.json").exists():
        (folder / "openapi.json").write_bytes(subprocess.check_output([sys.executable, "conftest.py"], cwd=folder))
    return Path(importlib.util.find_spec(application).origin).parent / SOURCES[application]
