"""The exponential family of waiting times."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import POSITIVE, Catalogued
from jaxjcp.families.kinds.rate import GammaStatistic
from jaxjcp.model.groups import Action
from jaxjcp.model.observations import Support
from jaxjcp.model.space import Member


class _Definition(GammaStatistic):
    parameterizations: ClassVar = {"default": {"rate": POSITIVE}}
    support = Support("x >= 0", constraints.nonnegative)
    has_conjugate_censoring = True

    @property
    def action(self) -> Action:
        return self.scale_action(1)

    def statistic(self, x: Array) -> Array:
        return x

    def log_base_measure(self, x: Array) -> Array:
        return jnp.zeros(())

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.Exponential, member, "rate")


class Exponential(Catalogued):
    """The density rate × exp(-rate × x) on x >= 0.

    The statistic is x, θ = -rate and φ(θ) = -log(-θ).
    """

    def __init__(self) -> None:
        super().__init__(_Definition())
