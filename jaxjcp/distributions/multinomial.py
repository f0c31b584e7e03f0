"""The multinomial law."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from jaxjcp.distributions.binomial import draw_binomial
from jaxjcp.distributions.elementary import log_quotient
from jaxjcp.distributions.law import Law
from jaxjcp.distributions.poisson import poisson_log_prob


class Multinomial(Law, dist.MultinomialProbs):
    """The counts by class of `total_count` draws from `probs`, which may hold zeros."""

    total_count_max = None

    def __init__(
        self, probs: Any, total_count: Any = 1, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(validate_args, probs=probs, total_count=total_count)

    def _contains(self, x: Array) -> Array:
        return self.support(x) & (x % 1 == 0).all(-1)

    def _log_density(self, x: Array) -> Array:
        # Independent Poisson counts, given their sum.
        rates = self.mean / self.probs.sum(-1, keepdims=True)
        return poisson_log_prob(rates, x).sum(-1) - poisson_log_prob(
            self.total_count, self.total_count
        )

    def _draw(self, key: Array) -> Array:
        def take(left: Array, part: tuple[Array, Array]) -> tuple[Array, Array]:
            count = draw_binomial(part[0], left, part[1])
            return left - count, count

        later = jnp.append(jax.lax.cumsum(self.probs[1:], reverse=True), 0.0)
        logits = jnp.where(self.probs == 0, -jnp.inf, log_quotient(self.probs, later))
        return jax.lax.scan(take, self.total_count, (jax.random.split(key, len(logits)), logits))[1]
