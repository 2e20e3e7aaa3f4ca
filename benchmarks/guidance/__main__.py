"""How many branches of a real application are run with guidance, without it, and by Schemathesis.

    unshare --net python -m benchmarks.guidance APPLICATION FOLDER [--seconds 90] [--seed 1] [--schemathesis PATH]

The environment needs this package, the application and coverage. coverage.py counts the branches.
`--only overhead` measures instead how much longer the application's requests take in a default run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.applications import PLUGINS, SOURCES, counting, set_up

HERE = Path(__file__).resolve().parent


def pytest(folder, name, *arguments, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    with (folder / f"{name}.log").open("w") as log:
        environment = os.environ | environment | {"PYTHONPATH": PLUGINS}
        subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log, check=False)


def branches(application, folder, source, name, *arguments, **environment):
    pytest(folder, name, "-p", "counting", *arguments, **counting(application, source, f"{name}.json"), **environment)
    totals = json.loads((folder / f"{name}.json").read_text())["totals"]
    print(f"{name}: {totals['covered_branches']:,} branches, {totals['covered_lines']:,} lines", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("application", choices=SOURCES)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--seconds", type=int, default=90)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["guided", "unguided", "schemathesis", "overhead"])
    parser.add_argument("--schemathesis", metavar="PATH", help="an `st` to compare with")
    args = parser.parse_args()
    source = set_up(args.application, args.folder)
    if args.only == "overhead":
        options = ["--apifuzz", f"--apifuzz-seed={args.seed}"]
        pytest(args.folder, "overhead", "-p", "overhead", *options, f"--apifuzz-source={source}")
        print((args.folder / "overhead.txt").read_text())
    ours = ["--apifuzz", f"--apifuzz-time={args.seconds}", f"--apifuzz-seed={args.seed}", "--apifuzz-disposable"]
    runs = {
        "guided": [*ours, f"--apifuzz-source={source}"],
        "unguided": [*ours, "--apifuzz-phases=reach,sweep,checks,sequences,fuzz"],
    }
    for name, options in runs.items():
        if args.only in (None, name):
            branches(args.application, args.folder, source, name, *options, f"--apifuzz-out={name}")
    if args.schemathesis and args.only in (None, "schemathesis"):
        shutil.copy(HERE / "serve_peer.py", args.folder)
        peer = json.dumps([args.schemathesis, f"--seed={args.seed}", f"--max-time={args.seconds}"])
        branches(args.application, args.folder, source, "schemathesis", "-s", "serve_peer.py", PEER=peer)


if __name__ == "__main__":
    main()
