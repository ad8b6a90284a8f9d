"""Answers one request with a peer's help, or as a peer. With no context it is a council's seat."""

import json


def say(**line):
    print(json.dumps(line), flush=True)
    reply = json.loads(input())
    assert reply["outcome"] == "done", reply
    return reply["output"]


order = json.loads(input())["work_order"]
if order.get("context_refs"):
    which = {"request_id": say(inbox={"next": {}})["request_id"]}
    say(inbox={"acknowledge": {**which, "decision": "adopt"}})
    say(inbox={"link": {**which, "work": order["work_order_id"]}})
    answer = "blue"
    if order["context_refs"] == ["asks"]:
        handoff = {"to": "peer", "brief": {"purpose": "Which colour?"}}
        asked = {
            "request_id": say(inbox={"ask": {"parent": which["request_id"], "handoff": handoff}})
        }
        answer = "peer says " + say(inbox={"wait": asked})["conclusion"]
        say(inbox={"accept": asked})
        assert say(inbox={"status": asked})["stage"] == "accepted"
    say(inbox={"report": {**which, "conclusion": answer}})
    assert say(inbox={"read": {}}) == []
print(json.dumps({"result": {"status": "completed", "claims": ["rail"]}}), flush=True)
