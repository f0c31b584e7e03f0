"""Poisson regression."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import COUNTS, Catalogued
from jaxjcp.families.kinds.design import read_design
from jaxjcp.families.kinds.regression import Regression
from jaxjcp.model.space import Member
from jaxjcp.numerics.special import exp_deficit, gammaln


class _Definition(Regression):
    support = COUNTS
    propriety = "beta > 0, and alpha is Xᵀy for some y >= 0"
    bounded = False

    @staticmethod
    def cumulant(eta: Array) -> Array:
        return jnp.exp(eta)

    @staticmethod
    def moments(eta: Array) -> tuple[Array, Array]:
        return jnp.exp(eta), jnp.exp(eta)

    @staticmethod
    def remainder(eta: Array, step: Array) -> Array:
        near = jnp.exp(eta) * exp_deficit(jnp.minimum(step, 2.0))
        return jnp.where(step < 1, near, jnp.exp(eta + step) - jnp.exp(eta) * (1 + step))

    def log_base_measure(self, x: Array) -> Array:
        return -gammaln(x + 1).sum()

    def distribution(self, member: Member) -> Distribution:
        rate = jnp.exp(member["natural"] @ self.known["design"].T)
        return distributions.Poisson(rate, validate_args=False).to_event(1)


class PoissonRegression(Catalogued):
    """Counts with means exp(Xθ), for X = `design` and θ = `coefficients`.

    The statistic is Xᵀy and φ(θ) = Σ exp(Xθ). For an intercept, give X a column of ones.
    """

    def __init__(self, design: Any) -> None:
        super().__init__(_Definition(*read_design(design)))
