"""The exponential law."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.elementary import log_quotient
from jaxjcp.distributions.hazard import HazardLaw


class Exponential(HazardLaw, dist.Exponential):
    """The law with P(X > x) = exp(-rate x)."""

    support = constraints.nonnegative

    def __init__(self, rate: Any = 1.0, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, rate=rate)

    def _log_density(self, x: Array) -> Array:
        return jnp.log(self.rate) - self.rate * x

    def _log_hazard(self, x: Array) -> Array:
        return log_quotient(x, 1, times=self.rate)

    def _at_hazard(self, hazard: Array) -> Array:
        return hazard / self.rate
