"""The Bernoulli law."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.elementary import softplus
from jaxjcp.distributions.scalar import CountLaw, Side


class Bernoulli(CountLaw, dist.BernoulliLogits):
    """1 with chance sigmoid(logits), and otherwise 0."""

    arg_constraints: ClassVar = {"logits": constraints.interval(-math.inf, math.inf)}
    _may_be_infinite = ("logits",)

    def __init__(self, logits: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, logits=logits)

    def _ends(self) -> tuple[Array, Array]:
        return jnp.zeros(()), jnp.ones(())

    def _log_density(self, x: Array) -> Array:
        return -softplus(jnp.where(x == 1, -self.logits, self.logits))

    def _tail(self, x: Array, upper: Side) -> Array:
        return jnp.exp(-softplus(jnp.where(upper, -self.logits, self.logits)))

    def _draw(self, key: Array) -> Array:
        return (jax.random.uniform(key) < self.probs).astype(float)

    @property
    def variance(self) -> Array:
        return self.mean * jax.nn.sigmoid(-self.logits)
