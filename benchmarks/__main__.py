"""Side by side with Schemathesis: `python -m benchmarks [MEASURE ...]` from the repository's root prints the tables."""

import argparse
import json
import logging
import os
import platform
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import service, waiting
from benchmarks.tools import Apifuzz, Counted, Schemathesis, measure, pytest
from conftest_examples.demo import planted, shop
from tests.servers import serve

ROOT = Path(__file__).resolve().parent.parent


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def fuzz_service(tool, cases, seed, resources=service.RESOURCES):
    """Requests, distinct requests, CPU seconds, CPU milliseconds per distinct request, and peak megabytes."""
    app = Counted(service.create_app(resources))
    with TemporaryDirectory() as folder, serve(app) as url:
        Path(folder, "openapi.json").write_text(json.dumps(service.document(resources)))
        usage, _ = tool.fuzz(folder, "openapi.json", url, [f"Authorization: {service.TOKEN}"], cases, seed)
    if len(app.distinct) < 30:
        sys.exit(f"{tool.name} sent next to nothing:\n{usage.output[-3000:]}")
    return app.requests, len(app.distinct), usage.cpu, 1000 * usage.cpu / len(app.distinct), usage.megabytes


def service_table(title, runs, seeds):
    """Returns the medians of each run. They go by turns, so that a change in the machine's speed meets all alike."""
    rounds = [
        {name: fuzz_service(tool, cases, seed, *rest) for name, (tool, cases, *rest) in runs.items()} for seed in seeds
    ]
    figures = {name: list(map(median, zip(*(each[name] for each in rounds), strict=True))) for name in runs}
    header = ["", "Requests", "Distinct", "CPU, s", "CPU per distinct request, ms", "Peak memory, MB"]
    formats = ",.0f", ",.0f", ".1f", ".2f", ".0f"
    table(title, header, [[name, *map(format, row, formats)] for name, row in figures.items()])
    return figures.values()


def cpu(options):
    runs = {tool.name: (tool, options.cases) for tool in (Apifuzz(), peer(options))}
    ours, theirs = service_table("CPU per request", runs, options.seeds)
    print(f"\nRatio: 1/{theirs[3] / ours[3]:.1f}")


def scale(options):
    runs = {f"{cases:,} cases": (Apifuzz(), cases) for cases in (options.cases, 10 * options.cases)}
    few, many = service_table("Ten times the cases", runs, options.seeds[:1])
    print(f"\nCPU per request: {many[3] / few[3] - 1:+.0%}. Peak memory: {many[4] / few[4] - 1:+.0%}.")


def growth(options):
    runs = {f"{count:,} operations": (Apifuzz(), 5, service.many_resources(count)) for count in (200, 2000)}
    few, many = service_table("Ten times the operations, with 5 cases each", runs, options.seeds)
    print(f"\nCPU: {many[2] / few[2]:.1f} times as much, for {many[0] / few[0]:.1f} times the requests.")


def overlap(options):
    rows = []
    for name, option in {"One at a time": ["--apifuzz-concurrency=1"], "By default": []}.items():
        run = waiting.fuzz(
            service.create_app(), service.document(), 0.1, "--apifuzz-time=60", "--apifuzz-seed=1", *option
        )
        rows.append([name, f"{run[0]:,}", f"{run[1]:.0f}", f"{run[0] / run[1]:.1f}", run[3]])
    table("A server that takes 100 ms", ["", "Requests", "Seconds", "Requests a second", "Findings"], rows)


def jobs(options):
    requests, seconds, slept, findings = waiting.fuzz(*waiting.with_jobs(), 0.01, "--apifuzz-seed=1")
    row = [f"{requests:,}", f"{seconds:.0f}", f"{slept:.1f} ({slept / seconds:.0%})", findings]
    table("A service with a background job", ["Requests", "Seconds", "Seconds asleep", "Findings"], [row])


