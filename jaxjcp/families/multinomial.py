"""The multinomial family."""

from typing import Any, ClassVar

from jax import Array
from numpyro.distributions import Distribution, constraints

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import Catalogued, count_of_parts, fixed
from jaxjcp.families.kinds.shares import Trials
from jaxjcp.model.coordinates import Shape
from jaxjcp.model.observations import Support
from jaxjcp.model.space import Member
from jaxjcp.numerics.special import gammaln


class _Definition(Trials):
    parameterizations: ClassVar = {"default": {"probs": constraints.simplex}}
    oblique = ("default", "mean")
    support = Support("whole numbers from 0 that sum to total_count")

    @property
    def event_shape(self) -> Shape:
        return (self.size,)

    def in_support(self, x: Array) -> Array:
        whole = constraints.nonnegative_integer(x)
        return whole & ((x.sum() == self.total) | ~whole.all())

    def statistic(self, x: Array) -> Array:
        return x[:-1]

    def log_base_measure(self, x: Array) -> Array:
        return gammaln(x.sum() + 1) - gammaln(x + 1).sum()

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.Multinomial, member, "probs", "total_count")


class Multinomial(Catalogued):
    """The counts of k outcomes, with chances `probs`, in N = `total_count` trials.

    The statistic is the first k - 1 counts, θ = log(probs[:-1] / probs[-1]) and
    φ(θ) = -N log(probs[-1]).
    """

    def __init__(self, k: int, total_count: Any) -> None:
        total = fixed("total_count", total_count, "a positive whole number")
        super().__init__(_Definition(total, count_of_parts(k)))
