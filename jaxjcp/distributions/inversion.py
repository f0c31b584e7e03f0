"""Bisection over all of float64, and reverse-mode derivatives through loops."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

_SIGN = -(2**63)


def _mirror(bits: Array) -> Array:
    """Turn a float's bits into its rank among the floats, or back."""
    return jnp.where(bits < 0, _SIGN - bits, bits)


def least_root(fn: Callable[[Array], Array], lower: Array, upper: Array) -> Array:
    """The least float in [lower, upper] where an increasing `fn` >= 0; NaN if `fn` ever is.

    Halving the ranks takes 64 steps at any scale, needs no start, and serves step functions too.
    """

    def value(rank: Array) -> Array:
        return jax.lax.bitcast_convert_type(_mirror(rank), jnp.float64)

    def halve(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        low, high, failed = state
        middle = (low & high) + ((low ^ high) >> 1)
        height = fn(value(middle))
        low = jnp.where(height >= 0, low, jnp.minimum(middle + 1, high))
        return low, jnp.where(height >= 0, middle, high), failed | jnp.isnan(height)

    low, high = (_mirror(jax.lax.bitcast_convert_type(x, jnp.int64)) for x in (lower, upper))
    _, high, failed = jax.lax.fori_loop(0, 64, halve, (low, high, jnp.asarray(False)))
    x = jnp.where(failed, jnp.nan, value(high))
    # Subnormal numbers are flushed, so the least normal one stands for all below it.
    return jnp.where(jnp.abs(x) <= jnp.finfo(float).tiny, 0.0, x)


def differential(fn: Callable[..., Array], primals: tuple[Array, ...], tangents: Any) -> Array:
    """The change in a function, as a sum that reverse mode can transpose."""
    moved = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]
    terms = (
        jnp.tensordot(reversible(jax.jacfwd(fn, i))(*primals), tangents[i], primals[i].ndim)
        for i in moved
    )
    return sum(terms, jnp.zeros(()))


def reversible(fn: Callable[..., Array]) -> Callable[..., Array]:
    """A function of a few numbers, whose derivatives are always taken forward.

    It may then hold a `while_loop`, or a `where` whose other branch is NaN.
    """
    wrapped = jax.custom_jvp(fn)
    wrapped.defjvp(lambda x, dx: (wrapped(*x), differential(fn, x, dx)), symbolic_zeros=True)
    return wrapped