def bugs(options):
    logging.disable(logging.ERROR)  # Flask logs each planted crash.
    users = [f"Authorization: {token}" for token in shop.TOKENS]

    def hunt(tool, seed, **extra):
        with TemporaryDirectory() as folder, serve(shop.create_app(), threaded=True) as url:
            spec = Path(shop.__file__).with_name("openapi.yaml")
            found = tool.fuzz(folder, spec, url, users, options.cases, seed, **extra)[1]
        # Schemathesis lays a read after a delete at the door of the delete.
        if seconds := found.get(("DELETE /orders/{orderId}", "use-after-delete")):
            found["GET /orders/{orderId}", "use-after-delete"] = seconds
        return {bug: seconds for bug, seconds in found.items() if bug in planted.PLANTED}

    def cell(times):
        missed = f" ({len(times)} of {len(options.seeds)} runs)" if len(times) < len(options.seeds) else ""
        return f"{median(times):.1f}{missed}" if times else "missed"

    columns = (
        [hunt(Apifuzz(), seed) for seed in options.seeds],
        [hunt(peer(options), seed, timed=True) for seed in options.seeds],
    )
    rows = [
        [f"`{bug[0]}`: {story}", *(cell([run[bug] for run in runs if bug in run]) for runs in columns)]
        for bug, story in planted.PLANTED.items()
    ]
    rows.append(["All that it found", *(cell([max(run.values()) for run in runs if run]) for runs in columns)])
    table("Seconds until each of the demo's bugs is reported", ["Bug", Apifuzz.name, Schemathesis.name], rows)


def compare_commands(title, commands, rounds):
    """By turns, so that a change in the machine's load meets both alike. The first round only warms the caches."""
    with TemporaryDirectory() as folder:
        Path(folder, "check_nothing.py").write_text("def test_nothing():\n    pass\n")
        runs = [
            [measure(command, folder, statuses=(0, 5)).cpu for command in commands.values()] for _ in range(rounds + 1)
        ]
    before, after = (median(column) for column in zip(*runs[1:], strict=True))
    table(title, ["", "CPU, s"], zip(commands, (f"{before:.3f}", f"{after:.3f}"), strict=True))
    print(f"\nRatio: {after / before:.2f}")


def collect(options):
    if not options.large_document.is_file():
        print(f"\nCollection is not measured: there is no {options.large_document}.")
        return
    listing = pytest("--collect-only", f"--apifuzz-spec={options.large_document.resolve()}")
    commands = {"An empty collection": pytest("--collect-only"), options.large_document.name: listing}
    compare_commands("Collecting a large document", commands, 3 * len(options.seeds))


def idle(options):
    commands = {"Without the plugin": pytest("check_nothing.py", plugin=False), "With it": pytest("check_nothing.py")}
    compare_commands("Installed but not in use", commands, 10 * len(options.seeds))


def peer(options):
    if options.schemathesis:
        return Schemathesis(options.schemathesis.absolute())
    environment = ROOT / ".venv-schemathesis"
    if not (environment / "bin/st").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", "schemathesis==4.32.*"], check=True)
    return Schemathesis(environment / "bin/st")


if __name__ == "__main__":
    measures = {function.__name__: function for function in (cpu, bugs, scale, growth, overlap, jobs, collect, idle)}
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"of {', '.join(measures)}; default all")
    parser.add_argument("--schemathesis", type=Path, metavar="ST", help="its executable; default: install it")
    parser.add_argument("--cases", type=int, default=100, help="per operation; default 100, as in both tools")
    parser.add_argument("--runs", type=int, default=3, help="each with its own seed; the tables give medians")
    parser.add_argument("--large-document", type=Path, default=ROOT.parent / "shared/corpus/kubernetes.json")
    options = parser.parse_args()
    if unknown := set(options.measures) - measures.keys():
        parser.error(f"unknown measure {unknown.pop()}")
    options.seeds = range(1, options.runs + 1)
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    if {"cpu", "bugs", "scale", "growth"} & set(options.measures or measures):
        fuzz_service(Apifuzz(), 2, 0)  # Leaves the byte code that an installation would have.
    for name in options.measures or measures:
        measures[name](options)
