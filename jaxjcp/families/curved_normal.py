"""The normal family whose standard deviation equals its mean."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from jaxjcp import distributions
from jaxjcp.families.kinds import gaussian
from jaxjcp.families.kinds.built_in import (
    NEGATIVE,
    POSITIVE,
    REAL,
    REALS,
    Catalogued,
    unless_underflowed,
)
from jaxjcp.families.kinds.half_normal import HalfNormalPosterior
from jaxjcp.model.coordinates import Params
from jaxjcp.model.groups import Action, Group
from jaxjcp.model.space import Member
from jaxjcp.model.state import State
from jaxjcp.numerics.special import HALF_LOG_TAU


class _Definition(HalfNormalPosterior):
    natural_range = (REAL, NEGATIVE)
    parameterizations: ClassVar = {"default": {"theta": POSITIVE}}
    support = REALS
    propriety = "beta > 0, and alpha[1] > 0 or (alpha[1] = 0 and alpha[0] < 0)"
    variable, half = "inverse", 0.0
    powers: ClassVar = {"theta": -1.0}

    @property
    def free_dimension(self) -> int:
        return 1

    @property
    def log_constant(self) -> Array:
        return jnp.log(3.0) / 2

    @property
    def action(self) -> Action:
        return Group("scale", lambda theta, a: theta / jnp.array([a, a * a])).action(())

    def statistic(self, x: Array) -> Array:
        return jnp.array([x, unless_underflowed(x * x, x)])

    def log_base_measure(self, x: Array) -> Array:
        return jnp.float64(-HALF_LOG_TAU)

    def log_partition(self, theta: Array) -> Array:
        return gaussian.log_partition(theta)

    def complete(self, given: Params) -> Member:
        u = given["inverse"] if "inverse" in given else 1 / given["theta"]
        return {"theta": 1 / u, "inverse": u, "natural": jnp.array([u, -u * u / 2])} | given

    def member(self, theta: Array) -> Member:
        return self.complete({"inverse": jnp.abs(theta[0])})

    def distribution(self, member: Member) -> Distribution:
        return distributions.Normal(member["theta"], member["theta"], validate_args=False)

    def kernel(self, state: State) -> tuple[Array, Array, Array, Array]:
        return state.beta, state.alpha[0], state.alpha[1], -state.beta / 2


class CurvedNormal(Catalogued):
    """N(`theta`, `theta`²) for `theta` > 0, a curved family.

    The statistic is (x, x²), θ = (1/theta, -1/2theta²) and φ(θ) = 1/2 + log(theta).
    """

    def __init__(self) -> None:
        super().__init__(_Definition())
