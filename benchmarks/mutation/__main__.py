"""How many small changes to a real application's source the baseline catches.

    unshare --net python -m benchmarks.mutation kinto|prefect FOLDER [--count 100] [--seed 1] [--own-tests DIR]

The environment needs this package, the application, mutmut and coverage. FOLDER keeps the recording and the verdicts,
and a second call goes on where the first one ended. Delete `baseline` there to record again, and `caught` to check
again.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.applications import SOURCES, counting, set_up
from benchmarks.mutation.mutants import mutants_of

HERE = Path(__file__).resolve().parent
FUZZ = ["--apifuzz", "--apifuzz-seed=1", "--apifuzz-phases=reach,sweep,checks,sequences,fuzz"]
CHECK = ["-m", "apifuzz_baseline", "--apifuzz-baseline=baseline"]


def pytest(folder, *arguments, seconds=3600, **environment):
    """Whether it passed, and its output. A run that hangs has failed."""
    command = [sys.executable, HERE / "run.py", "-q", "-p", "no:cacheprovider", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return False, "timed out"
    return done.returncode == 0, done.stdout + done.stderr


def timed(title, folder, *arguments, **environment):
    started = time.monotonic()
    passed, output = pytest(folder, *arguments, **environment)
    (folder / f"{title}.log").write_text(output)
    print(f"{title}: {time.monotonic() - started:.1f} s, {'passed' if passed else 'failed'}", flush=True)
    return passed


def sample(application, folder, source, count, seed):
    """From the lines that the requests of a fuzz run without guidance execute, which is no choice of the baseline's."""
    if not (folder / "lines.json").exists():
        timed("trace", folder, *FUZZ, "-p", "counting", **counting(application, source, "lines.json"))
    lines = json.loads((folder / "lines.json").read_text())["lines"]
    every = [mutant for path in sorted(lines) for mutant in mutants_of(Path(path), set(lines[path]))]
    print(f"{len(every):,} possible changes on {sum(map(len, lines.values())):,} lines", flush=True)
    return random.Random(seed).sample(every, count)


def verdict(mutant, folder, kind, workplace, *arguments):
    """Whether these tests fail on the changed source."""
    log = folder / kind / f"{mutant.name}.log"
    if not log.exists():
        log.parent.mkdir(exist_ok=True)
        (changed := log.with_suffix(".py")).write_text(mutant.source())
        options = [*arguments, "-x", f"--apifuzz-out={folder / 'out' / mutant.name}"]
        passed, output = pytest(workplace, *options, seconds=240, ORIGINAL=str(mutant.path), CHANGED=str(changed))
        log.write_text(f"{'survived' if passed else 'caught'}\n{mutant}\n\n{output}")
    return log.read_text().startswith("caught")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("application", choices=SOURCES)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--own-tests", nargs="+", metavar="DIR", help="the folder to run pytest in, then its arguments")
    args = parser.parse_args()
    folder = args.folder
    source = set_up(args.application, folder)
    mutants = sample(args.application, folder, source, args.count, args.seed)
    if not (folder / "baseline").exists():
        timed("record", folder, *CHECK, "--apifuzz-record", f"--apifuzz-source={source}")
    if not timed("check", folder, *CHECK):
        sys.exit("the check of unchanged code has failed")
    suites = {"caught": (folder, *CHECK)} | ({"own-tests": args.own_tests} if args.own_tests else {})
    for kind, suite in suites.items():
        with ThreadPoolExecutor(args.jobs) as pool:
            tasks = [pool.submit(verdict, mutant, folder, kind, *suite) for mutant in mutants]
        survivors = [mutant for mutant, task in zip(mutants, tasks, strict=True) if not task.result()]
        (folder / f"{kind}-survivors.txt").write_text("\n\n".join(map(str, survivors)) + "\n")
        print(f"{'baseline' if kind == 'caught' else kind}: {args.count - len(survivors)} of {args.count}", flush=True)


if __name__ == "__main__":
    main()
