"""The von Mises family's hyperparameters, with β - ‖α‖ kept free of cancellation."""

import math
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.families.kinds.sums import Pair, Referenced, weighted_mean
from jaxjcp.model.space import Member, NaturalSpace
from jaxjcp.numerics.bessel import resultant
from jaxjcp.numerics.terms import EPS

_TAU_ROUNDING = -math.sin(math.tau)


def turn(x: Array, origin: Array | float) -> Array:
    """x - origin on [-π, π]. Angles that are whole turns apart, within rounding, are the same."""
    laps = jnp.round((x - origin) / math.tau)
    angle = ((x - laps * math.tau) - origin) - laps * _TAU_ROUNDING
    same = (laps != 0) & (jnp.abs(angle) <= 2 * EPS * (jnp.abs(x) + jnp.abs(origin)))
    return angle - jax.lax.stop_gradient(same * angle)


def versine(angle: Array) -> Array:
    """1 - cos(angle)."""
    return 2 * jnp.sin(angle / 2) ** 2


class AngleSums(Referenced):
    """The deviations are the sine and the versine of the turn from the reference."""

    @staticmethod
    def deviations(x: Array, reference: Array) -> Pair:
        angle = turn(x, reference)
        return jnp.sin(angle), versine(angle)

    @staticmethod
    def carried(step: Pair, sums: Pair) -> Pair:
        sine, cosine = step[0], 1 - step[1]
        return cosine * sums[0] - sine * sums[1], sine * sums[0] + cosine * sums[1]

    @staticmethod
    def average(x: Array, weights: Array) -> Array:
        return jnp.arctan2(weighted_mean(jnp.sin(x), weights), weighted_mean(jnp.cos(x), weights))

    @staticmethod
    def centre(mean: Array) -> Array:
        return jnp.arctan2(mean[..., 1:], mean[..., :1])

    @staticmethod
    def from_totals(alpha: Array, beta: Array, reference: Array) -> tuple[Array, Array, Array]:
        x, y, cosine, sine = alpha[..., :1], alpha[..., 1:], jnp.cos(reference), jnp.sin(reference)
        along = x * cosine + y * sine
        return y * cosine - x * sine, beta - along, jnp.abs(beta) + jnp.abs(along)

    @classmethod
    def expected(cls, space: NaturalSpace, member: Member) -> Self:
        loc, (length, rest) = member["loc"][None], resultant(member["concentration"])
        sine, fall = cls.deviations(loc, jax.lax.stop_gradient(loc))
        return cls.typical(member["mean"], loc, length * sine, rest + length * fall)

    @property
    def _resultant(self) -> Pair:
        """α's parts across and along the reference. A hair's breadth of rounding is nothing."""
        across, along = self.first[..., 0], self.beta - self.second[..., 0]
        balanced = jnp.hypot(across, along) <= 4 * EPS * jnp.abs(self.beta)
        return across - jax.lax.stop_gradient(balanced * across), along - jax.lax.stop_gradient(
            balanced * along
        )

    @property
    def length(self) -> Array:
        """‖α‖. At zero its derivative is NaN, since the polar form has none there."""
        across, along = self._resultant
        return jnp.sqrt(across**2 + along**2)

    @property
    def direction(self) -> Array:
        """The angle of α, on [-π, π]; zero if it has none."""
        angle = self.reference[..., 0] + jnp.arctan2(*self._resultant)
        angle -= math.tau * jnp.round(angle / math.tau)
        return jnp.where(self.length > 0, angle, 0.0)

    @property
    def gap(self) -> Array:
        first, second = self.first[..., 0], self.second[..., 0]
        along = self.beta - second
        narrow = second - first**2 / jnp.where(along > 0, along + self.length, 1.0)
        return jnp.where((along > 0) & (self.length > 0), narrow, self.beta - self.length)
