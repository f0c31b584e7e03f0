"""Time the common calls, with no peer: the first call, and each element of a warm one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from experiments.benchmark.timing import timed
from jaxjcp import JCP, families

Call = tuple[str, int, Callable[[], Any]]


def _calls() -> Iterator[Call]:
    random = np.random.default_rng(0)
    for family, draw, size in (
        (families.Bernoulli(), lambda shape: random.integers(0, 2, shape), 100_000),
        (families.Normal(), lambda shape: random.normal(size=shape), 100_000),
        (families.Gamma(), lambda shape: random.gamma(2.0, size=shape), 10_000),
        (families.Beta(), lambda shape: random.beta(2.0, 3.0, shape), 256),
    ):
        name, prior = type(family).__name__, JCP.jeffreys(family)
        one, batch = draw(10), prior.update(draw((10, size)))
        yield f"{name} update, summary", 1, lambda p=prior, x=one: p.update(x).summary()
        yield f"{name} mean", size, batch.mean
        yield f"{name} interval", size, batch.interval

    repairs = JCP.jeffreys(families.InverseGaussian()).update(random.wald(1, 2, (20, 32)))
    yield "InverseGaussian jhpd", 32, lambda: repairs.jhpd().log_threshold
    yield "InverseGaussian JHPD interval", 32, lambda: repairs.interval(kind="jhpd")

    design = np.column_stack([np.ones(100), random.normal(size=(100, 5))])
    responses = design[:, 1] > random.logistic(size=(1000, 100))
    logistic = JCP.jeffreys(families.LogisticRegression(design)).update(responses)
    yield "Logistic (100 × 6) map", 1000, logistic.map
    yield "Logistic (100 × 6) summary", 1, logistic[0].summary


def main() -> None:
    """Print a row for each call."""
    for name, size, call in _calls():
        _, first, warm = timed(call, repeats=2)
        print(f"{name:32}{size:8} elements, first {first:5.1f} s, warm {warm / size * 1e6:9.2f} µs")


if __name__ == "__main__":
    main()
