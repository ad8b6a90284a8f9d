"""The shapes on LangGraph, with its SQLite saver and `durability="sync"`."""

import operator
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from shapes import Shape, rate


class Count(TypedDict):
    done: Annotated[int, operator.add]


def step(state: Count) -> Count:
    return {"done": 1}


def graph(shape: Shape) -> Any:
    """One node, looped or sent to: a node for each step makes every checkpoint grow."""
    builder = StateGraph(Count)
    builder.add_node("step", step)
    if shape.chained:
        builder.add_edge(START, "step")
        builder.add_conditional_edges(
            "step", lambda state: "step" if state["done"] < shape.orders else END
        )
    else:
        builder.add_conditional_edges(
            START, lambda state: [Send("step", state) for _ in range(shape.orders)]
        )
    return builder


def measure(shape: Shape, directory: Path) -> float:
    """The best rate over the thread counts that it can use. Building the graph is not timed."""
    path = directory / "langgraph.sqlite"
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        app = graph(shape).compile(checkpointer=SqliteSaver(connection))

        def goal(_: int = 0) -> int:
            config = {
                "configurable": {"thread_id": str(uuid.uuid4())},
                "recursion_limit": shape.orders + 10,
            }
            return int(app.invoke({"done": 0}, config, durability="sync")["done"])

        def threaded() -> int:
            with ThreadPoolExecutor(4) as pool:
                return sum(pool.map(goal, range(shape.goals)))

        goal()
        best = rate(shape, lambda: sum(map(goal, range(shape.goals))))
        return max(best, rate(shape, threaded)) if shape.goals > 1 else best
