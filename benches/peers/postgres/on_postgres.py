"""Runs Steward and DBOS in turn on one new PostgreSQL server, and compares their medians."""

import argparse
import itertools
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import dbos_peer
from shapes import SHAPES

NOBODY = 65534


@contextmanager
def server() -> Iterator[str]:
    """A server on loopback with default settings, so commits are synchronous. Yields its URL."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    pg_ctl = debian[-1] if debian else shutil.which("pg_ctl")
    if pg_ctl is None:
        sys.exit("pg_ctl is missing; install PostgreSQL, as .ci/postgres does")
    # PostgreSQL will not run as root.
    user = NOBODY if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Not the usual temporary directory, which may be in memory.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:

        def control(*arguments: str) -> None:
            command = [pg_ctl, "--silent", "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, group=user, check=True)

        password = secrets.token_hex()
        Path(directory, "password").write_text(password)
        if user is not None:
            os.chown(directory, user, user)
        control("init", "-o", "-U bench -A scram-sha-256 --pwfile=password -E UTF8 --no-locale")
        control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory}")
        try:
            yield f"postgresql://bench:{password}@127.0.0.1:{port}/postgres"
        finally:
            control("stop", "-m", "immediate")


def steward(program: Path, mode: str, url: str, *arguments: object) -> float:
    """Orders a second, in relationships that are new."""
    command = [str(program), mode, url, secrets.token_hex(4), *map(str, arguments)]
    timing = json.loads(subprocess.check_output(command))
    return float(timing["steps"] / timing["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/compare postgres", description=__doc__)
    parser.add_argument("steward", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true", help="print one JSON line a case")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--workers", action="store_true", help="time several workers instead")
    options = parser.parse_args()
    # So that being terminated stops the server too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    program, rounds = options.steward.resolve(), range(options.rounds)

    def report(line: dict[str, object], text: str) -> None:
        print(json.dumps(line) if options.json else text, flush=True)

    with server() as url:
        if options.workers:
            for ms, many, workers in itertools.product((0, 50), (1, 100), (1, 2, 4)):
                rate = median(steward(program, "workers", url, workers, many, ms) for _ in rounds)
                report(
                    {
                        "order_ms": ms,
                        "relationships": many,
                        "workers": workers,
                        "rate": round(rate),
                    },
                    f"{ms:2} ms an order, {many:3} relationships, {workers} workers: {rate:,.0f}/s",
                )
            return
        for case, shape in SHAPES.items():
            pairs = [
                (steward(program, "shape", url, case), dbos_peer.measure(shape, url))
                for _ in rounds
            ]
            ours, theirs = map(median, zip(*pairs, strict=True))
            rates = {"steward": round(ours), "dbos": round(theirs)}
            report(
                {"case": case, "peer": "dbos", "ratio": round(ours / theirs, 2), **rates},
                f"{case:<7}{ours / theirs:5.1f}x dbos; steps/s: steward {ours:,.0f}, "
                f"dbos {theirs:,.0f}",
            )


if __name__ == "__main__":
    main()
