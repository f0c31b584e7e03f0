"""How time and memory grow at ten times each workload."""

import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import jax
import pandas as pd

from experiments.benchmark import custom_family, draws, grid, jmap, study
from experiments.benchmark.timing import timed

_WORKLOADS = {"Grid": grid, "Custom": custom_family, "JMAP": jmap, "Draws": draws, "Study": study}


def _measure(workload: Callable[[int], partial[Any]]) -> dict[str, float]:
    usual = timed(workload(1), repeats=2)[2]
    large = workload(10)
    result, _, seconds = timed(large, repeats=1)
    held = sum(getattr(x, "nbytes", 0) for x in jax.tree.leaves((large.args, result)))
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "times as long": seconds / usual,
        "GiB beyond inputs and results": (peak - held) / 2**30,
    }


def run() -> pd.DataFrame:
    """Each in a process of its own. Its peak memory includes Python's and the compiler's."""
    # A spawned process would inherit this one's peak.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        rows = pool.map(_measure, [module.workload for module in _WORKLOADS.values()])
        return pd.DataFrame(list(rows), list(_WORKLOADS))
