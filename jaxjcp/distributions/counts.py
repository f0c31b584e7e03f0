"""Rejection sampling, and the float64 sampler behind Poisson and binomial draws."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_LEAST_MEAN = 10.0
"""The hats cover their laws from this mean on."""


def first_accepted(key: Array, propose: Callable[[Array, Array], tuple[Array, Array]]) -> Array:
    """The first candidate not rejected. `propose` turns two uniforms into (candidate, rejected)."""

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u, v = jax.random.uniform(jax.random.fold_in(key, state[0]), (2,))
        return state[0] + 1, *propose(u, v)

    start = jnp.int32(0), jnp.zeros(()), jnp.asarray(True)
    return jax.lax.while_loop(lambda state: state[2], attempt, start)[1]


class Hat(NamedTuple):
    """The constants of transformed rejection (Hörmann, 1993).

    The candidate is floor((2a/s + b) u + mean + shift), for u uniform on ±1/2 and s = 1/2 - |u|.
    Its mass is at most height / (a/s² + b).
    """

    a: Array
    b: Array
    shift: float
    height: Array


def draw_count(
    key: Array, log_mass: Callable[[Array], Array], mean: Array, odds: Array, hat: Hat
) -> Array:
    """A draw from a law with p(k + 1) / p(k) = (mean (1 + odds) - odds k) / (k + 1)."""
    large = mean >= _LEAST_MEAN
    search_key, rejection_key = jax.random.split(key)

    def propose(u: Array, v: Array) -> tuple[Array, Array]:
        s, whole = 0.5 - jnp.abs(u - 0.5), jnp.floor(mean)
        k = whole + jnp.floor((2 * hat.a / s + hat.b) * (u - 0.5) + (mean % 1 + hat.shift))
        accepted = (k >= 0) & (jnp.log(v * hat.height / (hat.a / s**2 + hat.b)) < log_mass(k))
        return k, large & jnp.isfinite(hat.height) & ~accepted

    def climb(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        k, mass, left = state
        return k + 1, mass * (mean * (1 + odds) - odds * k) / (k + 1), left - mass

    zero = jnp.zeros(())
    start = zero, jnp.exp(log_mass(zero)), jax.random.uniform(search_key)
    # Rounding can leave a sliver of probability that the masses never use up.
    small, _, _ = jax.lax.while_loop(
        lambda s: ~large & (s[2] >= s[1]) & (s[1] > 1e-18), climb, start
    )
    return jnp.select([large, mean >= 0], [first_accepted(rejection_key, propose), small], jnp.nan)
