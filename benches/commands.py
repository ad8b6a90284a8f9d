#!/usr/bin/env python3
"""Times whole runs of the command on one goal of many orders: benches/commands.py [ORDERS...]

Up to 1,000 orders are also carried out, by a shell script; more are only admitted. Build first:
cargo build --release -p steward-cli
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEWARD = Path(__file__).resolve().parent.parent / "target/release/steward"
CARRIED_OUT = 1_000
WORKER = """read line; echo '{"result": {"status": "completed", "claims": ["ok"]}}'"""
SETTING = """\
relationship_id: r
principal_id: p
steward_identity: s
standing_authority: {allowed_without_confirmation: [read, write]}
---
resource_id: repo
kind: directory
path: project
---
intent_id: i
principal_statement: x
---
goal_contract_id: g
intent_id: i
goal: x
---
participant_id: w
"""
ORDER = """\
---
authority_grant_id: a{n}
allowed_actions: [read, write]
resource_scope: [repo/{n}]
---
work_order_id: o{n}
goal_contract_id: g
assigned_to: w
task: Do {n}.
success_criteria: [done]
authority_grant_id: a{n}
"""


def measure(folder: Path, line: str, runs: int = 1, status: int = 0, out: str = "out") -> None:
    times = []
    store = [] if "--store" in line else ["--store", "store"]
    for _ in range(runs):
        with (folder / out).open("w") as sink:
            start = time.perf_counter()
            command = [str(STEWARD), *line.split(), *store]
            ran = subprocess.run(command, cwd=folder, stdout=sink, stderr=subprocess.PIPE)
            times.append(time.perf_counter() - start)
        if ran.returncode != status:
            sys.exit(f"steward {line} exited with {ran.returncode}: {ran.stderr.decode()}")
    print(f"  {line:28}{min(times) * 1e3:9.1f} ms", flush=True)


def main() -> None:
    for orders in [int(word) for word in sys.argv[1:]] or [3, 1_000, 10_000, 100_000]:
        print(f"{orders} orders")
        works, runs = orders <= CARRIED_OUT, 9 if orders < 100 else 3 if orders <= 1_000 else 1
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "project").mkdir()
            (folder / "w.sh").write_text(WORKER)
            work = "".join(ORDER.format(n=n) for n in range(orders))
            (folder / "run.yaml").write_text(SETTING + "command: [sh, w.sh]\n" * works + work)
            measure(folder, "validate run.yaml", runs)
            measure(folder, "run run.yaml", status=0 if works else 1)
            for line in ("status", "why o1", "log", "verify", "report", "conformance"):
                measure(folder, line, runs)
            measure(folder, "export", out="bundle")
            measure(folder, "import bundle --store copy")


if __name__ == "__main__":
    main()
