"""The categorical family."""

from collections.abc import Callable
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import Catalogued, count_of_parts
from jaxjcp.families.kinds.shares import Trials
from jaxjcp.model.observations import Support
from jaxjcp.model.space import Member
from jaxjcp.model.state import RawSums, State


class _Tallies(RawSums):
    """Counts by category, in time and memory that do not grow with observations × categories."""

    @classmethod
    def from_observations(
        cls, x: Array, statistic: Callable[[Array], Array], weights: Array
    ) -> Self:
        size = jax.eval_shape(statistic, x).shape[-1]
        count = jnp.vectorize(
            lambda x, w: jnp.zeros(size + 1).at[x.astype(int)].add(w), signature="(n),(n)->(k)"
        )
        counts = count(x, weights)
        return cls.from_hyperparameters(counts[..., :-1], counts.sum(axis=-1))


class _Definition(Trials):
    parameterizations: ClassVar = {"default": {"probs": constraints.simplex}}
    support = Support("whole numbers from 0 to k - 1")
    propriety = "each alpha > -1/2, and their sum < beta + 1/2"

    @property
    def state_type(self) -> type[State]:
        return _Tallies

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
