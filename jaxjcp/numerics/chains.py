"""Nearly independent draws from thinned chains of NumPyro's NUTS, with their diagnostics."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.hmc import hmc

from jaxjcp.numerics.rule import Frame

_CHAINS = 4
_WARMUP = 400
_THINNING = 4
_MOST_R_HAT = 1.05
_MOST_CORRELATION = 0.25


def thinned_chains(
    log_density: Callable[[Array], Array], frame: Frame, key: Array, count: int
) -> tuple[Array, Array]:
    """Draws along a last axis, and whether they can be trusted.

    They can if no step diverged, and if for each coordinate and its distance from the mean, split
    R-hat is below 1.05 and successive draws have a correlation below 0.25.
    """
    size, length = len(frame.centre), count // _CHAINS

    def potential(z: Array) -> Array:
        value = log_density(frame.at(z))
        return jnp.where(jnp.isfinite(value), -value, jnp.inf)

    def chain(key: Array) -> tuple[Array, Array]:
        first, second = jax.random.split(key)
        begin, advance = hmc(potential, algo="NUTS")
        state = begin(
            jax.random.normal(first, (size,)), _WARMUP, target_accept_prob=0.9, rng_key=second
        )

        def step(state: Any, _: None) -> tuple[Any, tuple[Array, Array]]:
            state = advance(state)
            return state, (state.z, state.diverging)

        z, diverged = jax.lax.scan(step, state, length=_WARMUP + length * _THINNING)[1]
        return z[_WARMUP::_THINNING], diverged[_WARMUP:].any()

    z, diverged = jax.lax.map(chain, jax.random.split(key, _CHAINS))
    halves = z.reshape(2 * _CHAINS, length // 2, size)
    series = jnp.concatenate([halves, jnp.abs(halves - halves.mean(axis=(0, 1)))], axis=-1)
    centred = series - series.mean(axis=1, keepdims=True)
    within = jnp.mean(centred**2, axis=(0, 1))
    r_hat = jnp.sqrt(series.var(axis=(0, 1)) / within)
    correlation = jnp.mean(centred[:, 1:] * centred[:, :-1], axis=(0, 1)) / within
    sound = ~diverged.any() & jnp.all((r_hat < _MOST_R_HAT) & (correlation < _MOST_CORRELATION))
    # Taking the chains in turn makes the first few draws independent.
    return frame.centre[:, None] + frame.root @ z.swapaxes(0, 1).reshape(count, size).T, sound
