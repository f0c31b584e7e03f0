"""Inverse Gaussian JCPs reduced to the drift ψ = 1/μ, in the coordinate u = log(ψ / its mode)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.families.inverse_gaussian.state import CentredSums
from jaxjcp.model.coordinates import Params
from jaxjcp.model.shortcut import Line
from jaxjcp.model.space import Member
from jaxjcp.numerics.incomplete_gamma import gamma_tail
from jaxjcp.numerics.special import log_gamma_ratio, log_near_one, polynomial, stirling_error
from jaxjcp.numerics.variates import log_gamma_draws


class Quantity(NamedTuple):
    """A parameter as factor × ψ^psi_power × λ^lam_power, to which ψ itself may be added."""

    psi_power: float
    lam_power: float
    factor: float = 1.0
    plus_psi: bool = False

    def at(self, psi: Array, lam: Array) -> Array:
        """The value."""
        product = self.factor * psi**self.psi_power * lam**self.lam_power
        return product + psi if self.plus_psi else product

    @property
    def powers(self) -> list[tuple[float, float]]:
        """The powers of ψ and λ in each term."""
        return [(self.psi_power, self.lam_power)] + [(1.0, 0.0)] * self.plus_psi


def _expm1(u: Array, grown: Array) -> Array:
    """e^u - 1 given e^u, for a fraction of the cost of `expm1`."""
    series = u * polynomial([1 / math.factorial(k) for k in range(1, 8)], u)
    return jnp.where(jnp.abs(u) < 0.03, series, grown - 1)


def _product_powers(quantities: list[Quantity]) -> list[tuple[float, float]]:
    powers = [(0.0, 0.0)]
    for quantity in quantities:
        powers = [(a + c, b + d) for a, b in powers for c, d in quantity.powers]
    return powers


class DriftLine(Line):
    """ψ has density ∝ ψ^(-1/2) Q^(-s), and given ψ, λ is gamma with shape s and rate Q/2.

    Here s = (β + 1)/2 and Q = α₁ψ² - 2βψ + α₂. Relative to the mode,
    Q = `constant` + `linear` e^u + `square` e^(2u), or 1 + y/(2s) + `square` y² in y = e^u - 1.
    """

    quantities: tuple[Quantity, ...] = eqx.field(static=True)
    complete: Callable[[Params], Member] = eqx.field(static=True)
    state: CentredSums
    psi: Array
    lam: Array
    shape: Array
    constant: Array
    linear: Array
    square: Array
    slope: Array
    left_power: Array
    psi_shares: Array
    product_shares: Array
    units: Array
    scale: Array
    log_peak: Array
    shoulder: Array
    concentrated: Array

    def __init__(
        self,
        state: CentredSums,
        quantities: tuple[Quantity, ...],
        complete: Callable[[Params], Member],
    ) -> None:
        (first, second), beta, discriminant = state.alpha, state.beta, state.discriminant
        s, slope = (beta + 1) / 2, 2 * beta + 1
        # At the mode, p = α₁ψ solves (2β + 1)p² - 2β²p = α₁α₂. Its lead over β would cancel.
        root = jnp.sqrt(
            jnp.where(
                beta > 0,
                (2 * s * beta) ** 2 + slope * discriminant,
                beta**4 + slope * first * second,
            )
        )
        lead = jnp.where(
            beta > 0, discriminant / (2 * s * beta + root), (beta**2 + root) / slope - beta
        )
        p = jnp.where(beta > 0, beta + lead, (beta**2 + root) / slope)
        psi = p / first
        q = 4 * s * lead * psi
        lam = 2 * s / q

        self.quantities, self.state, self.shape = quantities, state, s
        self.complete, self.psi, self.lam = complete, psi, lam
        self.constant, self.linear, self.square = (
            second / q,
            -beta / (2 * s * lead),
            p / (4 * s * lead),
        )
        # Were `_log_rate` to compute these, XLA would not see that its calls are all the same.
        self.slope, self.left_power = 0.5 / s, jnp.where(self.constant == 0, 1.0, 0.0)
        self.units = jnp.array([quantity.at(psi, lam) for quantity in quantities])
        products = jnp.array([g._replace(plus_psi=False).at(psi, lam) for g in quantities])
        self.psi_shares, self.product_shares = psi / self.units, products / self.units
        self.concentrated = beta > 0
        curvature = 2 * s * self.square + 0.5 - 0.25 / s
        self.scale = jnp.sqrt(1 / jnp.maximum(curvature, 0.5))
        floor = jnp.where(second > 0, self.constant, 1.0)
        self.shoulder = jnp.abs(jnp.log(floor)) + jnp.abs(jnp.log(self.square)) + 2

        # log of Γ(s) (Q/2)^(-s) (ψ/2)^(1/2), with Stirling's large terms taken against the offset.
        shared = stirling_error(s) + 0.5 * jnp.log(jnp.pi * psi * lam / s)
        against_peak = beta / 2 * (jnp.log1p(1 / beta) - jnp.log1p(lead**2 / discriminant)) - 0.5
        self.log_peak = shared + jnp.where(
            state.has_peak, against_peak, beta / 2 * jnp.log(lam) - s
        )

    def _log_rate(self, u: Array) -> Array:
        """log(Q / Q at the mode). Past the clip, its leading term is all of it."""
        inner = jnp.clip(u, -700.0, 300.0)
        grown = jnp.exp(inner)
        y = _expm1(inner, grown)
        rise = y * (self.slope + self.square * y)
        raw = self.constant + grown * (self.linear + self.square * grown)
        beyond = (u - inner) * jnp.where(u > 0, 2.0, self.left_power)
        return log_near_one(jnp.where(u < -1, raw, 1 + rise), rise) + beyond

    def log_density(self, u: Array) -> Array:
        return u / 2 - self.shape * self._log_rate(u)

    def decay(self, entries: tuple[int, ...]) -> Array:
        beta, rates = self.state.beta, []
        for a, b in _product_powers([self.quantities[entry] for entry in entries]):
            left = jnp.where(self.state.alpha[1] > 0, 0.5 + a, (a - b) - beta / 2)
            right = jnp.where(beta > -1 - 2 * b, beta - (a - 2 * b - 0.5), 0.0)
            rates.append(jnp.array([left, right]))
        return jnp.min(jnp.array(rates), axis=0)

    def _log_product(self, entry: int, u: Array) -> Array:
        """The log of the product's share of the ratio, with λ at its mean given u."""
        a, b, _, plus_psi = self.quantities[entry]
        value = a * u - b * self._log_rate(u) if b else a * u
        return value + jnp.log(self.product_shares[entry]) if plus_psi else value

    def _log_product_mean(self, entry: int, u: Array) -> Array:
        return self._log_product(entry, u) + log_gamma_ratio(
            self.shape, self.quantities[entry].lam_power
        )

    def log_mean(self, entry: int, u: Array) -> Array:
        value = self._log_product_mean(entry, u)
        if self.quantities[entry].plus_psi:
            return jnp.logaddexp(value, u + jnp.log(self.psi_shares[entry]))
        return value

    def relative_covariance(self, first: int, second: int, u: Array) -> Array:
        b, c = self.quantities[first].lam_power, self.quantities[second].lam_power
        joint = log_gamma_ratio(self.shape, b + c)
        relative = jnp.expm1(
            joint - log_gamma_ratio(self.shape, b) - log_gamma_ratio(self.shape, c)
        )
        for entry in (first, second):
            if self.quantities[entry].plus_psi:
                relative *= jnp.exp(self._log_product_mean(entry, u) - self.log_mean(entry, u))
        return relative

    def draw(self, key: Array, u: Array) -> Member:
        log_ratio = log_gamma_draws(key, jnp.full_like(u, self.shape)) - self._log_rate(u)
        tiny, huge = np.finfo(float).tiny, np.finfo(float).max
        psi, lam = self.psi * jnp.exp(u), self.lam * jnp.exp(log_ratio)
        given = {"psi": jnp.clip(psi, tiny, huge), "lam": jnp.clip(lam, tiny, huge)}
        return jax.vmap(self.complete)(given)

    def power(self, entry: int) -> float | None:
        quantity = self.quantities[entry]
        return None if quantity.lam_power else quantity.psi_power

    def tail(self, entry: int, u: Array, log_ratio: Array, upper: Array) -> tuple[Array, Array]:
        b, stretch = self.quantities[entry].lam_power, jnp.ones(())
        if self.quantities[entry].plus_psi:
            # What is left for the product after ψ; where nothing is, the ratio is surely larger.
            left = -jnp.expm1(u + jnp.log(self.psi_shares[entry]) - log_ratio)
            stretch = jnp.where(left > 0, 1 / left, 0.0)
            log_ratio += jnp.where(left > 0, jnp.log(left), -1e4)
        relative = (log_ratio - self._log_product(entry, u)) / b
        probability, density = gamma_tail(self.shape, relative, upper == (b > 0))
        return probability, density * stretch / abs(b)

    def spread(self, entry: int) -> Array:
        a, b, _, plus_psi = self.quantities[entry]
        own = jnp.sqrt(b**2 / self.shape + (a * self.scale) ** 2)
        if plus_psi:
            return jnp.hypot(self.product_shares[entry] * own, self.psi_shares[entry] * self.scale)
        return own
