"""A gamma family's JCP, reduced to its concentration a. Given a, the rate is Gamma(βa, α₂)."""

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jaxjcp.families.kinds.built_in import BuiltIn
from jaxjcp.families.kinds.gamma_sums import GammaSums
from jaxjcp.families.kinds.ridge import Ridge
from jaxjcp.model.exponent import Centred, Plain
from jaxjcp.model.parameterization import Chart
from jaxjcp.model.shortcut import Line
from jaxjcp.model.space import Member
from jaxjcp.numerics.incomplete_gamma import gamma_tail
from jaxjcp.numerics.special import exp_deficit, log_gamma_rest, log_trigamma_excess
from jaxjcp.numerics.terms import EPS


class GammaExponent(Centred):
    """-a × gap - β(log Γ(a) - a log a + a) - βa(e^v - 1 - v), where rate = (a / `mean`) e^v.

    w = (log(a / its JMAP), v).
    """

    family: BuiltIn
    ridge: Ridge
    mean: Array

    def __init__(self, family: BuiltIn, state: GammaSums) -> None:
        self.family, self.plain, self.has_centre = family, Plain(family, state), state.has_top
        self.ridge = Ridge(Partial(log_gamma_rest), state.gap, state.beta, state.has_top)
        self.mean, self.height = state.alpha[1] / state.beta, self.ridge.height
        self.scales = jnp.array([self.ridge.scale, 1 / jnp.sqrt(state.beta * self.ridge.centre)])

    def locate(self, member: Member) -> Array:
        a = member["concentration"]
        return jnp.log(jnp.array([a / self.ridge.centre, member["rate"] * self.mean / a]))

    def member(self, w: Array) -> Member:
        a = self.ridge.centre
        rate = a / self.mean * jnp.exp(w[0] + w[1])
        return self.family.complete({"concentration": a * jnp.exp(w[0]), "rate": rate})

    def drop(self, w: Array) -> tuple[Array, Array]:
        value, rounding = self.ridge.drop(w[0])
        value -= self.ridge.beta * self.ridge.centre * jnp.exp(w[0]) * exp_deficit(w[1])
        return value, rounding + EPS * jnp.abs(value)

    def log_jeffreys(self, w: Array) -> tuple[Array, Array]:
        log_a = self.ridge.log_centre + w[0]
        return log_a + log_trigamma_excess(log_a) / 2, jnp.zeros(())


class GammaLine(Line):
    """u = log(a / its JMAP). Both parameters' ratios have the mean e^u."""

    exponent: GammaExponent
    units: Array
    scale: Array
    log_peak: Array
    shoulder: Array
    concentrated: Array

    def __init__(self, exponent: GammaExponent, chart: Chart) -> None:
        ridge, self.exponent = exponent.ridge, exponent
        self.units = chart.read(exponent.family, exponent.member(jnp.zeros(2)))
        self.scale, self.log_peak, self.shoulder = ridge.scale, jnp.zeros(()), ridge.shoulder
        self.concentrated = ridge.beta > 1

    def _log_shape(self, u: Array) -> Array:
        return jnp.log(self.exponent.ridge.beta) + self.exponent.ridge.log_centre + u

    def log_density(self, u: Array) -> Array:
        measure = self.exponent.log_jeffreys(u[None])[0]
        return self.exponent.ridge.drop(u)[0] + measure + log_gamma_rest(self._log_shape(u))

    def decay(self, entries: tuple[int, ...]) -> Array:
        return jnp.array([self.exponent.ridge.beta - 0.5, jnp.inf])

    def log_mean(self, entry: int, u: Array) -> Array:
        return u

    def power(self, entry: int) -> float | None:
        return None if entry else 1.0

    def relative_covariance(self, first: int, second: int, u: Array) -> Array:
        return jnp.exp(jnp.minimum(-self._log_shape(u), 300.0))

    def tail(self, entry: int, u: Array, log_ratio: Array, upper: Array) -> tuple[Array, Array]:
        shape = jnp.exp(jnp.clip(self._log_shape(u), -300.0, 300.0))
        return gamma_tail(shape, log_ratio - u, upper)

    def spread(self, entry: int) -> Array:
        return jnp.minimum(jnp.hypot(*self.exponent.scales), 2.0)

    def step(self, entry: int, log_ratio: Array) -> tuple[Array, Array]:
        return log_ratio, jnp.exp(-self._log_shape(log_ratio) / 2)
