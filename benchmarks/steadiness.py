"""Whether a baseline of a live service stays green while the service's code stays the same.

    python benchmarks/steadiness.py CACHE gitea|prefect|kinto [--rounds 10] [--only PATTERN]

It records once. Each round then checks a freshly started service, and the first one, in which another run has left its
data. CACHE is that of reach.py. A recording that is there already is used again. Needs root.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from reach import TARGETS

PATHS = {
    "gitea": r"^(GET /repos/{owner}/{repo}|\w+ /orgs(/{org}(/labels.*)?)?"
    r"|\w+ /repos/{owner}/{repo}/((labels|milestones).*|issues(/{index}(/comments)?|/comments/{id})?))$",
    "prefect": "^/(flows|variables|v2/concurrency_limits)/",
    "kinto": "^/buckets",
}
CHECK = ["-m", "apifuzz_baseline", "--apifuzz-baseline=baseline"]


@contextmanager
def started(service, installation, port):
    """The options that lead to it."""
    script = TARGETS / f"{service}.sh"
    with open(f"service-{port}.log", "w") as log:
        command = [script, "serve", installation, str(port)]
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    try:
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None:
                sys.exit(f"{service} did not start: see {log.name}")
            time.sleep(0.2)
        target = json.loads(subprocess.check_output([script, "describe", installation, str(port)]))
        options = [f"spec={target['spec']}", f"url={target['url']}", *(f"exclude={one}" for one in target["exclude"])]
        for key, option in ("headers", "header"), ("other_headers", "other-header"):
            options += [f"{option}={name}: {value}" for name, value in target.get(key, {}).items()]
        yield [f"--apifuzz-{option}" for option in options]
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def pytest(title, *options):
    began, command = time.monotonic(), [Path(sys.executable).with_name("pytest"), "-q", "--rootdir=.", "-c", os.devnull]
    with open(f"{title}.log", "w") as log:
        done = subprocess.run([*command, f"--apifuzz-out=out/{title}", *options], stdout=log, stderr=log, timeout=3600)
    print(f"{title}: {'failed' if done.returncode else 'passed'} in {time.monotonic() - began:.0f} s", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=lambda text: Path(text).absolute())
    parser.add_argument("service", choices=PATHS)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--only", help="a regular expression for the paths to record")
    args = parser.parse_args()
    if os.getpid() != 1:  # Only loopback exists in these namespaces, and nothing outlives them.
        isolate = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvp("unshare", [*isolate, sys.executable, *sys.argv])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    folder, installation = args.cache / "runs" / f"{args.service}-baseline", args.cache / args.service
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    shutil.rmtree("out", ignore_errors=True)
    only, passed = f"--apifuzz-include={args.only or PATHS[args.service]}", 0
    with started(args.service, installation, 8100) as used:
        if not Path("baseline").exists():
            pytest("record", *used, only, *CHECK, "--apifuzz-record")
        for number in range(1, args.rounds + 1):
            with started(args.service, installation, 8100 + number) as fresh:
                passed += pytest(f"fresh-{number}", *fresh, only, *CHECK)
            litter = ["--apifuzz-exclude=^DELETE", "--apifuzz-time=10", f"--apifuzz-seed={number}"]
            pytest(
                f"fuzz-{number}", *used, only, *litter, "--apifuzz-phases=reach,checks"
            )  # hostile values may break the server
            passed += pytest(f"used-{number}", *used, only, *CHECK)
    print(f"{passed} of {2 * args.rounds} checks passed")


if __name__ == "__main__":
    main()
