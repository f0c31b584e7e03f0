"""The categorical family."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import Catalogued, count_of_parts
from jaxjcp.families.kinds.shares import Trials
from jaxjcp.model.observations import Support
from jaxjcp.model.space import Member
from jaxjcp.model.state import RawSums, State


class _Definition(Trials):
    parameterizations: ClassVar = {"default": {"probs": constraints.simplex}}
    oblique = ("default", "mean")
    support = Support("whole numbers from 0 to k - 1")
    propriety = "each alpha > -1/2, and their sum < beta + 1/2"
    is_ordered = False

    def is_valid(self, x: Array) -> Array:
        return self.in_support(x)

    def summarize(self, x: Array, weights: Array) -> State:
        """Tallies, whose cost does not grow as observations × categories."""

        def tally(x: Array, weights: Array) -> Array:
            return jnp.zeros(self.size).at[x.astype(int)].add(weights)

        counts = jnp.vectorize(tally, signature="(n),(n)->(k)")(x, weights)
        return RawSums.from_hyperparameters(counts[..., :-1], weights.sum(axis=-1))

    def in_support(self, x: Array) -> Array:
        return constraints.nonnegative_integer(x) & (x < self.size)

    def statistic(self, x: Array) -> Array:
        return (x == jnp.arange(self.size - 1)).astype(float)

    def log_base_measure(self, x: Array) -> Array:
        return jnp.zeros(())

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.Categorical, member, "probs")


class Categorical(Catalogued):
    """One of the codes 0 to k - 1, with chances `probs`.

    The statistic is the indicators of the first k - 1 codes, θ = log(probs[:-1] / probs[-1]) and
    φ(θ) = -log(probs[-1]).
    """

    def __init__(self, k: int) -> None:
        super().__init__(_Definition(size=count_of_parts(k)))
