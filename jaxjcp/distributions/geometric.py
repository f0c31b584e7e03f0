"""The geometric law."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.elementary import log_or_complement, log_power, softplus
from jaxjcp.distributions.scalar import CountLaw, Side


class Geometric(CountLaw, dist.GeometricLogits):
    """The failures before the first success, whose chance is sigmoid(logits)."""

    arg_constraints: ClassVar = {"logits": constraints.greater_than(-math.inf)}
    _may_be_infinite = ("logits",)

    def __init__(self, logits: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, logits=logits)

    def _log_density(self, x: Array) -> Array:
        return log_power(x, -self.logits) - softplus(-self.logits)

    def _tail(self, x: Array, upper: Side) -> Array:
        return jnp.exp(log_or_complement(log_power(x + 1, -self.logits), upper))

    def _draw(self, key: Array) -> Array:
        return jnp.floor(jax.random.exponential(key) / softplus(self.logits))

    @property
    def mean(self) -> Array:
        return jnp.exp(-self.logits)

    @property
    def variance(self) -> Array:
        return self.mean * (1 + self.mean)
