"""The natural exponential family of the hyperbolic secant law."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import REALS, BuiltIn, Catalogued, status_of
from jaxjcp.model.coordinates import Params
from jaxjcp.model.definition import Top
from jaxjcp.model.exponent import Centred, Plain
from jaxjcp.model.parameterization import Chart
from jaxjcp.model.space import Member
from jaxjcp.model.state import State
from jaxjcp.numerics.special import logaddexp
from jaxjcp.numerics.terms import EPS


def _log_cosh(z: Array) -> Array:
    return logaddexp(z, -z) - math.log(2)


class _Exponent(Centred):
    """w = asinh(tan θ) - `centre`. Jeffreys' measure is dw."""

    centre: Array

    def __init__(self, family: BuiltIn, state: State) -> None:
        self.plain, self.has_centre = Plain(family, state), state.beta > 0
        mean = state.alpha[0] / state.beta
        self.centre, self.scales = jnp.arcsinh(mean), 1 / jnp.sqrt(state.beta)[None]
        self.height = state.alpha[0] * jnp.arctan(mean) - state.beta * jnp.log1p(mean**2) / 2

    def locate(self, member: Member) -> Array:
        return jnp.arcsinh(member["mean"]) - self.centre

    def member(self, w: Array) -> Member:
        mean = jnp.sinh(self.centre + w)
        return self.plain.space.member(jnp.arctan(mean)) | {"mean": mean}

    def drop(self, w: Array) -> tuple[Array, Array]:
        z, t, beta = self.centre, jnp.clip(w[0], -300.0, 300.0), self.plain.state.beta
        turn = 2 * jnp.arctan(jnp.sinh(t / 2) / jnp.cosh(z + t / 2))
        near = jnp.clip(t, -2.0, 2.0)
        growth = jnp.log1p(2 * jnp.sinh(near / 2) ** 2 + jnp.tanh(z) * jnp.sinh(near))
        growth = jnp.where(jnp.abs(t) < 1, growth, _log_cosh(z + w[0]) - _log_cosh(z))
        return beta * (jnp.sinh(z) * turn - growth), 4 * EPS * beta * jnp.abs(growth)

    def log_jeffreys(self, w: Array) -> tuple[Array, Array]:
        return jnp.zeros(()), jnp.zeros(())


class _Definition(BuiltIn):
    natural_range = (constraints.interval(-math.pi / 2, math.pi / 2),)
    parameterizations: ClassVar = {"default": {"tilt": natural_range[0]}}
    support = REALS
    propriety = "beta > 0"

    def statistic(self, x: Array) -> Array:
        return x

    def log_base_measure(self, x: Array) -> Array:
        return -_log_cosh(math.pi / 2 * x) - math.log(2)

    def log_partition(self, theta: Array) -> Array:
        return -jnp.log(jnp.cos(theta[0]))

    def complete(self, given: Params) -> Member:
        return self.member(given["tilt"][None])

    def member(self, theta: Array) -> Member:
        return {"tilt": theta[0], "natural": theta, "mean": jnp.tan(theta)}

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.HyperbolicSecant, member, "tilt")

    def exponent(self, state: State) -> _Exponent:
        return _Exponent(self, state)

    def exact_status(self, state: State) -> Array:
        return status_of(state.beta > 0)

    def top(self, state: State) -> Top:
        return Top(self.exponent(state).member(jnp.where(state.beta > 0, jnp.zeros(1), jnp.nan)))

    def moment_orders(self, state: State, chart: Chart) -> Array:
        return jnp.full((1, 2), state.beta if chart.name == "mean" else jnp.inf)


class HyperbolicSecant(Catalogued):
    """The density exp(θx) cos θ / (2 cosh(πx/2)), for θ = `tilt` in (-π/2, π/2).

    The statistic is x and φ(θ) = -log cos θ. The mean is tan θ, and the variance 1 + tan² θ.
    """

    def __init__(self) -> None:
        super().__init__(_Definition())
