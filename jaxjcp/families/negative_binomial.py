"""The negative binomial family with a known total count."""

import math
from typing import Any, ClassVar

from jax import Array
from numpyro.distributions import Distribution

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import Catalogued, fixed
from jaxjcp.families.kinds.shares import Waiting
from jaxjcp.model.space import Member
from jaxjcp.numerics.special import gammaln


class _Definition(Waiting):
    counted = 0
    limits: ClassVar = {"probs": (0.0,), "logits": (-math.inf,)}

    def log_base_measure(self, x: Array) -> Array:
        total = self.known["total_count"]
        return gammaln(x + total) - gammaln(total) - gammaln(x + 1)

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.NegativeBinomial, member, "total_count", "logits")


class NegativeBinomial(Catalogued):
    """The successes, each with chance `probs`, before N = `total_count` failures.

    N is any positive number. The statistic is x, θ = log(probs) and φ(θ) = -N log(1 - probs). It
    offers `"logits"`. With N = 1 it is the `Geometric` whose `probs` is one minus this one's.
    """

    def __init__(self, total_count: Any) -> None:
        super().__init__(_Definition(fixed("total_count", total_count)))
