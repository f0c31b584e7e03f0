"""Special functions where JAX's own are slow, or lose digits."""

from fractions import Fraction
from functools import cache
from math import comb, log, pi

import jax
import jax.numpy as jnp
from jax import Array

_SHIFT = 8
"""Smaller arguments are raised by this much, to where Stirling's series is exact in float64."""


def polynomial(coefficients: list[float] | list[Array], x: Array) -> Array:
    """The sum of coefficients[k] x^k, by Horner's rule."""
    total = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


@cache
def _bernoulli(n: int) -> Fraction:
    earlier = (comb(n + 1, k) * _bernoulli(k) for k in range(n))
    return -sum(earlier, Fraction(0)) / (n + 1) if n else Fraction(1)


_EVEN = [(2 * k, float(_bernoulli(2 * k))) for k in range(1, 10)]


def _raised(x: Array) -> tuple[Array, Array, list[Array]]:
    """Where x is small, x raised there, and the products (x + i)(x + 7 - i) of what was skipped."""
    small = x < _SHIFT
    x = jnp.where(x < 0, jnp.nan, x)
    low = jnp.where(small, x, 1.0)
    pairs = [(low + i) * (low + (_SHIFT - 1 - i)) for i in range(_SHIFT // 2)]
    return small, jnp.where(small, x + _SHIFT, x), pairs


def _stirling_series(z: Array) -> Array:
    return polynomial([b / (n * (n - 1)) for n, b in _EVEN], 1 / z**2) / z


def trigamma(x: Array) -> Array:
    """The second derivative of log Γ(x), for x > 0."""
    small, z, pairs = _raised(x)
    r = 1 / z
    series = r + r**2 * (0.5 + r * polynomial([b for _, b in _EVEN], r**2))
    total = 2 * jnp.where(small, x, 1.0) + (_SHIFT - 1)
    skipped = sum((total**2 / pair - 2) / pair for pair in pairs)
    return series + jnp.where(small, skipped, 0.0)


@jax.custom_jvp
def digamma(x: Array) -> Array:
    """The derivative of log Γ(x), for x > 0."""
    small, z, pairs = _raised(x)
    r = 1 / z
    series = jnp.log(z) - r * (0.5 + r * polynomial([b / n for n, b in _EVEN], r**2))
    return series - jnp.where(small, sum((2 * x + (_SHIFT - 1)) / pair for pair in pairs), 0.0)


@jax.custom_jvp
def gammaln(x: Array) -> Array:
    """log Γ(x) for x > 0, with a second derivative many times cheaper than JAX's."""
    small, z, (a, b, c, d) = _raised(x)
    series = (z - 0.5) * jnp.log(z) - z + 0.5 * log(2 * pi) + _stirling_series(z)
    return series - jnp.log(jnp.where(small, a * b * c * d, 1.0))


gammaln.defjvps(lambda tangent, _, x: tangent * digamma(x))
digamma.defjvps(lambda tangent, _, x: tangent * trigamma(x))


def stirling_error(x: Array) -> Array:
    """log Γ(x) - (x - 1/2) log x + x - log(2π)/2, without the cancellation."""
    direct = gammaln(x) - (x - 0.5) * jnp.log(x) + x - 0.5 * log(2 * pi)
    return jnp.where(x < _SHIFT, direct, _stirling_series(x))


def log_gamma_ratio(x: Array, power: float) -> Array:
    """log(Γ(x + power) / (Γ(x) x^power)), accurate for large x."""
    if power in (0, 1):
        return jnp.zeros_like(x)
    step = power / x
    growth = -x * log1p_deficit(step) + (power - 0.5) * jnp.log1p(step)
    return growth + stirling_error(x + power) - stirling_error(x)


def log1p_deficit(x: Array) -> Array:
    """x - log(1 + x), accurate near zero."""
    series = x**2 * polynomial([1 / k for k in range(2, 18)], -jnp.clip(x, -0.2, 0.2))
    return jnp.where(jnp.abs(x) < 0.1, series, x - jnp.log1p(x))


def logaddexp(a: Array, b: Array) -> Array:
    """log(e^a + e^b), with every derivative accurate whichever term dominates."""
    first = a > b
    return jnp.where(first, a, b) + jnp.log1p(jnp.exp(jnp.where(first, b - a, a - b)))


def product_difference(a: Array, b: Array, c: Array, d: Array) -> Array:
    """ab - cd, accurate however nearly the products cancel (Dekker's splitting)."""

    def halves(x: Array) -> tuple[Array, Array]:
        # Rounding by bits, since the compiler would simplify the arithmetic way away.
        bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(x), jnp.int64)
        high = jax.lax.bitcast_convert_type((bits + (1 << 26)) & -(1 << 27), jnp.float64)
        return high, x - high

    (a1, a2), (b1, b2), (c1, c2), (d1, d2) = map(halves, (a, b, c, d))
    # Each partial product is exact. The sums cancel exactly too, largest first.
    leading = a1 * b1 - c1 * d1
    return (leading + ((a1 * b2 + a2 * b1) - (c1 * d2 + c2 * d1))) + (a2 * b2 - c2 * d2)
