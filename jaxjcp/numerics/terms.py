"""What the integration rule passes around: values of several integrands, and their tails."""

from collections.abc import Callable
from enum import IntFlag
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

EPS = 2.0**-52


class Tail(IntFlag):
    """How an integrand behaves towards its boundaries. No flag means that it decays."""

    UNCLEAR = 1
    RISES_INTO_NOISE = 2
    FLAT = 4
    GROWS = 8
    POSITIVE = 16
    NEGATIVE = 32
    DIVERGES = FLAT | GROWS


def has(flags: Array, wanted: Tail) -> Array:
    """Whether any of the wanted flags is set."""
    return (flags & wanted.value) != 0


def flag(condition: ArrayLike, tail: Tail) -> Array:
    """The flag where the condition holds, and no flag elsewhere."""
    return jnp.where(condition, jnp.int32(tail.value), jnp.int32(0))


class Terms(NamedTuple):
    """Several integrands at one point, or their integrals: each is `factor * exp(log)`.

    The first is a density, and the others are its products with functions of interest.
    `envelope` (the integral of the absolute value) and `error` are in units of `exp(log)`.
    `rounding` is the error that floating point leaves in the log density.
    """

    log: Array
    factor: Array
    envelope: Array
    error: Array
    rounding: Array
    tail: Array

    @property
    def size(self) -> Array:
        """The logarithm of the magnitude."""
        return self.log + jnp.log(self.envelope)


def point_terms(log: Array, factor: Array, rounding: ArrayLike = 0.0) -> Terms:
    """The terms `factor * exp(log)` at a point."""
    log, factor = jnp.broadcast_arrays(log, factor)
    size = jnp.abs(factor)
    rounding = jnp.asarray(rounding, float)
    return Terms(log, factor, size, rounding * size, rounding, jnp.zeros(log.shape, jnp.int32))


Integrand = Callable[[Array, Array], Terms]
"""Maps a position, and the log of the absolute error allowed in each term, to the terms there."""


def evaluate(integrand: Integrand, x: Array, log_floor: Array) -> Terms:
    """The terms at many positions, which run along the last axis so that they vectorize."""
    return jax.vmap(integrand, in_axes=(0, -1), out_axes=-1)(x, log_floor)
