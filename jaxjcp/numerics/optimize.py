"""Maximizing a function that need not be concave, and checking what was found."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.numerics.control import select
from jaxjcp.numerics.linalg import inverse, times
from jaxjcp.numerics.rule import Frame

Objective = Callable[[Array], tuple[Array, Array]]
"""Maps unconstrained coordinates to a value and its rounding error."""

_MOST_STEPS = 300
_RAY = np.array([1.0, 3, 8, 14, 20, 40, 80, 150, 300, 1e4, 1e8, 1e16, 1e32, 1e64])


def fixed_starts(dimension: int) -> np.ndarray:
    """Eight points around zero, in opposite pairs at distances from 1/2 to 5."""
    directions = np.random.default_rng(0).normal(size=(4, dimension))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    half = directions * np.array([0.5, 1.0, 2.0, 5.0])[:, None]
    return np.concatenate([half, -half])


def climb(objective: Objective, frame: Frame) -> Array:
    """The best stationary point that L-BFGS finds from several fixed starts around a frame."""
    import optax  # noqa: PLC0415 - most programs never need it, and it slows their start

    def loss(z: Array) -> Array:
        value = objective(frame.centre + times(frame.root, z))[0]
        return jnp.where(jnp.isfinite(value), -value, jnp.inf)

    # optax's default line search can loop forever once rounding decides its comparisons.
    search = optax.scale_by_backtracking_linesearch(40, decrease_factor=0.4, increase_factor=1e20)
    solver = optax.lbfgs(linesearch=search)

    def descend(z: Array) -> tuple[Array, Array, Array]:
        fresh = solver.init(z)

        def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            z, state, steps, failures, _, _ = carry
            value, gradient = jax.value_and_grad(loss)(z)
            update, state = solver.update(
                gradient, state, z, value=value, grad=gradient, value_fn=loss
            )
            # Where the function is not concave, the memory may point the wrong way: forget it.
            gained = optax.tree.get(state, "value") < value
            z, state, failures = select(gained, (z + update, state, 0), (z, fresh, failures + 1))
            return z, state, steps + 1, failures, value, gradient

        z, _, _, _, value, gradient = jax.lax.while_loop(
            lambda carry: (carry[2] < _MOST_STEPS) & (carry[3] < 2), step, (z, fresh, 0, 0, z[0], z)
        )
        return z, value, jnp.max(jnp.abs(gradient) * (1 + jnp.abs(z)))

    ends, losses, slopes = jax.lax.map(descend, fixed_starts(len(frame.centre)))
    # A start that slid towards a pole has the lowest loss, but has found nothing.
    stationary = slopes < 1e-2 * jnp.sqrt(1 + jnp.abs(losses))
    ranked = jnp.where(stationary | ~stationary.any(), losses, jnp.inf)
    return frame.centre + times(frame.root, ends[jnp.argmin(ranked)])


class Rays(NamedTuple):
    """How a function runs from a point along each axis, in both directions."""

    level: Array
    """For each axis and direction, whether it never falls: the supremum is then at that end."""
    unbounded: Array
    """Whether it is still rising at the end of any ray."""
    surpassed: Array
    """Whether it is anywhere higher than at the point."""


def read_rays(objective: Objective, origin: Array) -> Rays:
    """Probe from a point to the ends of float64."""
    size = len(origin)
    moves = np.einsum("s,r,ij->isrj", [-1.0, 1.0], _RAY, np.eye(size)).reshape(-1, size)
    points = origin + np.vstack([moves, np.zeros(size)]) * jnp.maximum(1, 1e-3 * jnp.abs(origin))
    values, roundings = jax.vmap(objective)(points)
    rise = (values[:-1] - values[-1]).reshape(size, 2, -1)
    noise = 16 * (roundings[:-1] + roundings[-1]).reshape(rise.shape)
    usable = jnp.isfinite(rise) & (noise < 0.1 * (1 + jnp.abs(rise)))
    rank = np.arange(len(_RAY))
    count = jnp.where(usable, len(_RAY), rank).min(axis=-1, keepdims=True)
    trusted = rank < count
    # Growth without end is at least logarithmic, unlike the approach to a limit.
    steps = jnp.diff(rise)
    lasting = steps[..., 1:] > jnp.maximum(0.7 * steps[..., :-1], 1e-3 + noise[..., 2:])
    lasting &= (steps[..., :-1] > 0) & (rank[2:] == count - 1) & (rank[2:] > 2)
    return Rays(
        level=jnp.all(~trusted | (rise >= -noise), axis=-1) & (count[..., 0] >= 2),
        unbounded=lasting.any(),
        surpassed=jnp.any(trusted & (rise > 1e-6 + noise)),
    )


def polish(objective: Objective, u: Array, free: Array) -> tuple[Array, Array, Array]:
    """Three Newton steps in the free coordinates, from close to a maximum.

    They carry the maximum's implicit derivatives. Also gives the inverse curvature, NaN unless the
    point is a maximum, and the larger of the last two steps, which measures the noise.
    """
    both = free[:, None] & free

    def gradient(u: Array) -> tuple[Array, Array]:
        slope = jax.jacfwd(lambda u: objective(u)[0])(u)
        return slope, slope

    def step(u: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        curvature, slope = jax.jacfwd(gradient, has_aux=True)(u)
        covariance = inverse(jnp.where(both, -curvature, jnp.eye(len(u))))
        move = times(covariance, jnp.where(free, slope, 0.0))
        return u + move, (covariance, move)

    u, (covariances, moves) = jax.lax.scan(step, u, length=3)
    larger = jnp.abs(moves[1]).sum() > jnp.abs(moves[2]).sum()
    return u, covariances[-1], jnp.where(larger, moves[1], moves[2])
