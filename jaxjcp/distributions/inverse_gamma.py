"""The inverse gamma law."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import transforms

from jaxjcp.distributions.elementary import log_quotient, positive
from jaxjcp.distributions.gamma import Gamma, gamma_log_tail
from jaxjcp.distributions.scalar import LogTailLaw, Side
from jaxjcp.numerics.incomplete_gamma import gamma_log_density
from jaxjcp.numerics.special import digamma


class InverseGamma(LogTailLaw, dist.InverseGamma):
    """The law of 1/Y, for Y ~ Gamma(concentration, rate)."""

    def __init__(
        self, concentration: Any, rate: Any = 1.0, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(validate_args, concentration=concentration, rate=rate)

    @property
    def base_dist(self) -> Gamma:
        return Gamma(self.concentration, self.rate, validate_args=False)

    @property
    def transforms(self) -> list[transforms.Transform]:
        return [transforms.PowerTransform(-1.0)]

    def _log_ratio(self, x: Array) -> Array:
        return log_quotient(self.rate, self.concentration, over=x)

    def _log_density(self, x: Array) -> Array:
        return gamma_log_density(self.concentration, self._log_ratio(x)) - jnp.log(x)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return gamma_log_tail(self.concentration, self._log_ratio(x), jnp.logical_not(upper))

    def _draw(self, key: Array) -> Array:
        return positive(jnp.exp(jnp.log(self.rate) - jax.random.loggamma(key, self.concentration)))

    def entropy(self) -> Array:
        return self.base_dist.entropy() + 2 * (jnp.log(self.rate) - digamma(self.concentration))
