"""The three work graphs, as `benches/src/shape.rs` has them."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    goals: int
    orders: int
    chained: bool

    @property
    def steps(self) -> int:
        return self.goals * self.orders


SHAPES = {
    "chain": Shape(goals=1, orders=200, chained=True),
    "fanout": Shape(goals=1, orders=1000, chained=False),
    "many": Shape(goals=200, orders=5, chained=True),
}


def rate(shape: Shape, run: Callable[[], int]) -> float:
    """Steps a second of `run`, which returns how many steps it did."""
    start = time.perf_counter()
    steps = run()
    seconds = time.perf_counter() - start
    if steps != shape.steps:
        raise RuntimeError(f"{steps} steps were done, not {shape.steps}")
    return steps / seconds
