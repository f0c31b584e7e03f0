"""A gamma family's JCP, reduced to its concentration a. Given a, the rate is Gamma(βa, α₂)."""

import equinox as eqx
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
from jaxjcp.numerics.special import (
    digamma_deficit,
    exp_deficit,
    log_gamma_rest,
    log_trigamma_excess,
    trigamma_excess,
)
from jaxjcp.numerics.terms import EPS
from jaxjcp.numerics.variates import log_gamma_draws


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
    """u = log(a / its JMAP). Given u, v is the log of a gamma variable over its shape βa.

    The parameters are a ∝ e^u and rate ∝ e^(u + v). With `means` they are instead
    E[log z] = constant - (log a - ψ(a)) - v and E[z] ∝ e^(-v). As a falls, v spreads like 1/a.
    """

    exponent: GammaExponent
    means: bool = eqx.field(static=True)
    units: Array
    scale: Array
    log_peak: Array
    shoulder: Array
    concentrated: Array

    def __init__(self, exponent: GammaExponent, chart: Chart) -> None:
        ridge, self.exponent, self.means = exponent.ridge, exponent, chart.name == "mean"
        self.units = chart.read(exponent.family, exponent.member(jnp.zeros(2)))
        self.scale, self.log_peak, self.shoulder = ridge.scale, jnp.zeros(()), ridge.shoulder
        self.concentrated = ridge.beta > 1

    def _log_shape(self, u: Array) -> Array:
        return jnp.log(self.exponent.ridge.beta) + self.exponent.ridge.log_centre + u

    def _sizes(self, u: Array) -> tuple[Array, Array]:
        """a and βa, no further out than where both have reached their limiting behaviour."""
        ridge = self.exponent.ridge
        a = jnp.exp(jnp.clip(ridge.log_centre + u, -250.0, 250.0))
        return a, ridge.beta * a

    def _shift(self, u: Array) -> Array:
        """The deviation of E[log z] at v = 0."""
        return digamma_deficit(self.exponent.ridge.centre) - digamma_deficit(self._sizes(u)[0])

    def log_density(self, u: Array) -> Array:
        measure = self.exponent.log_jeffreys(u[None])[0]
        return self.exponent.ridge.drop(u)[0] + measure + log_gamma_rest(self._log_shape(u))

    def decay(self, entries: tuple[int, ...]) -> Array:
        lost = (jnp.inf if 1 in entries else len(entries)) if self.means else 0
        return jnp.array([self.exponent.ridge.beta - 0.5 - lost, jnp.inf])

    def draw(self, key: Array, u: Array) -> Member:
        return self.exponent.members(u, log_gamma_draws(key, self._sizes(u)[1]))

    def bound(self, entry: int) -> float | None:
        return jnp.inf if self.means and entry == 0 else None

    def log_mean(self, entry: int, u: Array) -> Array:
        return jnp.maximum(-self.exponent.ridge.log_centre - u, 0.0) if self.means else u

    def deviation(self, entry: int, u: Array) -> Array:
        a, shape = self._sizes(u)
        return (self._shift(u) + digamma_deficit(shape)) * jnp.minimum(a, 1.0)

    def power(self, entry: int) -> float | None:
        return None if entry or self.means else 1.0

    def relative_covariance(self, first: int, second: int, u: Array) -> Array:
        a, shape = self._sizes(u)
        if self.means:
            return (
                (1 + trigamma_excess(shape)) * jnp.minimum(a, 1.0) * (jnp.minimum(a, 1.0) / shape)
            )
        return 1 / shape

    def tail(self, entry: int, u: Array, log_ratio: Array, upper: Array) -> tuple[Array, Array]:
        shape = self._sizes(u)[1]
        if self.means:
            return gamma_tail(shape, (0.0 if entry else self._shift(u)) - log_ratio, ~upper)
        return gamma_tail(shape, log_ratio - u, upper)

    def spread(self, entry: int) -> Array:
        along, across = self.exponent.scales
        return jnp.minimum(across if self.means else jnp.hypot(along, across), 2.0)

    def step(self, entry: int, log_ratio: Array) -> tuple[Array, Array] | None:
        return None if self.means else (log_ratio, jnp.exp(-self._log_shape(log_ratio) / 2))
