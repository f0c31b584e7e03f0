"""Jeffreys conjugate priors."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.model import measures
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.inputs import as_floats, broadcast_shapes, require
from jaxjcp.model.space import Member
from jaxjcp.model.variance import jeffreys_shift
from jaxjcp.numerics.traced import release
from jaxjcp.numerics.tracing import at_once_if_concrete, is_traced
from jaxjcp.priors.conjugate import ConjugatePrior


class JCP(ConjugatePrior):
    """The Jeffreys conjugate prior exp(α·θ - βφ(θ)) |I|^½, the same in every parameterization.

    Druilhet and Pommeret, *Invariant Conjugate Analysis for Exponential Families*, equation (7).

    >>> from jaxjcp import JCP, datasets, families
    >>> JCP.jeffreys(families.InverseGaussian()).update(datasets.repair_times())
    JCP(InverseGaussian(mu, lam), alpha=[165.9, 40.4847], beta=46)
    """

    def __init__(self, family: ExponentialFamily, alpha: Any, beta: Any) -> None:
        super().__init__(family, alpha, beta, measures.jeffreys)

    @classmethod
    def jeffreys(cls, family: ExponentialFamily) -> Self:
        """Jeffreys' prior |I|^½, with α = 0 and β = 0. It is usually improper."""
        return cls(
            family, np.zeros(family.dimension if isinstance(family, ExponentialFamily) else 0), 0.0
        )

    @classmethod
    @at_once_if_concrete
    def centered(cls, family: ExponentialFamily, params: Any, strength: Any) -> Self:
        """The prior worth `strength` observations like those under `params`, which are its JMAP.

        β = strength and α = strength × E[t(X) | params], so no choice of units affects it.
        """
        strength = as_floats(strength, "strength")
        require(
            "strength", strength, (strength >= 0) & (strength < np.inf), "finite and not negative"
        )
        one = family.map_params(_typical_observation, params, limits=True)
        broadcast_shapes(params=one.beta.shape, strength=strength.shape)
        return cls.jeffreys(family)._with(one.scaled(jnp.where(strength >= 0, strength, jnp.nan)))

    @classmethod
    def from_standard(cls, family: ExponentialFamily, alpha: Any, beta: Any) -> Self:
        """The JCP equal to the standard prior exp(α·θ - βφ(θ)) dθ. See `to_standard`."""
        standard, (alpha_shift, beta_shift) = cls(family, alpha, beta), _jeffreys_shift(family)
        return cls(family, standard.alpha - alpha_shift, standard.beta - beta_shift)

    def to_standard(self) -> ConjugatePrior:
        """The same distribution as a standard conjugate prior, on `natural_lebesgue`.

        That needs a variance function v₀ + v₁m + v₂m², and gives α + v₁/2 and β - v₂.
        """
        alpha_shift, beta_shift = _jeffreys_shift(self.family)
        alpha, beta = self.alpha + alpha_shift, self.beta + beta_shift
        return ConjugatePrior(self.family, alpha, beta, measures.natural_lebesgue)


def _jeffreys_shift(family: ExponentialFamily) -> tuple[Array, Array]:
    if family.dimension == 1:
        alpha, beta, spoilt = jeffreys_shift(release(family.space))
        if is_traced(spoilt) or spoilt == 0:
            return alpha + spoilt, beta
    raise ValueError(
        f"JCPs and standard priors convert only where one statistic has a quadratic variance "
        f"function, and that is not so for {family!r}."
    )


def _typical_observation(family: ExponentialFamily, flat: Array, member: Member, x: None) -> Any:
    return family.space.state_type.expected(family.space, member)
