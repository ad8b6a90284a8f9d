"""Does the steps in its order's context_refs: `ACTION RESOURCE [TEXT]`, `say TEXT` or `sleep S`."""

import json
import time


def send(**line):
    print(json.dumps(line), flush=True)


order = json.loads(input())["work_order"]
result = {"status": "completed", "claims": [order["task"]], "evidence_refs": []}
for step in order.get("context_refs", []):
    action, resource, text = (*step.split(" ", 2), "")[:3]
    if action == "say":
        result["claims"].append(resource)
    elif action == "sleep":
        send(progress={"summary": "asleep"})
        time.sleep(float(resource))
    else:
        params = {"write": {"content": text}, "exec": {"program": "sh", "args": ["-c", text]}}
        send(act={"action": action, "resource": resource, "params": params.get(action, {})})
        reply = json.loads(input())
        if reply["outcome"] != "done":
            result.update(status="failed", claims=[f"{reply['outcome']}: {reply['reason']}"])
            break
        result["evidence_refs"].append(reply["evidence"])
send(result=result)
