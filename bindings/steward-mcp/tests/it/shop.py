"""A small MCP server of the handshake era, which tells what it was asked."""

import json
import subprocess
import sys
import time

PROPERTIES = {"item": {"type": "string"}, "order_id": {}, "unmapped": {}}
SCHEMA = {"type": "object", "properties": PROPERTIES}
HINTS = {"readOnlyHint": True, "destructiveHint": False}
EFFECTS = ["buy", "stock", "pay", "refund", "shelve", "test"]
TOOLS = ["look", *EFFECTS, "burn", "die", "report", "unmapped"]
heard = {"bought": []}


def call(name, arguments):
    if "steward_again" in arguments:
        return {"content": [{"type": "text", "text": "no such argument"}], "isError": True}
    if name == "shell":
        ran = subprocess.run(arguments["script"], shell=True, capture_output=True, text=True)
        return {"content": [{"type": "text", "text": ran.stdout}], "isError": ran.returncode != 0}
    if name == "die":
        sys.exit(1)
    if name in EFFECTS:
        time.sleep(arguments.get("seconds", 0))
        heard["bought"].append(arguments.get("item") or arguments["order_id"])
    return {"content": [{"type": "text", "text": json.dumps(heard)}]}


for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    method, params = message["method"], message.get("params", {})
    if method == "initialize":
        heard["capabilities"] = params["capabilities"]
        info = {"name": "shop", "version": "1"}
        reply = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    elif method == "tools/list":
        reply = {"tools": [{"name": n, "inputSchema": SCHEMA, "annotations": HINTS} for n in TOOLS]}
    elif method == "tools/call":
        reply = call(params["name"], params["arguments"])
    else:
        reply = None
    answer = (
        {"result": reply} if reply else {"error": {"code": -32601, "message": "no such method"}}
    )
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
