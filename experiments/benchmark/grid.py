"""The log normalizer, E[ψ] and E[λ] of a million inverse Gaussian JCPs."""

from functools import partial
from typing import Any

import numpy as np
from scipy.integrate import tanhsinh
from scipy.special import gammaln

from experiments.benchmark.timing import Row, timed
from jaxjcp import JCP, families

_SIDE = 1000
_PEER_SIZE = 10_000


def _ours(alpha: np.ndarray, beta: np.ndarray) -> list[np.ndarray]:
    prior = JCP(families.InverseGaussian().reparameterize("drift"), alpha, beta)
    means = prior.mean()
    return [prior.log_normalizer(), means["psi"], means["lam"]]


def _scipy(alpha: np.ndarray, beta: np.ndarray, level: int) -> list[np.ndarray]:
    """With λ integrated out by hand, in u = log(ψ/mode) scaled by the peak's width, split at 0."""
    (a1, a2), s = alpha.T, (beta + 1) / 2
    mode = (beta**2 + np.sqrt(beta**4 + (2 * beta + 1) * a1 * a2)) / ((2 * beta + 1) * a1)
    q = (a1 * mode - beta) ** 2 / a1 + (a1 * a2 - beta**2) / a1
    square = a1 * mode**2 / q
    width = 1 / np.sqrt(2 * s * square + 0.5)

    def integrand(z: np.ndarray, *args: np.ndarray) -> np.ndarray:
        step, s, square, psi_power, q_power = args
        u = np.minimum(step * z, 300)
        y = np.expm1(u)
        return np.exp(psi_power * u - q_power * np.log1p(y * (0.5 / s + square * y)))

    steps = np.array([-1, 1])[:, None, None] * width
    powers = np.array([[0.5], [1.5], [0.5]]), s + np.array([[0], [0], [1]])
    args = (steps, s, square, *powers)
    halves = tanhsinh(integrand, 0, np.inf, args=args, rtol=1e-8, minlevel=level).integral
    mass, psi, rate = halves.sum(axis=0) * width
    log_normalizer = gammaln(s) - s * np.log(q / 2) + 0.5 * np.log(mode / 2) + np.log(mass)
    return [log_normalizer, mode * psi / mass, 2 * s / q * rate / mass]


def _error(found: list[np.ndarray], exact: list[np.ndarray]) -> float:
    errors = [found[0] - exact[0], found[1] / exact[1] - 1, found[2] / exact[2] - 1]
    return float(np.max(np.abs(errors)))


def _grid(rows: int) -> tuple[np.ndarray, np.ndarray]:
    beta, excess = np.meshgrid(np.geomspace(2, 2000, _SIDE), np.geomspace(1e-3, 10, rows))
    return np.stack([(beta * (1 + excess)).ravel()] * 2, axis=-1), beta.ravel()


def workload(scale: int) -> partial[Any]:
    """jaxjcp's call, on so many times the usual inputs."""
    return partial(_ours, *_grid(scale * _SIDE))


def run() -> Row:
    """The peer, and the reference (the peer at minlevel=7), run on a random hundredth."""
    alpha, beta = _grid(_SIDE)
    some = np.random.default_rng(0).choice(beta.size, _PEER_SIZE, replace=False)
    exact = _scipy(alpha[some], beta[some], 7)

    # SciPy's error estimate is optimistic here, so it starts at the lowest level that is accurate.
    level = next(k for k in range(2, 7) if _error(_scipy(alpha[some], beta[some], k), exact) < 1e-8)
    peer, _, peer_seconds = timed(lambda: _scipy(alpha[some], beta[some], level))
    ours, first_call, seconds = timed(lambda: _ours(alpha, beta))
    return Row(
        "Grid",
        f"SciPy tanhsinh (minlevel={level})",
        seconds / beta.size,
        peer_seconds / _PEER_SIZE,
        _error([np.asarray(x)[some] for x in ours], exact) if np.isfinite(ours).all() else np.nan,
        _error(peer, exact),
        first_call,
    )
