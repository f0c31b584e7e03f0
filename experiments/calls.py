"""Time any call on any family, with no peer, and print a line of CSV for each.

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


def _total(tree: Any) -> jax.Array:
    return sum(jnp.where(jnp.isfinite(leaf), leaf, 0).sum() for leaf in jax.tree.leaves(tree))


def _smooth(params: dict[str, jax.Array]) -> jax.Array:
    return jnp.arcsinh(next(iter(params.values())).ravel()[0])


def _with_limit(posterior: JCP, x: Any) -> JCP:
    return posterior.update(x[:2], axis=0, censored=[True, False])


_CALLS: dict[str, Callable[[JCP, Any, Any], Any]] = {
    "update": lambda p, x, at: p.update(x, axis=0).alpha,
    "fisher_information": lambda p, x, at: p.family.fisher_information(p.jmap()),
    "is_proper": lambda p, x, at: p.is_proper(),
    "jmap": lambda p, x, at: p.jmap(),
    "map": lambda p, x, at: p.map(),
    "log_normalizer": lambda p, x, at: p.log_normalizer(),
    "log_prob": lambda p, x, at: p.log_prob(at),
    "log_evidence": lambda p, x, at: p.log_evidence(x, axis=0),
    "mean": lambda p, x, at: p.mean(),
    "covariance": lambda p, x, at: p.covariance(),
    "cdf": lambda p, x, at: p.cdf(at),
    "interval": lambda p, x, at: p.interval(),
    "summary": lambda p, x, at: p.summary(),
    "sample": lambda p, x, at: p.sample(_KEY, 100),
    "mean-of": lambda p, x, at: p.mean(_smooth),
    "interval-of": lambda p, x, at: p.interval(of=_smooth),
    "censored-mean": lambda p, x, at: _with_limit(p, x).mean(),
    "predictive-cdf": lambda p, x, at: p.predictive().cdf(x[0]),
    "predictive-icdf": lambda p, x, at: p.predictive().icdf(0.9),
    "bayes_estimate": lambda p, x, at: p.bayes_estimate(losses.kullback_leibler),
    "jhpd": lambda p, x, at: p.jhpd().log_threshold,
    "jhpd-interval": lambda p, x, at: p.interval(kind="jhpd"),
    "hpd": lambda p, x, at: p.hpd().log_threshold,
    "hpd-interval": lambda p, x, at: p.interval(kind="hpd"),
}


def _time(name: str, calls: list[str], size: int, n: int, mode: str) -> None:
    """A call reuses what those before it have compiled, as in a user's program."""
    family, shape = FAMILIES[name](), (size,) if size > 1 else ()
    at, x = observations(family, (n, *shape))
    posterior = JCP.jeffreys(family).update(x, axis=0)
    for call in calls:

        def run(posterior: JCP, x: Any, call: str = call) -> Any:
            return _CALLS[call](posterior, x, at)

        def slope(posterior: JCP, x: Any) -> jax.Array:
            return jax.grad(lambda w: _total(run(posterior.update(x, axis=0, weights=w), x)))(0.5)

        fn = {"eager": run, "jit": jax.jit(run), "grad": jax.jit(slope)}[mode]
        try:
            _, first, warm = timed(lambda fn=fn: fn(posterior, x), repeats=1)
            figures = f"{first:.3g},{warm / size:.3g},"
        except (ValueError, TypeError, NumericalError) as error:
            figures = f",,{type(error).__name__}"
        print(f"{name},{call},{mode},{size},{n},{figures}", flush=True)
    jax.clear_caches()


def main() -> None:
    """Times are in seconds: the first call's, and each element's share of a warm one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--calls", nargs="+", choices=_CALLS, default=list(_CALLS))
    parser.add_argument("--size", type=int, default=1, help="distributions in the batch")
    parser.add_argument("--n", type=int, default=10, help="observations in each sample")
    parser.add_argument("--mode", choices=["eager", "jit", "grad"], default="eager")
    options = parser.parse_args()
    print("family,call,mode,size,n,first,warm,refusal")
    for name in options.families:
        _time(name, options.calls, options.size, options.n, options.mode)


if __name__ == "__main__":
    main()
