"""Both means of 10,000 beta posteriors (n = 10), given only the log-partition function."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from numpyro.distributions import constraints
from scipy import special
from scipy.integrate import cubature

from experiments.benchmark.timing import Row, timed
from jaxjcp import JCP, ExponentialFamily

_SIZE = 10_000
_PEER_SIZE = 40
_N = 10


def declared_beta() -> ExponentialFamily:
    """The beta family as a user would write it."""
    return ExponentialFamily(
        log_partition=lambda t: gammaln(t[0]) + gammaln(t[1]) - gammaln(t[0] + t[1]),
        statistic=lambda x: jnp.array([jnp.log(x), jnp.log1p(-x)]),
        domain=[constraints.positive, constraints.positive],
    )


def _ours(x: np.ndarray) -> np.ndarray:
    return JCP.jeffreys(declared_beta()).update(x).mean()["theta"]


def _scipy_one(x: np.ndarray, rtol: float) -> np.ndarray:
    """In log coordinates, whitened at the moment estimate and stretched by sinh."""
    alpha = np.array([np.log(x).sum(), np.log1p(-x).sum()])
    peak = np.array([x.mean(), 1 - x.mean()]) * (x.mean() * (1 - x.mean()) / x.var() - 1)
    variance = np.diag(special.zeta(2, peak)) - special.zeta(2, peak.sum())
    root = np.linalg.cholesky(np.linalg.inv(_N * variance * np.outer(peak, peak)))
    top = peak @ alpha - _N * special.betaln(*peak)

    def integrand(t: np.ndarray) -> np.ndarray:
        theta = peak * np.exp(np.minimum(2 * np.sinh(t) @ root.T, 20))
        a, b = theta.T
        first, second, joint = special.zeta(2, [a, b, a + b])
        jeffreys = np.sqrt(np.maximum(first * second - joint * (first + second), 0))
        density = np.exp(theta @ alpha - _N * special.betaln(a, b) - top) * jeffreys * a * b
        return (density * np.cosh(t).prod(axis=1))[:, None] * np.c_[np.ones(len(t)), theta]

    integrals = cubature(integrand, [-2.8, -2.8], [2.2, 2.8], rtol=rtol).estimate
    return integrals[1:] / integrals[0]


def _scipy(x: np.ndarray, rtol: float) -> np.ndarray:
    return np.array([_scipy_one(column, rtol) for column in x.T])


def _data(size: int) -> np.ndarray:
    return np.random.default_rng(0).beta(2.0, 3.0, (_N, size))


def workload(scale: int) -> partial[Any]:
    """jaxjcp's call, on so many times the usual inputs."""
    return partial(_ours, _data(scale * _SIZE))


def run() -> Row:
    """The peer, and the reference (the peer at rtol=1e-11), run on the first 40."""
    x = _data(_SIZE)
    exact = _scipy(x[:, :_PEER_SIZE], 1e-11)
    peer, _, peer_seconds = timed(lambda: _scipy(x[:, :_PEER_SIZE], 1e-8))
    ours, first_call, seconds = timed(lambda: _ours(x))
    error = np.max(np.abs(ours[:_PEER_SIZE] / exact - 1)) if np.isfinite(ours).all() else np.nan
    return Row(
        "Custom family",
        "SciPy cubature",
        seconds / _SIZE,
        peer_seconds / _PEER_SIZE,
        float(error),
        float(np.max(np.abs(peer / exact - 1))),
        first_call,
    )
