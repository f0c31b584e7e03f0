"""The Laplace family with a known location."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import POSITIVE, REALS, Catalogued, fixed
from jaxjcp.families.kinds.rate import GammaStatistic
from jaxjcp.model.groups import Action
from jaxjcp.model.space import Member


class _Definition(GammaStatistic):
    parameterizations: ClassVar = {"default": {"scale": POSITIVE}}
    support = REALS

    @property
    def powers(self) -> dict[str, Any]:
        return {"scale": (1.0, -1)}

    @property
    def action(self) -> Action:
        loc = self.known["loc"]
        return self.scale_action(1, lambda x, a: loc + a * (x - loc))

    def statistic(self, x: Array) -> Array:
        return jnp.abs(x - self.known["loc"])

    def log_base_measure(self, x: Array) -> Array:
        return -jnp.log(2.0)

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.Laplace, member, "loc", "scale")


class Laplace(Catalogued):
    """The density exp(-|x - loc| / scale) / (2 scale). The location must be known.

    The statistic is |x - loc|, θ = -1/scale and φ(θ) = -log(-θ).
    """

    def __init__(self, loc: Any) -> None:
        super().__init__(_Definition(fixed("loc", loc, "finite")))
