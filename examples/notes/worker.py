"""A command participant: it reads an order, asks the gate for each action, and reports."""

import json
from typing import Any

FOLDER = "repo/notes"
evidence: list[str] = []


class NotDone(Exception):
    """An action was denied, or failed."""


def send(**line: Any) -> None:
    print(json.dumps(line), flush=True)


def act(action: str, resource: str, **params: Any) -> Any:
    """Returns the action's output. The reply may take as long as the Principal does."""
    send(act={"action": action, "resource": resource, "params": params})
    reply = json.loads(input())
    if reply["outcome"] != "done":
        raise NotDone(f"{action} {resource}: {reply['reason']}")
    evidence.append(reply["evidence"])
    return reply.get("output")


def notes() -> list[str]:
    names = (entry["name"] for entry in act("list", FOLDER))
    return sorted(name for name in names if name.endswith(".md") and name != "index.md")


def write_index() -> str:
    lines = []
    for name in notes():
        if not name.startswith("draft"):
            send(progress={"summary": f"reading {name}"})
            title = act("read", f"{FOLDER}/{name}").partition("\n")[0].lstrip("# ")
            lines.append(f"- [{title}]({name})\n")
    act("write", f"{FOLDER}/index.md", content="# Notes\n\n" + "".join(lines))
    return f"index.md lists {len(lines)} notes"


def remove_drafts() -> str:
    for name in notes():
        if name.startswith("draft"):
            act("delete", f"{FOLDER}/{name}")
    return "no draft is left"


def main() -> None:
    order = json.loads(input())["work_order"]
    job = write_index if "index" in order["task"] else remove_drafts
    try:
        status, claim = "completed", job()
    except NotDone as error:
        status, claim = "failed", str(error)
    send(result={"status": status, "claims": [claim], "evidence_refs": evidence})


if __name__ == "__main__":
    main()
