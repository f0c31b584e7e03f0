"""The Dirichlet law."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from jaxjcp.distributions.elementary import positive
from jaxjcp.distributions.gamma import gamma_entropy, gamma_log_prob
from jaxjcp.distributions.law import Law
from jaxjcp.numerics.special import digamma


class Dirichlet(Law, dist.Dirichlet):
    """The shares of independent gamma variables in their sum."""

    def __init__(self, concentration: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, concentration=concentration)

    def _log_density(self, x: Array) -> Array:
        # The gammas' joint density over that of their sum, at the rate that makes its mean 1.
        total = self.concentration.sum(-1)
        parts = gamma_log_prob(self.concentration, total[..., None], x / x.sum(-1, keepdims=True))
        return parts.sum(-1) - gamma_log_prob(total, total, jnp.ones(()))

    def _draw(self, key: Array) -> Array:
        shares = jax.nn.softmax(jax.random.loggamma(key, self.concentration))
        return jnp.minimum(positive(shares), 1 - 2.0**-53)

    @property
    def variance(self) -> Array:
        total = self.concentration.sum(-1, keepdims=True)
        others = self.concentration @ (1 - jnp.eye(self.event_shape[0]))
        return self.mean * (others / total) / (total + 1)

    def entropy(self) -> Array:
        total = self.concentration.sum(-1)
        parts = gamma_entropy(self.concentration).sum(-1)
        return parts - gamma_entropy(total) - (self.event_shape[0] - 1) * digamma(total)
