#!/usr/bin/env python3
"""Times the board of many projects, and what a cycle adds: benches/projects [PROJECTS [CYCLES]]

It times whole runs of the release command, so build that first:
cargo build --release -p steward-cli
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEWARD = str(Path(__file__).resolve().parent.parent / "target/release/steward")
RUNS = 51


# Wall time and processor time, in milliseconds.
Cost = tuple[float, float]


def clocks() -> Cost:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() * 1000, (usage.ru_utime + usage.ru_stime) * 1000


def less(one: Cost, other: Cost) -> Cost:
    return one[0] - other[0], one[1] - other[1]


def run(*command: str) -> Cost:
    started = clocks()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return less(clocks(), started)


def report(what: str, costs: list[Cost]) -> None:
    walls, cpus = zip(*costs, strict=True)
    wall, cpu = statistics.median(walls), statistics.median(cpus)
    print(f"{what:48}median {wall:5.1f} ms, best {min(walls):5.1f}, cpu {cpu:5.1f}", flush=True)


def measure(scratch: Path, projects: int, cycles: int) -> None:
    def steward(store: str, *words: str) -> Cost:
        return run(STEWARD, "--store", str(scratch / store), "project", *words)

    def open_project(store: str, name: str, level: str) -> None:
        (scratch / name).mkdir()
        options = ["--autonomy", level, "--allow", "true", "--check", "ok: true"]
        steward(store, "open", name, "--path", str(scratch / name), *options)

    def added(store: str, name: str) -> list[Cost]:
        check = min(run("true") for _ in range(RUNS))
        return [less(steward(store, "cycle", name), check) for _ in range(RUNS)]

    def board(store: str, *options: str) -> list[Cost]:
        return [steward(store, "status", *options) for _ in range(RUNS)]

    open_project("one", "alone", "builder")
    report("starting the command (--version)", [run(STEWARD, "--version") for _ in range(RUNS)])
    report("a cycle, less its check", added("one", "alone"))
    for _ in range(cycles):
        steward("one", "cycle", "alone")
    report(f"the same after {cycles} more cycles", added("one", "alone"))

    names = [f"project-{number}" for number in range(projects)]
    for number, name in enumerate(names):
        open_project("many", name, ["assistant", "planner", "builder"][number % 3])
    report(f"the board of {projects} projects, just opened", board("many"))
    for name in names:
        steward("many", "cycle", name)
    report(f"the board of {projects} projects, all measured", board("many"))
    report("the same as JSON", board("many", "--json"))
    report(f"a cycle among {projects} projects, less its check", added("many", names[0]))


if __name__ == "__main__":
    sizes = [int(word) for word in sys.argv[1:3]]
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder).resolve(), *sizes, *[1000, 2000][len(sizes) :])
