"""Integrals and sums over a family's observations."""

import math
from collections.abc import Callable
from itertools import pairwise, product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, biject_to, constraints
from scipy import integrate, optimize

from jaxjcp.numerics.importance import MOST_SAMPLED_DIMENSIONS, Sample, Tally, adapt, sample
from jaxjcp.numerics.rule import Frame

Terms = Callable[[Array], tuple[Array, Array]]
"""Maps one observation to its log density, and a vector of factors whose first is one."""
Estimates = tuple[np.ndarray, np.ndarray]
"""Each factor's integral against the density, and its error."""

DRAWS = 20_000


def expectations(law: Distribution, terms: Terms) -> Estimates:
    """Integrate over the law's support, by whichever method reaches its size."""
    if not law.support.is_discrete:
        return _integrated(law, terms)
    evaluate = jax.jit(jax.vmap(terms))
    found = _enumerated(law, evaluate, 2**14) or _enumerated(law, evaluate, 2**21)
    try:
        return found or _drawn(law, evaluate)
    except ValueError as error:
        raise ValueError(
            f"The counts spread too widely to sum. Check at other `params`, or draw. {error}"
        ) from error


def average(values: np.ndarray) -> Estimates:
    """The mean of independent draws, and five standard errors."""
    return values.mean(axis=0), 5 * values.std(axis=0) / math.sqrt(len(values))


def _integrated(law: Distribution, terms: Terms) -> Estimates:
    support = law.support
    if support == constraints.circular:
        support = constraints.interval(-math.pi, math.pi)
    transform = biject_to(support)
    shape = transform.inverse_shape(law.event_shape)
    size = math.prod(shape)

    def at(u: Array) -> tuple[Array, Array]:
        x = transform(u.reshape(shape))
        log, factors = terms(x)
        log += transform.log_abs_det_jacobian(u.reshape(shape), x).sum()
        counts = (log > -700) & (log < jnp.inf) & jnp.isfinite(factors).all()
        return jnp.where(counts, log, -jnp.inf), jnp.where(counts, factors, 0.0)

    if size > 2:
        return _sampled(at, size)
    evaluate = jax.jit(jax.vmap(at))

    def padded(u: np.ndarray) -> list[np.ndarray]:
        rows = np.resize(u, (-(-len(u) // 512) * 512, size))
        return [np.asarray(x)[: len(u)] for x in evaluate(rows)]

    # The rule is centred on the peak, and stretched from its width.
    starts = np.sinh(np.linspace(-25, 25, 501))[:, None] * np.ones(size)
    start = starts[np.argmax(padded(starts)[0])]
    peak = optimize.fmin(lambda u: -max(padded(u[None])[0][0], -1e300), start, disp=False)
    height = padded(peak[None])[0][0]
    if not -600 < height < 100:
        return np.full(1, math.inf if height > 0 else 0.0), np.zeros(1)
    width = math.exp(-np.clip(height, -20, 20) / size)

    def integrand(t: np.ndarray) -> np.ndarray:
        log, factors = padded(peak + width * np.sinh(t))
        return (np.exp(np.minimum(log, 100)) * np.prod(width * np.cosh(t), axis=1))[
            :, None
        ] * factors

    # Given these cuts as `points`, SciPy may never refine the box with the largest error.
    boxes = product(pairwise((-30.0, -4.0, 0.0, 4.0, 30.0)), repeat=size)
    parts = [
        integrate.cubature(integrand, *np.transpose(box), atol=1e-8, max_subdivisions=200)
        for box in boxes
    ]
    return np.sum([p.estimate for p in parts], axis=0), np.sum([p.error for p in parts], axis=0)


def _sampled(at: Terms, size: int) -> Estimates:
    if size > MOST_SAMPLED_DIMENSIONS:
        raise ValueError(
            f"check_family integrates observations of up to {MOST_SAMPLED_DIMENSIONS} free "
            f"entries, and these have {size}. Check a smaller family of the same kind."
        )

    def log_density(u: Array) -> tuple[Array, Array]:
        return at(u)[0], jnp.zeros(())

    def count(u: Array, weights: Array, rounding: Array) -> Tally:
        values = jax.vmap(at)(u)[1] * weights[:, None]
        return Tally(values.sum(axis=0), rounding.sum(), rounding.sum(), abs(values).max(axis=0))

    def estimates(points: Sample) -> tuple[Array, Array]:
        error = points.error(points.tally.signed, points.tally.largest.max(axis=0))
        return points.tally.signed.sum(axis=0) / jnp.exp(points.log_size), error / jnp.exp(
            points.log_size
        )

    proposal, _ = adapt(log_density, Frame(jnp.zeros(size), jnp.eye(size)))
    points = sample(
        log_density, proposal, jnp.zeros(()), count, lambda p: estimates(p)[1][0] / 1e-3
    )
    value, error = estimates(points)
    return np.asarray(value), np.asarray(error)


def _enumerated(law: Distribution, evaluate: Terms, most: int) -> Estimates | None:
    """A sum over a box of whole numbers, if one of bounded size holds all the mass."""
    size = math.prod(law.event_shape)
    side = int(most ** (1 / size) + 1e-9)
    if side < 3 or (most > 2**14 and size > 3):
        return None
    for least in (0, -side // 2):
        cells = np.indices((side,) * size).reshape(size, -1).T
        x = (cells + least).astype(float).reshape(-1, *law.event_shape)
        log, factors = map(np.asarray, evaluate(jnp.asarray(x)))
        masses = np.exp(np.where(log < 700, log, -np.inf))
        below = np.asarray(evaluate(jnp.asarray(x - 1))[0]).reshape(len(x))[
            (cells == 0).any(axis=1)
        ]
        edge = masses[(cells == side - 1).any(axis=1)].sum() + np.exp(below[below < 700]).sum()
        if edge < 1e-14 * masses.sum():
            total = masses @ np.where(masses[:, None] > 0, factors, 0.0)
            return total, np.zeros_like(total)
    return None


def _drawn(law: Distribution, evaluate: Terms) -> Estimates:
    """Averages over the law's own draws. The total mass Z comes from E[q/f] = 1/Z.

    q is any mass function inside the support: the frequencies of other draws, taken whole if they
    recur, and otherwise entry by entry.
    """
    draws = np.asarray(law.sample(jax.random.key(0), (2, DRAWS)), float)
    log, factors = map(np.asarray, evaluate(jnp.asarray(draws[0])))
    rows = draws.reshape(2 * DRAWS, -1)

    def log_frequency(rows: np.ndarray) -> np.ndarray:
        codes = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        counts = np.bincount(codes[DRAWS:], minlength=codes.max() + 1)[codes[:DRAWS]]
        return np.where(counts > 0, np.log(np.maximum(counts, 1) / DRAWS), -np.inf)

    log_q = log_frequency(rows)
    if np.isfinite(log_q).mean() < 0.1:
        log_q = sum((log_frequency(column) for column in rows.T), np.zeros(DRAWS))
    inverse, doubt = average(np.exp(log_q - log))
    means, errors = average(factors)
    errors[0] = doubt / inverse
    return means / inverse, errors / inverse
