"""The root of an increasing function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

_MOST_STEPS = 100


class Root(NamedTuple):
    """A root, its error, and the slope and extra output at the last point tried."""

    x: Array
    error: Array
    slope: Array
    extra: Any


def solve_increasing(
    fn: Callable[[Array], tuple[Array, Array, Any]],
    start: ArrayLike,
    scale: ArrayLike,
    *,
    lower: float = -jnp.inf,
    upper: float = jnp.inf,
    extra: Any = None,
) -> Root:
    """Newton's method inside a bracket, for `fn` giving (value, slope, extra output).

    It ends on a Newton step, whose derivative is the implicit one. A point where `fn` is NaN is
    taken to be an overshoot. `extra` has the structure of the extra output.
    """
    start, scale = jnp.asarray(start, float), jnp.asarray(scale, float)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        root, low, high, radius, steps, _ = state
        value, slope, output = fn(root.x)
        x = jax.lax.stop_gradient(root.x)
        above = jnp.where(jnp.isnan(value), x > start, value > 0)
        low, high = jnp.where(above, low, x), jnp.where(above, x, high)
        move = -value / slope
        newton = root.x + move
        # Convergence is quadratic, so what remains after so small a step is far smaller.
        converged = jnp.abs(move) <= 1e-7 * scale + 1e-15 * jnp.abs(x)
        bracketed = jnp.isfinite(high - low)
        safe = (newton > low) & (newton < high) & (jnp.abs(move) < radius)
        fallback = jnp.where(bracketed, (low + high) / 2, x + jnp.where(above, -radius, radius))
        following = jnp.where(safe | converged, newton, jax.lax.stop_gradient(fallback))
        # A crawl, as down an exponential, gives way to bisection.
        taken = jax.lax.stop_gradient(jnp.abs(following - x))
        radius = jnp.where(bracketed, 0.7 * taken + 1e-3 * scale, 2 * radius)
        error = jnp.where(converged, 100 * move**2 / scale, jnp.inf)
        return Root(following, error, slope, output), low, high, radius, steps + 1, converged

    first = Root(start, jnp.float64(jnp.inf), jnp.ones(()), extra)
    state = (first, jnp.float64(lower), jnp.float64(upper), 4 * scale, 0, ~jnp.isfinite(start))
    return jax.lax.while_loop(lambda s: ~s[-1] & (s[-2] < _MOST_STEPS), step, state)[0]
