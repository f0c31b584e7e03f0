"""The coverage of 95% intervals for μ and λ, in a million inverse Gaussian samples of ten."""

from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.integrate import tanhsinh
from scipy.special import gammainc

from experiments.benchmark.timing import Row, timed
from jaxjcp import JCP, families, studies

_REPLICATES = 1_000_000
_PEER_SIZE = 10_000
_N, _MU, _LAM = 10, 1.0, 1.0


def _draw(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Sample means, and Σ(1/x - 1/mean)."""
    rng = np.random.default_rng(0)
    return rng.wald(_MU, _N * _LAM, size), rng.chisquare(_N - 1, size) / _LAM


def _scipy_cdfs(mean: np.ndarray, spread: np.ndarray, level: int) -> np.ndarray:
    """With λ integrated out by hand, in v = √(ψ × mean), where the density has no pole.

    It is (1 + k(v² - 1)²)^(-s). Lines end at the peak, v = 1, and at the truth.
    """
    s, k, truth = (_N + 1) / 2, _N / (mean * spread), np.sqrt(mean / _MU)

    def density(v: np.ndarray, k: np.ndarray) -> np.ndarray:
        return (1 + k * (np.minimum(v, 1e30) ** 2 - 1) ** 2) ** -s

    def lam_below(v: np.ndarray, k: np.ndarray, spread: np.ndarray) -> np.ndarray:
        rate = 1 + k * (np.minimum(v, 1e30) ** 2 - 1) ** 2
        return rate**-s * gammainc(s, _LAM * spread / 2 * rate)

    halves = np.array([[0.0], [1.0]]), np.array([[1.0], [np.inf]])
    options = {"rtol": 1e-8, "minlevel": level}
    left, right = tanhsinh(density, *halves, args=(k,), **options).integral
    between = tanhsinh(density, 1.0, truth, args=(k,), **options).integral
    lam = tanhsinh(lam_below, *halves, args=(k, spread), **options).integral.sum(axis=0)
    return np.array([right - between, lam]) / (left + right)


def _coverage(cdfs: np.ndarray) -> np.ndarray:
    return np.mean(np.abs(cdfs - 0.5) <= 0.475, axis=1)


def workload(scale: int) -> partial[Any]:
    """jaxjcp's call, on so many times the usual inputs."""
    prior, truth = JCP.jeffreys(families.InverseGaussian()), {"mu": _MU, "lam": _LAM}
    arguments = jax.random.key(0), prior, truth, _N, scale * _REPLICATES
    return partial(studies.simulate, *arguments, metrics="coverage", progress=False)


def run() -> Row:
    """The peer runs a hundredth of the replicates, and errors are those of their CDFs."""
    mean, spread = _draw(_PEER_SIZE)
    exact = _scipy_cdfs(mean, spread, 7)

    def error(cdfs: np.ndarray) -> float:
        return float(np.abs(cdfs - exact).max())

    # SciPy's error estimate can be optimistic, so it starts at the lowest level that is accurate.
    level = next(k for k in range(2, 7) if error(_scipy_cdfs(mean, spread, k)) < 1e-8)
    peer, _, peer_seconds = timed(lambda: _scipy_cdfs(*_draw(_PEER_SIZE), level))

    prior, truth = JCP.jeffreys(families.InverseGaussian()), {"mu": _MU, "lam": _LAM}
    study, first_call, seconds = timed(workload(1))
    totals = np.stack([_N * mean, _N / mean + spread], axis=-1)
    ours = np.array(list(prior.update_statistics(totals, _N).cdf(truth).values()))

    # The two draw different samples, so their coverages can agree only to the peer's noise.
    noise = study.coverage_mcse.values * np.sqrt(_REPLICATES / _PEER_SIZE)
    agrees = np.all(np.abs(study.coverage.values - _coverage(peer)) < 4 * noise)
    return Row(
        "Study",
        f"NumPy and SciPy tanhsinh (minlevel={level})",
        seconds / _REPLICATES,
        peer_seconds / _PEER_SIZE,
        error(ours) if agrees and not study.failed else np.nan,
        error(peer),
        first_call,
    )
