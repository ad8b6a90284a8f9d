"""Times the Steward's verbs through `steward mcp`: python3 benches/peers/mcp/verbs.py [ORDERS...]

One goal is open, with that many unfinished orders and a tenth as many projects and requests in an
inbox. Build first: cargo build --release -p steward-cli
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from client import STEWARD, TARGET, Client

RUNS = 9
# The most unanswered requests that an inbox holds.
INBOX = 256
COMMAND = [STEWARD, "--store", "store"]
RUN_FILE = [
    {
        "relationship_id": "rel",
        "principal_id": "owner",
        "steward_identity": "steward",
        "standing_authority": {"allowed_without_confirmation": ["read", "write"]},
    },
    {"resource_id": "repo", "kind": "directory", "path": "repo"},
    {"participant_id": "member"},
    {"intent_id": "intent", "principal_statement": "Work."},
    {"goal_contract_id": "goal", "intent_id": "intent", "goal": "Work."},
]


def delegation(number: int) -> dict[str, Any]:
    order = {"work_order_id": f"work-{number}", "goal_contract_id": "goal", "assigned_to": "member"}
    grant = {"authority_grant_id": f"grant-{number}", "allowed_actions": ["write"]}
    return {
        "order": {**order, "task": f"Do part {number}.", "success_criteria": ["done"]},
        "grant": {**grant, "resource_scope": [f"repo/{number}"]},
    }


def report(client: Client, verb: str, calls: list[dict[str, Any]]) -> None:
    times = [client.ask("tools/call", {"name": verb, "arguments": it}) for it in calls]
    median, size = statistics.median(times[-RUNS * 10 :]), len(client.last_reply) / 1000
    print(f"  {verb:16}{median:9.2f} ms{size:10.1f} KB", flush=True)


def measure(folder: Path, orders: int) -> None:
    def steward(*words: str) -> None:
        subprocess.run([*COMMAND, *words], cwd=folder, check=True, capture_output=True)

    (folder / "repo").mkdir()
    (folder / "run.json").write_text(json.dumps(RUN_FILE))
    client = Client([*COMMAND, "mcp", "run.json"], folder)
    report(client, "delegate", [delegation(number) for number in range(orders)])
    for verb in ("registry", "digest", "portfolio"):
        report(client, verb, [{}] * RUNS)
    report(client, "show", [{"id": "work-0"}] * RUNS)
    few = range(max(orders // 10, 1))
    report(client, "cancel", [{"work_order_id": f"work-{n + 1}", "reason": "No."} for n in few])
    report(client, "wait", [{"id": "work-1"}] * RUNS)
    for number in few:
        (folder / f"app-{number}").mkdir()
        steward("project", "open", f"app-{number}", "--path", f"app-{number}")
    for number in few[:INBOX]:
        steward("inbox", "send", "member", f"Mind part {number}.")
    report(client, "project_status", [{}] * RUNS)
    client.close()

    client = Client([*COMMAND, "mcp", "--as", "member", "--inbox"], folder)
    report(client, "inbox_read", [{}] * RUNS)
    report(client, "progress", [{"summary": "Going on."}] * RUNS)
    client.close()


if __name__ == "__main__":
    for size in [int(word) for word in sys.argv[1:]] or [100, 1_000, 10_000]:
        print(f"{size} orders")
        with tempfile.TemporaryDirectory(dir=TARGET) as name:
            measure(Path(name), size)
