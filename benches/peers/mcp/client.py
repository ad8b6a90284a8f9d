"""A bare MCP client, so that its own cost hardly counts."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

TARGET = Path(__file__).resolve().parents[3] / "target"
STEWARD = os.environ.get("STEWARD", str(TARGET / "release/steward"))


class Client:
    def __init__(self, command: list[str], folder: Path) -> None:
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        self.process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=null)
        self.sent = 0
        self.last_reply = b""
        info = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}
        self.ask("initialize", hello)
        self.send({"method": "notifications/initialized"})

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, method: str, params: dict[str, Any]) -> float:
        """Returns the milliseconds that it took."""
        assert self.process.stdout
        self.sent += 1
        started = time.perf_counter()
        self.send({"id": self.sent, "method": method, "params": params})
        self.last_reply = self.process.stdout.readline()
        reply = json.loads(self.last_reply)
        taken = time.perf_counter() - started
        if "result" not in reply or reply["result"].get("isError"):
            sys.exit(f"the call failed: {reply}")
        return taken * 1000

    def close(self) -> None:
        self.process.communicate()
