"""The shapes on DBOS: a goal is a workflow, and an order is a step."""

import asyncio
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from dbos import DBOS
from shapes import Shape, rate


@DBOS.step()
def step() -> int:
    return 1


@DBOS.step()
async def async_step() -> int:
    return 1


@DBOS.workflow()
def in_a_row(orders: int) -> int:
    return sum(step() for _ in range(orders))


@DBOS.workflow()
async def at_once(orders: int) -> int:
    return sum(await asyncio.gather(*(async_step() for _ in range(orders))))


def sqlite_url(directory: Path) -> str:
    """A database in WAL mode, which is quicker than the default and as durable."""
    path = directory / "dbos.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
    return f"sqlite:///{path}"


@contextmanager
def launched(url: str) -> Iterator[None]:
    DBOS(config={"name": "peer", "system_database_url": url, "log_level": "ERROR"})
    DBOS.launch()
    try:
        in_a_row(20)
        yield
    finally:
        DBOS.destroy()


def measure(shape: Shape, url: str) -> float:
    """The best rate over its routes. Independent steps may also simply run in a row."""

    def threaded() -> int:
        with ThreadPoolExecutor(4) as pool:
            return sum(pool.map(in_a_row, [shape.orders] * shape.goals))

    with launched(url):
        rates = [rate(shape, lambda: sum(map(in_a_row, [shape.orders] * shape.goals)))]
        if shape.goals > 1:
            rates.append(rate(shape, threaded))
        if not shape.chained:
            rates.append(rate(shape, lambda: asyncio.run(at_once(shape.orders))))
        return max(rates)
