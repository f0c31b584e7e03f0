"""The Dirichlet family."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import POSITIVE, Catalogued, count_of_parts
from jaxjcp.families.kinds.gamma_sums import SimplexSums
from jaxjcp.families.kinds.simplex import Concentrations
from jaxjcp.model.coordinates import Params, Shape
from jaxjcp.model.observations import Support
from jaxjcp.model.space import Member
from jaxjcp.model.state import State


class _Definition(Concentrations):
    natural_range = (POSITIVE,)
    parameterizations: ClassVar = {"default": {"concentration": POSITIVE}}
    support = Support("positive shares that sum to 1")

    @property
    def event_shape(self) -> Shape:
        return (self.size,)

    @property
    def state_type(self) -> type[State]:
        return SimplexSums

    def in_support(self, x: Array) -> Array:
        return (x > 0) & (jnp.abs(x.sum() - 1) < 1e-6)

    def statistic(self, x: Array) -> Array:
        return SimplexSums.log_shares(x)

    def log_base_measure(self, x: Array) -> Array:
        return -self.statistic(x).sum()

    def complete(self, given: Params) -> Member:
        return self.member(given["concentration"])

    def member(self, theta: Array) -> Member:
        return {"concentration": theta, "natural": theta}

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.Dirichlet, member, "concentration")


class Dirichlet(Catalogued):
    """k positive shares of one, with density ∝ Π x^(a - 1), for the vector a = `concentration`.

    The statistic is log x, θ = a and φ(θ) = Σ log Γ(a) - log Γ(Σa). Shares that sum to within
    1e-6 of one are rescaled.
    """

    def __init__(self, k: int) -> None:
        super().__init__(_Definition(size=count_of_parts(k)))
