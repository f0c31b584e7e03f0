"""Timing, and the result of one row."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax


class Row(NamedTuple):
    """Seconds per item and the worst error, for jaxjcp and for the peer."""

    workload: str
    peer: str
    seconds: float
    peer_seconds: float
    error: float | None
    """None for a row that makes a check of its own."""
    peer_error: float | None
    first_call: float


def timed(fn: Callable[[], Any], repeats: int = 3) -> tuple[Any, float, float]:
    """A call's result, its first duration, and the shortest of its warm ones."""
    durations = []
    for _ in range(1 + repeats):
        result = None  # or two would be held at once
        start = time.perf_counter()
        result = jax.block_until_ready(fn())
        durations.append(time.perf_counter() - start)
    return result, durations[0], min(durations[1:])
