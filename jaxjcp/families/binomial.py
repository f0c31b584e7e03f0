"""The binomial family, and the Bernoulli as its single trial."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import Catalogued, fixed
from jaxjcp.families.kinds.shares import Trials
from jaxjcp.model.observations import Support
from jaxjcp.model.space import Member
from jaxjcp.numerics.special import gammaln


class _Binomial(Trials):
    support = Support("whole numbers from 0 to total_count")

    @property
    def greatest_limit(self) -> float | Array:
        return self.total

    def in_support(self, x: Array) -> Array:
        return (x >= 0) & (x <= self.total) & (x == jnp.floor(x))

    def statistic(self, x: Array) -> Array:
        return x

    def log_base_measure(self, x: Array) -> Array:
        return gammaln(self.total + jnp.ones(())) - gammaln(x + 1) - gammaln(self.total - x + 1)

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.Binomial, member, "logits", "total_count")


class _Bernoulli(_Binomial):
    support = Support("0 or 1")
    propriety = "-1/2 < alpha < beta + 1/2"

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.Bernoulli, member, "logits")


class Binomial(Catalogued):
    """The successes in N = `total_count` trials, each with chance `probs`. It offers `"logits"`.

    The statistic is x, θ = logits and φ(θ) = N log(1 + e^θ). Where N varies, update a `Bernoulli`
    with `update_statistics(successes, trials)`.
    """

    def __init__(self, total_count: Any) -> None:
        super().__init__(_Binomial(fixed("total_count", total_count, "a positive whole number")))


class Bernoulli(Catalogued):
    """1 with chance `probs`, and otherwise 0. It offers `"logits"`.

    The statistic is x, θ = logits and φ(θ) = log(1 + e^θ).
    """

    def __init__(self) -> None:
        super().__init__(_Bernoulli())
