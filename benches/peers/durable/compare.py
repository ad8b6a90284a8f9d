"""Runs Steward, LangGraph, DBOS and the bare disk in turn, and compares their medians."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import dbos_peer
import langgraph_peer
from shapes import SHAPES, Shape, rate

PEERS = ("langgraph", "dbos")


def bare(shape: Shape, directory: Path) -> float:
    """One append and one sync a step, and nothing else."""
    with (directory / "bare.log").open("ab", buffering=0) as log:

        def run() -> int:
            for _ in range(shape.steps):
                log.write(b"x" * 255 + b"\n")
                os.fdatasync(log.fileno())
            return shape.steps

        return rate(shape, run)


def one_round(steward: Path, case: str) -> dict[str, float]:
    shape = SHAPES[case]
    # Beside the build, since the usual temporary directory may be in memory.
    with tempfile.TemporaryDirectory(dir=steward.parent) as name:
        directory = Path(name)
        ours = json.loads(subprocess.check_output([steward, case, directory / "store"]))
        return {
            "steward": ours["steps"] / ours["seconds"],
            "syncs_per_order": ours["syncs"] / ours["steps"],
            "langgraph": langgraph_peer.measure(shape, directory),
            "dbos": dbos_peer.measure(shape, dbos_peer.sqlite_url(directory)),
            "disk": bare(shape, directory),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/compare durable", description=__doc__)
    parser.add_argument("steward", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true", help="print one JSON line a case")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for case in SHAPES:
        rounds = [one_round(options.steward.resolve(), case) for _ in range(options.rounds)]
        found = {name: median(each[name] for each in rounds) for name in rounds[0]}
        peer = max(PEERS, key=found.__getitem__)
        ratio = found["steward"] / found[peer]
        if options.json:
            rounded = {name: round(value, 3) for name, value in found.items()}
            line = {"case": case, "peer": peer, "ratio": round(ratio, 2), **rounded}
            print(json.dumps(line), flush=True)
        else:
            rates = ", ".join(f"{name} {found[name]:,.0f}" for name in ("steward", *PEERS, "disk"))
            syncs = f"{found['syncs_per_order']:.3f} syncs an order"
            print(f"{case:<7}{ratio:5.1f}x {peer}; steps/s: {rates}; {syncs}", flush=True)


if __name__ == "__main__":
    main()
