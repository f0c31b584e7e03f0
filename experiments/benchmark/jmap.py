"""The JMAPs of a million beta posteriors, built in and from the log-partition function alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optimistix
from jax.scipy.special import digamma
from scipy import special

from experiments.benchmark.custom_family import declared_beta
from experiments.benchmark.timing import Row, timed
from jaxjcp import JCP, ExponentialFamily, families

_SIZE = 1_000_000
_N = 10


def _gap(logs: jax.Array, means: jax.Array) -> jax.Array:
    theta = jnp.exp(logs)
    return digamma(theta) - digamma(theta.sum()) - means


@jax.jit
@jax.vmap
def _optimistix(means: jax.Array) -> jax.Array:
    """Newton in log coordinates, from the start that ψ(a) ≈ log(a - 1/2) gives."""
    shares = jnp.exp(means)
    start = jnp.log(0.5 + shares / (2 * (1 - shares.sum())))
    solver = optimistix.Newton(rtol=1e-8, atol=1e-8)
    return jnp.exp(optimistix.root_find(_gap, solver, start, means, throw=False).value)


def _error(theta: np.ndarray, means: np.ndarray) -> float:
    """The relative size of one more Newton step, with SciPy's special functions."""
    total = theta.sum(axis=1, keepdims=True)
    gap = special.digamma(theta) - special.digamma(total) - means
    hessian = special.zeta(2, theta)[..., None] * np.eye(2) - special.zeta(2, total)[..., None]
    return float(np.max(np.abs(np.linalg.solve(hessian, gap[..., None])[..., 0] / theta)))


def _means() -> np.ndarray:
    x = np.random.default_rng(0).beta(2.0, 3.0, (_N, _SIZE))
    return np.stack([np.log(x).mean(axis=0), np.log1p(-x).mean(axis=0)], axis=-1)


def _ours(family: Callable[[], ExponentialFamily], totals: np.ndarray) -> dict[str, jax.Array]:
    return JCP(family(), totals, _N).jmap()


def workload(scale: int) -> partial[Any]:
    """jaxjcp's call, on so many times the usual inputs."""
    return partial(_ours, families.Beta, _N * np.tile(_means(), (scale, 1)))


def run() -> list[Row]:
    """Everyone starts from the sums of the statistics."""
    means = _means()
    peer, _, peer_seconds = timed(lambda: _optimistix(means))
    peer_error, rows, totals = _error(np.asarray(peer), means), [], _N * means
    for name, family in (("built in", families.Beta), ("custom", declared_beta)):
        modes, first_call, seconds = timed(partial(_ours, family, totals))
        error = _error(np.column_stack(list(modes.values())), means)
        times = seconds / _SIZE, peer_seconds / _SIZE
        rows.append(Row(f"JMAP, {name}", "optimistix", *times, error, peer_error, first_call))
    return rows
