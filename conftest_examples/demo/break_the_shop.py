"""Records a baseline of the mended shop, changes three lines of a copy, and shows what the baseline says."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PULL_REQUEST = {
    "max_length=80": "max_length=100",
    '"note": order["note"], ': "",
    'if mended() and order["buyer"] != buyer': "if False",
}


def pytest(shop, *options):
    command = ["pytest", "-q", "--apifuzz-app=shop:mended_app", "--apifuzz-baseline=baseline", *options]
    print("\n$", *command, flush=True)
    return subprocess.run([sys.executable, "-m", *command], cwd=shop).returncode


with TemporaryDirectory() as folder:
    shop = shutil.copytree(Path(__file__).parent, Path(folder, "shop"), ignore=shutil.ignore_patterns(".*", "__*"))
    if pytest(shop, "--apifuzz-record") or pytest(shop):
        sys.exit("The unchanged shop should have passed.")
    source = (shop / "shop.py").read_text()
    print("\nA pull request changes shop.py:")
    for old, new in PULL_REQUEST.items():
        print(f"  - {old}\n  + {new}")
        source = source.replace(old, new)
    (shop / "shop.py").write_text(source)
    sys.exit(None if pytest(shop) == 1 else "The baseline should have failed.")
