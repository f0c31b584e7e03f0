"""The Poisson family."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import COUNTS, POSITIVE, REAL, Catalogued
from jaxjcp.families.kinds.rate import GammaPosterior
from jaxjcp.model.coordinates import Params
from jaxjcp.model.laws import Affine, Law, LogGamma, Power
from jaxjcp.model.space import Member
from jaxjcp.model.state import State
from jaxjcp.numerics.special import gammaln


class _Definition(GammaPosterior):
    natural_range = (REAL,)
    parameterizations: ClassVar = {"default": {"rate": POSITIVE}}
    support = COUNTS
    limits: ClassVar = {"rate": (0.0,)}
    propriety = "alpha > -1/2 and beta > 0"
    half = 0.5

    def statistic(self, x: Array) -> Array:
        return x

    def log_base_measure(self, x: Array) -> Array:
        return -gammaln(x + 1)

    def log_partition(self, theta: Array) -> Array:
        return jnp.exp(theta[0])

    def complete(self, given: Params) -> Member:
        return given | {"natural": jnp.log(given["rate"])[None], "mean": given["rate"][None]}

    def member(self, theta: Array) -> Member:
        return self.complete({"rate": jnp.exp(theta[0])}) | {"natural": theta}

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.Poisson, member, "rate")

    def kernel(self, state: State) -> tuple[Array, Array]:
        return state.alpha[0], state.beta

    def laws(self, variate: LogGamma, centre: Array) -> dict[str, Law]:
        rate = Power(variate, centre, 1)
        return {"rate": rate, "mean": rate, "natural": Affine(variate, jnp.log(centre))}


class Poisson(Catalogued):
    """Counts with mass rate^x exp(-rate) / x!.

    The statistic is x, θ = log(rate) and φ(θ) = e^θ. For counts with exposures, pass their two
    totals to `update_statistics`.

    >>> from jaxjcp import JCP
    >>> print(JCP.jeffreys(Poisson()).update([3, 0, 2, 5]).mean()["rate"])
    2.625
    """

    def __init__(self) -> None:
        super().__init__(_Definition())
