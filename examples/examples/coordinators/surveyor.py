"""A command participant that coordinates a narrower task: it has a helper measure, then writes."""

import json
from typing import Any


def say(**line: Any) -> Any:
    """Sends one line, and returns the reply if it was done."""
    print(json.dumps(line), flush=True)
    reply = json.loads(input())
    if reply["outcome"] != "done":
        raise SystemExit(reply["reason"])
    return reply


def main() -> None:
    order = json.loads(input())["work_order"]
    unit, target = order["context_refs"]

    helper = f"{order['work_order_id']}.measure"
    measuring = {
        "work_order_id": helper,
        "assigned_to": "gauge",
        "task": f"Measure the trail in {unit}.",
        "success_criteria": ["the length is stated"],
        "context_refs": [unit],
    }
    reading = {"authority_grant_id": f"for-{helper}", "allowed_actions": ["read"]}
    say(delegate={"work_order": measuring, "grant": reading})
    length = say(wait={"work_order_id": helper})["output"]["result"]["claims"][0]

    if unit != "miles":
        which = {"request_id": say(inbox={"next": {}})["output"]["request_id"]}
        say(inbox={"acknowledge": {**which, "decision": "no_change"}})
        say(inbox={"report": {**which, "conclusion": f"The same legs come to {length}."}})

    content = f"The trail is {length} long.\n"
    written = say(act={"action": "write", "resource": target, "params": {"content": content}})
    result = {
        "status": "completed",
        "claims": [length],
        "artifacts": [target],
        "evidence_refs": [written["evidence"]],
    }
    print(json.dumps({"result": result}), flush=True)


if __name__ == "__main__":
    main()
