"""Moments from the integrals of products of deviations."""

from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, code, judged
from jaxjcp.numerics.terms import EPS, Tail, Terms, has

Order = Literal["normalizer", "mean", "std", "covariance"]

SHARE_OF_TOLERANCE = 0.4
"""A ratio of integrals adds their errors, so each gets this share."""


class Moments(NamedTuple):
    """The log normalizer less the exponent's offset, means, and spreads or covariances."""

    log_normalizer: Answer
    mean: Answer
    second: Answer


class Products(NamedTuple):
    """The terms to integrate for `size` quantities: one, each deviation, then pairs of them."""

    size: int
    order: Order

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs whose covariance is wanted."""
        if self.order == "covariance":
            return [(i, j) for i in range(self.size) for j in range(i + 1)]
        return [(i, i) for i in range(self.size)] if self.order == "std" else []

    @property
    def places(self) -> np.ndarray:
        """Where each entry of the covariance matrix stands among the pairs."""
        places = np.zeros((self.size, self.size), int)
        for place, (i, j) in enumerate(self.pairs):
            places[i, j] = places[j, i] = place
        return places

    @property
    def entries(self) -> list[tuple[int, ...]]:
        """For each term, the quantities whose deviations multiply the density."""
        return [(), *((i,) for i in range(self.size)), *self.pairs]

    def of(self, deviations: list[Array]) -> list[Array]:
        """The terms' factors."""
        return [jnp.ones(()), *deviations, *(deviations[i] * deviations[j] for i, j in self.pairs)]

    def moments(
        self,
        integrals: Terms,
        status: Array,
        centre: Array,
        units: Array,
        rtol: Array,
        against_spread: bool = False,
    ) -> Moments:
        """The moments of units × (centre + deviation), for a distribution with this status."""
        log, factor, envelope, error, _, tail = integrals
        log_normalizer = log[0] + jnp.log(factor[0])
        density_error = error[0] / factor[0]
        # Rounding in a huge log normalizer is the inputs' own conditioning.
        allowed = rtol + 16 * EPS * jnp.abs(log_normalizer)
        normalizer = judged(log_normalizer, density_error, allowed, status)
        improper = status == Status.IMPROPER.value
        normalizer = normalizer._replace(value=jnp.where(improper, jnp.inf, normalizer.value))

        weight = jnp.exp(log - log[0]) / factor[0]
        value, magnitude = factor * weight, envelope * weight
        error = error * weight + jnp.abs(value) * density_error
        diverges = has(tail, Tail.DIVERGES)
        outcome = jnp.where(diverges, Status.DIVERGENT.value, code(tail != 0, Status.UNDECIDED))
        outcome = jnp.where(status == 0, outcome, status).astype(jnp.int8)
        positive, negative = has(tail, Tail.POSITIVE), has(tail, Tail.NEGATIVE)
        infinity = jnp.where(positive == negative, jnp.nan, jnp.where(positive, jnp.inf, -jnp.inf))

        singles = slice(1, 1 + self.size)
        shift, shift_error, lost = value[singles], error[singles], diverges[singles]
        mean = jnp.where(lost, infinity[singles], centre + shift)
        # E|deviation| - |E deviation| is a lower bound on the spread.
        scale = jnp.maximum(magnitude[singles] - jnp.abs(shift), 0 if against_spread else abs(mean))
        means = judged(mean * units, _relative(shift_error, scale), rtol, outcome[singles])

        i, j = np.array(self.pairs, int).reshape(-1, 2).T
        doubles = slice(1 + self.size, None)
        covariance = value[doubles] - shift[i] * shift[j]
        doubt = error[doubles] + jnp.abs(shift[i]) * shift_error[j]
        doubt += jnp.abs(shift[j]) * shift_error[i]
        variances = jnp.where(diverges[doubles], 0.0, covariance)[np.flatnonzero(i == j)]
        scale = jnp.fmax(jnp.abs(covariance), jnp.sqrt(variances[i] * variances[j]))
        unbounded = diverges[doubles] | lost[i] | lost[j]
        limit = jnp.where(i == j, jnp.inf, jnp.where(lost[i] | lost[j], jnp.nan, infinity[doubles]))
        outcomes = jnp.maximum(outcome[doubles], jnp.maximum(outcome[1 + i], outcome[1 + j]))
        outcomes = jnp.where(unbounded & (status == 0), jnp.int8(Status.DIVERGENT.value), outcomes)
        if self.order == "std":
            second = jnp.where(unbounded, limit, jnp.sqrt(covariance)) * jnp.abs(units[i])
            doubt /= 2
        else:
            second = jnp.where(unbounded, limit, covariance) * units[i] * units[j]
        return Moments(normalizer, means, judged(second, _relative(doubt, scale), rtol, outcomes))


def _relative(error: Array, scale: Array) -> Array:
    """The error of a quantity that is constant, and so has no scale, is underflow at most."""
    return jnp.where(error < 1e-300, 0.0, error / scale)
