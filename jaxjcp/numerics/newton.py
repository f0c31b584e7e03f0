"""Damped Newton ascent on a small concave function."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.numerics.control import select, varying_like
from jaxjcp.numerics.linalg import cholesky, inverse, times

_SHORTEST = 1e-110
"""The least share of a step that is tried. Towards a tiny mean, a first step is vast."""


class Local(NamedTuple):
    """A function near a point: `curvature` is minus its Hessian. Off its domain it is NaN."""

    value: Array
    value_rounding: Array
    gradient: Array
    gradient_rounding: Array
    curvature: Array


class Ascent(NamedTuple):
    """The best point so far, its Newton step, and the step's decrement gᵀH⁻¹g."""

    x: Array
    value: Array
    rounding: Array
    step: Array
    decrement: Array
    converged: Array


def climbing_curvature(curvature: Array, gradient: Array, x: Array) -> Array:
    """A positive definite stand-in whose step is a few units at most, and exact near a top."""
    curvature = jnp.where(
        jnp.isfinite(cholesky(curvature)).all(), curvature, jnp.diag(jnp.abs(jnp.diag(curvature)))
    )
    return curvature + jnp.diag(jnp.abs(gradient) / (4 + jnp.abs(x)) + 1e-100)


def ascend(fn: Callable[[Array], Local], start: Array, most_steps: int = 1000) -> Ascent:
    """Climb until the gradient is lost in rounding. The last step is left to the caller."""

    def attempt(state: tuple[Ascent, Array, Array]) -> tuple[Ascent, Array, Array]:
        best, length, steps = state
        x = best.x + length * best.step
        local = fn(x)
        covariance = inverse(local.curvature)
        step = times(covariance, local.gradient)
        decrement = jnp.sum(step * local.gradient)
        noise = jnp.sum(jnp.diag(covariance) * local.gradient_rounding**2)
        # Close to the top, values no longer tell points apart, but decrements do.
        close = best.decrement < 1e4 * best.rounding
        gain = local.value - best.value > 0.1 * length * best.decrement
        better = jnp.where(close, decrement < best.decrement, gain) & jnp.isfinite(
            local.value + decrement
        )
        converged = decrement <= 1e4 * noise + 1e-40
        # A short length that tamed a vast step must not cripple the next, modest one.
        shrinkage = jnp.fmax(jnp.abs(best.step).max() / jnp.abs(step).max(), 1.0)
        longer = jnp.minimum(4 * length * jnp.where(length < 1e-9, shrinkage, 1.0), 1.0)
        best = select(
            better, Ascent(x, local.value, local.value_rounding, step, decrement, converged), best
        )
        stalled = ~better & (close & (length < 0.3) | (steps == 0))
        length = jnp.where(better, longer, length / 2)
        best = best._replace(converged=best.converged | stalled & close)
        return best, length, jnp.where(stalled, most_steps, steps + 1)

    size, lowest = len(start), jnp.float64(-jnp.inf)
    first = Ascent(
        start, lowest, jnp.zeros(()), jnp.zeros(size), jnp.float64(1e300), jnp.array(False)
    )
    return jax.lax.while_loop(
        lambda s: ~s[0].converged & (s[2] < most_steps) & (s[1] > _SHORTEST),
        attempt,
        varying_like((first, jnp.ones(()), jnp.int32(0)), start),
    )[0]
