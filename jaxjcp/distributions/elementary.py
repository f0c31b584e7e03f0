"""Small functions that several laws need to the last digit."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxjcp.numerics.special import log_one_less_exp, logaddexp, product_difference


@jax.custom_jvp
def _log_quotient(a: Array, b: Array, c: Array, d: Array) -> Array:
    excess = product_difference(a, b, c, d) / (c * d)
    direct = jnp.where(jnp.abs(excess) < 0.5, jnp.log1p(excess), jnp.log(a * b / (c * d)))
    apart = (jnp.log(a) - jnp.log(c)) + (jnp.log(b) - jnp.log(d))
    return jnp.where(jnp.isfinite(direct) & (c * d > 1e-280), direct, apart)


_log_quotient.defjvps(
    lambda tangent, _, a, b, c, d: tangent / a,
    lambda tangent, _, a, b, c, d: tangent / b,
    lambda tangent, _, a, b, c, d: -tangent / c,
    lambda tangent, _, a, b, c, d: -tangent / d,
)


def log_quotient(a: ArrayLike, c: ArrayLike, times: ArrayLike = 1, over: ArrayLike = 1) -> Array:
    """log(a times / (c over)), accurate near zero, and finite where the quotient overflows."""
    return _log_quotient(
        *jnp.broadcast_arrays(*(jnp.asarray(x, float) for x in (a, times, c, over)))
    )


def softplus(x: Array) -> Array:
    """log(1 + e^x)."""
    return logaddexp(x, jnp.zeros(()))


def log_power(count: Array, logits: Array) -> Array:
    """log sigmoid(logits)^count, with 0^0 = 1."""
    return -count * softplus(-jnp.where((count == 0) & jnp.isinf(logits), 0.0, logits))


def log_or_complement(log_p: Array, same: Array | bool) -> Array:
    """log p if `same`, and otherwise log(1 - p)."""
    return jnp.where(same, log_p, log_one_less_exp(log_p))


def log_at_zero(shape: Array, rate: Array, x: Array) -> Array:
    """The limit at x = 0 of a log density like x^(shape - 1), exponential if the shape is 1."""
    return jnp.select([shape > 1, shape < 1], [-jnp.inf, jnp.inf], jnp.log(rate) - rate * x)


def positive(x: Array) -> Array:
    """The nearest finite number above zero."""
    return jnp.clip(x, jnp.finfo(float).tiny, jnp.finfo(float).max)
