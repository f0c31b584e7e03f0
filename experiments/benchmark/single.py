"""`update` and `summary` for one posterior of each family."""

from typing import Any

import jax
import pandas as pd

from experiments.benchmark.timing import timed
from experiments.specimens import FAMILIES, observations
from jaxjcp import JCP


def _measure(name: str, compilations: list[str]) -> dict[str, Any]:
    family = FAMILIES[name]()
    x, prior = observations(family, (13,))[1], JCP.jeffreys(family)
    _, first, warm = timed(lambda: prior.update(x[:10], axis=0).summary(), repeats=5)
    longer = prior.update(x, axis=0)
    compilations.clear()
    longer.summary()
    return {"first, s": first, "warm, ms": 1e3 * warm, "compiled for a new n": len(compilations)}


def run() -> pd.DataFrame:
    """Ten observations under Jeffreys' prior. Families of one kind may share compiled code."""
    compilations: list[str] = []

    def count(event: str, *_: Any, **__: Any) -> None:
        if event.endswith("backend_compile_duration"):
            compilations.append(event)

    jax.monitoring.register_event_duration_secs_listener(count)
    return pd.DataFrame([_measure(name, compilations) for name in FAMILIES], list(FAMILIES))
