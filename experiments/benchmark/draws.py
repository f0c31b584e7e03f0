"""1,000 draws from each of 1,000 inverse Gaussian posteriors."""

import math
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import stats
from scipy.stats.sampling import NumericalInversePolynomial

from experiments.benchmark.timing import Row, timed
from jaxjcp import JCP, families

_SIZE = _DRAWS = 1000
_PEER_SIZE = 100
_N = 10


def _ours(x: np.ndarray) -> dict[str, jax.Array]:
    posterior = JCP.jeffreys(families.InverseGaussian()).update(x)
    return posterior.sample(jax.random.key(0), _DRAWS)


class _RootOfDrift:
    """The density of √ψ, which has no pole, with λ integrated out by hand."""

    def __init__(self, total: float, centre: float, least: float) -> None:
        self.steepness, self.centre = total / least, centre

    def pdf(self, r: float) -> float:
        return (1 + self.steepness * (r * r - self.centre) ** 2) ** (-(_N + 1) / 2)


def _scipy(x: np.ndarray) -> dict[str, np.ndarray]:
    rng, draws = np.random.default_rng(0), []
    for total, inverses in zip(x.sum(axis=0).tolist(), (1 / x).sum(axis=0).tolist(), strict=True):
        centre, least = _N / total, inverses - _N**2 / total
        psi = (
            NumericalInversePolynomial(
                _RootOfDrift(total, centre, least),
                center=math.sqrt(centre),
                domain=(0, np.inf),
                u_resolution=1e-8,
                random_state=rng,
            ).rvs(_DRAWS)
            ** 2
        )
        rate = (least + total * (psi - centre) ** 2) / 2
        draws.append([1 / psi, rng.standard_gamma((_N + 1) / 2, _DRAWS) / rate])
    return dict(zip(("mu", "lam"), np.transpose(draws, (1, 2, 0)), strict=True))


def _check(draws: dict[str, np.ndarray], x: np.ndarray) -> None:
    """Draws have no error to measure, so they face Kolmogorov and Smirnov's test."""
    posterior = JCP.jeffreys(families.InverseGaussian()).update(x[:, :_PEER_SIZE])
    for name, levels in posterior.cdf({k: v[:, :_PEER_SIZE] for k, v in draws.items()}).items():
        if not stats.kstest(np.ravel(levels), "uniform").pvalue > 1e-3:
            raise SystemExit(f"The draws of {name} do not follow the posterior.")


def _data(size: int) -> np.ndarray:
    return np.random.default_rng(0).wald(1.0, 2.0, (_N, size))


def workload(scale: int) -> partial[Any]:
    """jaxjcp's call, on so many times the usual inputs."""
    return partial(_ours, _data(scale * _SIZE))


def run() -> Row:
    """The peer, and the check of both, run on the first 100 posteriors."""
    x = _data(_SIZE)
    peer, _, peer_seconds = timed(lambda: _scipy(x[:, :_PEER_SIZE]))
    ours, first_call, seconds = timed(lambda: _ours(x))
    for draws in (peer, ours):
        _check(draws, x)
    times = seconds / (_SIZE * _DRAWS), peer_seconds / (_PEER_SIZE * _DRAWS)
    return Row("Draws", "SciPy polynomial inversion", *times, None, None, first_call)
