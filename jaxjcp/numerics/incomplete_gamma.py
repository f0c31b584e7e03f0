"""Both tails of the gamma law, at any shape.

JAX's `gammainc` takes about √a steps near the mean and loses digits there. Temme's uniform
expansion (Gil, Segura and Temme, 2012, SIAM J. Sci. Comput. 34) covers that region instead.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.numerics.special import log1p_deficit, polynomial, stirling_error

_TERMS = 26
_LARGE_SHAPE = 12.0

_Sum = tuple[Array, Array, Array, Array]


@cache
def _temme_coefficients() -> list[float]:
    """Taylor coefficients of η/m, where η²/2 = m - log(1 + m), so that m m' = η(1 + m)."""
    m = np.zeros(_TERMS + 3)
    m[1] = 1.0
    for n in range(2, len(m)):
        m[n] = (m[n - 1] - sum(k * m[k] * m[n + 1 - k] for k in range(2, n))) / (n + 1)
    ratio = [1.0]
    for n in range(1, _TERMS + 2):
        ratio.append(-float(sum(m[k + 1] * ratio[n - k] for k in range(1, n + 1))))
    return ratio


def gamma_tail(shape: Array, log_ratio: Array, upper: Array) -> tuple[Array, Array]:
    """P(X <= x), or P(X > x) if `upper`, and the density of log X, at x = shape exp(log_ratio)."""
    log_ratio = jnp.minimum(log_ratio, 600.0)
    excess = jnp.expm1(log_ratio)
    deficit = jnp.where(log_ratio < -0.5, excess - log_ratio, log1p_deficit(excess))
    peak = jnp.exp(-shape * deficit) / jnp.sqrt(2 * jnp.pi * shape)
    density = shape * peak * jnp.exp(-stirling_error(shape))

    eta = jnp.where(jnp.abs(excess) < 1e-9, excess, jnp.sign(excess) * jnp.sqrt(2 * deficit))
    uniform = (shape > _LARGE_SHAPE) & (jnp.abs(eta) < 1)
    taylor = _temme_coefficients()
    series = [jnp.zeros(())] * (_TERMS + 2)
    for n in reversed(range(_TERMS)):
        series[n] = taylor[n + 1] + (n + 2) / shape * series[n + 2]
    correction = peak * shape / (shape + series[1]) * polynomial(series[:_TERMS], eta)
    side = jnp.where(upper, 1.0, -1.0)
    expansion = 0.5 * jax.lax.erfc(side * eta * jnp.sqrt(shape / 2)) + side * correction

    x = jnp.where(uniform, 0.0, shape * jnp.exp(log_ratio))
    return jnp.where(uniform, expansion, _tail_by_fraction(shape, x, density, upper)), density


def _tail_by_fraction(a: Array, x: Array, density: Array, upper: Array) -> Array:
    """The lower tail's power series below a + 1, and Legendre's continued fraction above."""
    below = x < a + 1

    def step(state: _Sum) -> _Sum:
        n, total, term, ratio = state
        # Steed's form of the fraction is a sum too, so one loop serves both.
        numerator = n * (a - n)
        following = 1 / (x + 2 * n + 1 - a + numerator * ratio)
        term *= jnp.where(below, x / (a + n), -numerator * ratio * following)
        return n + 1, total + term, term, following

    first = 1 / jnp.where(below, a, x + 1 - a)
    # The fraction ends early at whole shapes, where its derivative in the shape does not.
    least = jnp.where(below | (a > _LARGE_SHAPE), 0.0, 8 + 60 / x)
    _, total, _, _ = jax.lax.while_loop(
        lambda s: (jnp.abs(s[2]) > 1e-16 * s[1]) | (s[0] < least),
        step,
        (jnp.ones(()), first, first, first),
    )
    return jnp.where(below == upper, 1 - density * total, density * total)
