"""The negative binomial law."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.binomial import log_trials, trials_tail
from jaxjcp.distributions.poisson import draw_poisson
from jaxjcp.distributions.scalar import CountLaw, Side


class NegativeBinomial(CountLaw, dist.NegativeBinomialLogits):
    """Successes, of chance sigmoid(logits), before `total_count` > 0 failures, whole or not."""

    arg_constraints: ClassVar = {
        "total_count": constraints.positive,
        "logits": constraints.less_than(math.inf),
    }
    _may_be_infinite = ("logits",)

    def __init__(self, total_count: Any, logits: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, total_count=total_count, logits=logits)

    @property
    def concentration(self) -> Array:
        """The shape of the gamma law that mixes Poisson laws into this one."""
        return self.total_count

    @property
    def rate(self) -> Array:
        """The rate of that gamma law."""
        return jnp.exp(-self.logits)

    def _log_density(self, x: Array) -> Array:
        return log_trials(x, self.total_count, self.logits) - jnp.log1p(x / self.total_count)

    def _tail(self, x: Array, upper: Side) -> Array:
        return trials_tail(x, self.total_count, self.logits, upper)

    def _draw(self, key: Array) -> Array:
        gamma_key, poisson_key = jax.random.split(key)
        log_rate = jax.random.loggamma(gamma_key, self.total_count) + self.logits
        return draw_poisson(poisson_key, jnp.exp(log_rate))
