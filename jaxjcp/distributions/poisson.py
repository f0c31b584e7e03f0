"""The Poisson law."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from jaxjcp.distributions.counts import Hat, draw_count
from jaxjcp.distributions.elementary import log_or_complement, log_quotient
from jaxjcp.distributions.scalar import CountLaw, Side
from jaxjcp.numerics.incomplete_gamma import gamma_log_density, gamma_tail


def poisson_log_prob(rate: Array, x: Array) -> Array:
    """log(rate^x e^(-rate) / x!), in Loader's saddle-point form."""
    edge = (x == 0) | (rate == 0)
    count, mean = jnp.where(edge, 1.0, x), jnp.where(edge, 1.0, rate)
    inner = gamma_log_density(count, log_quotient(mean, count)) - jnp.log(count)
    return jnp.select([x == 0, rate == 0], [-rate, -jnp.inf], inner)


def draw_poisson(key: Array, rate: Array) -> Array:
    """One draw, under the hat of Hörmann's PTRS. JAX's sampler works in float32."""
    rate = jax.lax.stop_gradient(rate)
    b = 0.931 + 2.53 * jnp.sqrt(rate)
    hat = Hat(0.02483 * b - 0.059, b, 0.43, 1.1239 + 1.1328 / (b - 3.4))
    # Beyond int64 there is no draw to give, and the candidates would all round to the mean.
    rate = jnp.where(rate < 2.0**64, rate, jnp.nan)
    return draw_count(key, lambda k: poisson_log_prob(rate, k), rate, jnp.zeros(()), hat)


class Poisson(CountLaw, dist.Poisson):
    """The Poisson law with mean `rate`, which may be 0."""

    is_sparse = False

    def __init__(self, rate: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, rate=rate)

    def _log_density(self, x: Array) -> Array:
        return poisson_log_prob(self.rate, x)

    def _tail(self, x: Array, upper: Side) -> Array:
        tail = gamma_tail(x + 1, log_quotient(self.rate, x + 1), jnp.logical_not(upper))[0]
        return jnp.where(
            x == 0, jnp.exp(log_or_complement(-self.rate, jnp.logical_not(upper))), tail
        )

    def _draw(self, key: Array) -> Array:
        return draw_poisson(key, self.rate)
