"""The gamma law."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.elementary import log_at_zero, log_or_complement, log_quotient, positive
from jaxjcp.distributions.scalar import LogTailLaw, Side
from jaxjcp.numerics.incomplete_gamma import gamma_log_density, gamma_tail
from jaxjcp.numerics.special import HALF_LOG_TAU, digamma_deficit, exp_deficit, stirling_error

_NODES, _WEIGHTS = np.polynomial.laguerre.laggauss(8)


def gamma_log_prob(shape: Array, rate: Array, x: Array) -> Array:
    """log(rate^shape x^(shape - 1) e^(-rate x) / Γ(shape)), in Loader's saddle-point form."""
    safe = jnp.where(x == 0, 1.0, x)
    inner = gamma_log_density(shape, log_quotient(safe, shape, times=rate)) - jnp.log(safe)
    return jnp.where(x == 0, log_at_zero(shape, rate, x), inner)


def gamma_log_tail(shape: Array, log_ratio: Array, upper: Side) -> Array:
    """The logarithm of `gamma_tail`, for scalars."""
    above = log_ratio > -0.7 / shape  # about the median
    near = jnp.log(gamma_tail(shape, log_ratio, above)[0])
    # Far out, the density of log X falls almost exponentially, which suits Gauss-Laguerre.
    x = jnp.exp(jnp.log(shape) + log_ratio)
    slope = jnp.where(log_ratio < 1, shape * jnp.expm1(log_ratio), x - shape)
    bend = x * exp_deficit(_NODES / slope)
    reach = jnp.log(jnp.exp(-jnp.nan_to_num(bend)) @ _WEIGHTS) - jnp.log(jnp.abs(slope))
    far = gamma_log_density(shape, log_ratio) + reach
    smaller = jnp.where(shape * exp_deficit(log_ratio) > 500, far, near)
    return log_or_complement(smaller, above == upper)


def gamma_entropy(shape: Array) -> Array:
    """a + log Γ(a) + (1 - a) ψ(a), the entropy at rate 1, without the cancellation."""
    rest = stirling_error(shape) + (shape - 1) * digamma_deficit(shape)
    return HALF_LOG_TAU + jnp.log(shape) / 2 + rest


class Gamma(LogTailLaw, dist.Gamma):
    """The gamma law with mean concentration / rate."""

    support = constraints.nonnegative

    def __init__(
        self, concentration: Any, rate: Any = 1.0, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(validate_args, concentration=concentration, rate=rate)

    def _log_density(self, x: Array) -> Array:
        return gamma_log_prob(self.concentration, self.rate, x)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        log_ratio = log_quotient(x, self.concentration, times=self.rate)
        return gamma_log_tail(self.concentration, log_ratio, upper)

    def _draw(self, key: Array) -> Array:
        return positive(jnp.exp(jax.random.loggamma(key, self.concentration) - jnp.log(self.rate)))

    def entropy(self) -> Array:
        return gamma_entropy(self.concentration) - jnp.log(self.rate)
