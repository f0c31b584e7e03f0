"""Time every call on every family, with no peer: the first call, and each element of a warm one.

`python -m experiments.calls --help` lists the ways to narrow it. All of it takes hours.
"""

import argparse
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from experiments.benchmark.timing import timed
from experiments.specimens import FAMILIES, observations
from jaxjcp import JCP, NumericalError, losses

_KEY = jax.random.key(0)
_CALLS: dict[str, Callable[[JCP, Any, Any], Any]] = {
    "update": lambda p, x, at: p.update(x, axis=0).alpha,
    "summary": lambda p, x, at: p.summary(),
    "jmap": lambda p, x, at: p.jmap(),
    "map": lambda p, x, at: p.map(),
    "mean": lambda p, x, at: p.mean(),
    "covariance": lambda p, x, at: p.covariance(),
    "interval": lambda p, x, at: p.interval(),
    "cdf": lambda p, x, at: p.cdf(at),
    "log_prob": lambda p, x, at: p.log_prob(at),
    "log_evidence": lambda p, x, at: p.log_evidence(x, axis=0),
    "sample": lambda p, x, at: p.sample(_KEY, 100),
    "predictive": lambda p, x, at: p.predictive().cdf(x[0]),
    "bayes_estimate": lambda p, x, at: p.bayes_estimate(losses.kullback_leibler),
    "jhpd": lambda p, x, at: p.jhpd().log_threshold,
    "jhpd-interval": lambda p, x, at: p.interval(kind="jhpd"),
}


def _total(tree: Any) -> jax.Array:
    return sum(jnp.where(jnp.isfinite(leaf), leaf, 0).sum() for leaf in jax.tree.leaves(tree))


def _time(name: str, calls: list[str], size: int, n: int, mode: str) -> None:
    family, shape = FAMILIES[name](), (size,) if size > 1 else ()
    at, x = observations(family, (n, *shape))
    posterior, cells = JCP.jeffreys(family).update(x, axis=0), []
    for call in calls:

        def run(posterior: JCP, x: Any, call: str = call) -> Any:
            return _CALLS[call](posterior, x, at)

        def slope(posterior: JCP, x: Any) -> jax.Array:
            return jax.grad(lambda w: _total(run(posterior.update(x, axis=0, weights=w), x)))(0.5)

        fn = {"eager": run, "jit": jax.jit(run), "grad": jax.jit(slope)}[mode]
        try:
            _, first, warm = timed(lambda fn=fn: fn(posterior, x), repeats=2)
            cells.append(f"{call} {warm / size * 1e6:.3g} ({first:.1f})")
        except (ValueError, TypeError, NumericalError) as error:
            cells.append(f"{call} {type(error).__name__}")
    print(f"{name:19}", " | ".join(cells), flush=True)
    jax.clear_caches()


def main() -> None:
    """Print a row for each family."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--calls", nargs="+", choices=_CALLS, default=list(_CALLS))
    parser.add_argument("--size", type=int, default=1, help="distributions in the batch")
    parser.add_argument("--n", type=int, default=10, help="observations in each sample")
    parser.add_argument("--mode", choices=["eager", "jit", "grad"], default="eager")
    options = parser.parse_args()
    print("µs for each element of a warm call, and in brackets seconds for the first call")
    for name in options.families:
        _time(name, options.calls, options.size, options.n, options.mode)


if __name__ == "__main__":
    main()
