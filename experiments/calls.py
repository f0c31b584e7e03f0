"""Time any call on any family, with no peer, and print a line of CSV for each.

`python -m experiments.calls --help` lists the ways to narrow it. All of it takes hours.
"""

import argparse
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from experiments.benchmark.timing import timed
from experiments.catalogue import CALLS, DIFFERENTIABLE, TRACEABLE
from experiments.specimens import FAMILIES, observations
from jaxjcp import JCP, NumericalError

_MODES = {"eager": CALLS, "jit": TRACEABLE, "grad": DIFFERENTIABLE}


def _total(tree: Any) -> jax.Array:
    return sum(jnp.where(jnp.isfinite(leaf), leaf, 0).sum() for leaf in jax.tree.leaves(tree))


def _has_nan(tree: Any) -> bool:
    """That is how a batch or a transformation refuses, and it may be quicker than an answer."""
    return any(jnp.isnan(leaf).any() for leaf in jax.tree.leaves(tree) if eqx.is_array(leaf))


def _time(name: str, calls: list[str], size: int, n: int, mode: str) -> None:
    """A call reuses what those before it have compiled, as in a user's program."""
    family, shape = FAMILIES[name](), (size,) if size > 1 else ()
    at, x = observations(family, (n, *shape))
    posterior = JCP.jeffreys(family).update(x, axis=0)
    for call in calls:

        def run(posterior: JCP, x: Any, call: str = call) -> Any:
            return CALLS[call](posterior, x, at)

        def slope(posterior: JCP, x: Any) -> jax.Array:
            return jax.grad(lambda w: _total(run(posterior.update(x, axis=0, weights=w), x)))(0.5)

        fn = {"eager": run, "jit": jax.jit(run), "grad": jax.jit(slope)}[mode]
        try:
            result, first, warm = timed(lambda fn=fn: fn(posterior, x), repeats=1)
            figures = f"{first:.3g},{warm / size:.3g},{'NaN' * _has_nan(result)}"
        except (ValueError, TypeError, NumericalError) as error:
            figures = f",,{type(error).__name__}: {str(error)[:80].replace(',', ';')!r}"
        print(f"{name},{call},{mode},{size},{n},{figures}", flush=True)
    jax.clear_caches()


def main() -> None:
    """Times are in seconds: the first call's, and each element's share of a warm one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=list(CALLS))
    parser.add_argument("--size", type=int, default=1, help="distributions in the batch")
    parser.add_argument("--n", type=int, default=10, help="observations in each sample")
    parser.add_argument("--mode", choices=_MODES, default="eager")
    parser.add_argument("--every", type=int, default=1, help="so many families split the calls")
    options = parser.parse_args()
    calls = [call for call in options.calls if call in _MODES[options.mode]]
    print("family,call,mode,size,n,first,warm,refusal")
    for name in options.families:
        share = calls[list(FAMILIES).index(name) % options.every :: options.every]
        _time(name, share, options.size, options.n, options.mode)


if __name__ == "__main__":
    main()
