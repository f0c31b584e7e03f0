"""The inverse Gaussian's hyperparameters, with α₁α₂ - β² kept free of cancellation."""

from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.model.exponent import Exponent, Plain
from jaxjcp.model.space import Member, NaturalSpace
from jaxjcp.model.state import State
from jaxjcp.numerics.control import select
from jaxjcp.numerics.special import log1p_deficit, product_difference
from jaxjcp.numerics.terms import EPS


def _over(numerator: Array, denominator: Array) -> Array:
    """The ratio where the denominator is positive, and zero elsewhere, with finite gradients."""
    positive = denominator > 0
    return jnp.where(positive, numerator, 0.0) / jnp.where(positive, denominator, 1.0)


class CentredSums(State):
    """(α₁, α₂, β) with the discriminant Δ = α₁α₂ - β², on which propriety and λ depend.

    Δ merges as a sum of terms that are not negative. One is the squared difference of the two
    means α₁/β, each held as a `reference` observation and the `excess` α₁ - β × reference. Tied
    data therefore give exactly zero. `doubt` bounds the error in Δ/α₁ of totals rounded elsewhere.
    """

    alpha: Array
    beta: Array
    discriminant: Array
    reference: Array
    excess: Array
    doubt: Array

    @classmethod
    def from_hyperparameters(cls, alpha: Array, beta: Array) -> Self:
        first, second = alpha[..., 0], alpha[..., 1]
        reference = jax.lax.stop_gradient(jnp.maximum(_over(first, beta), 0.0))
        return cls(
            alpha=alpha,
            beta=beta,
            discriminant=product_difference(first, second, beta, beta),
            reference=reference,
            excess=product_difference(first, jnp.ones_like(beta), beta, reference),
            doubt=jax.lax.stop_gradient(4 * EPS * jnp.abs(second)),
        )

    @classmethod
    def from_observations(
        cls, x: Array, statistic: Callable[[Array], Array], weights: Array
    ) -> Self:
        x = jnp.where((x > 0) & jnp.isfinite(x + 1 / x), x, 1.0)
        count = weights.sum(axis=-1)
        least = jnp.min(jnp.where(weights > 0, x, jnp.inf), axis=-1, initial=jnp.inf)
        reference = jax.lax.stop_gradient(jnp.where(count > 0, least, 0.0))
        offsets = x - reference[..., None]
        excess = jnp.sum(weights * offsets, axis=-1)
        total, shift = count * reference + excess, _over(excess, count)[..., None]
        # Δ = α₁ Σ (x - mean)² / (x mean²)
        relative = _over(offsets - shift, reference[..., None] + shift)
        discriminant = total * jnp.sum(weights * relative**2 / x, axis=-1)
        alpha = jnp.stack([total, jnp.sum(weights / x, axis=-1)], axis=-1)
        return cls(alpha, count, discriminant, reference, excess, jnp.zeros_like(count))

    @classmethod
    def expected(cls, space: NaturalSpace, member: Member) -> Self:
        mu, lam = member["mu"], member["lam"]
        reference = jax.lax.stop_gradient(mu)
        alpha = jnp.array([mu, 1 / mu + 1 / lam])
        return cls(alpha, jnp.ones(()), mu / lam, reference, mu - reference, jnp.zeros(()))

    def scaled(self, weight: Array) -> Self:
        beta = weight * self.beta
        return type(self)(
            weight[..., None] * self.alpha,
            beta,
            weight**2 * self.discriminant,
            jnp.broadcast_to(self.reference, beta.shape),
            weight * self.excess,
            weight * self.doubt,
        )

    def merge(self, other: Self) -> Self:
        a, b = self, other
        a1, b1 = a.alpha[..., 0], b.alpha[..., 0]
        apart = (
            a.beta * b.beta * (a.reference - b.reference) + a.excess * b.beta - b.excess * a.beta
        )
        centred = (
            a1 * _over(b.discriminant, b1)
            + b1 * _over(a.discriminant, a1)
            + _over(apart, a1) * _over(apart, b1)
        )
        raw = a1 * b.alpha[..., 1] + b1 * a.alpha[..., 1] - 2 * a.beta * b.beta
        cross = jnp.where((a1 > 0) & (b1 > 0) & (a.beta > 0) & (b.beta > 0), centred, raw)
        alpha, beta = a.alpha + b.alpha, a.beta + b.beta
        discriminant = a.discriminant + b.discriminant + cross

        # A part outside the cone of data can cancel the other. The sums are then all there is.
        plain = self.from_hyperparameters(alpha, beta)
        cancels = a._is_outside_cone | b._is_outside_cone
        # The smaller reference keeps the excess below α₁, so that it never rounds worse.
        mine = (b.beta == 0) | (a.beta != 0) & (a.reference < b.reference)
        reference = jnp.where(mine, a.reference, b.reference)
        excess = sum(s.excess + s.beta * (s.reference - reference) for s in (a, b))
        return type(self)(
            alpha,
            beta,
            jnp.where(cancels, plain.discriminant, discriminant),
            jnp.where(cancels, plain.reference, reference),
            jnp.where(cancels, plain.excess, excess),
            jnp.where(cancels, plain.doubt, a.doubt + b.doubt),
        )

    @property
    def _is_outside_cone(self) -> Array:
        below = self.discriminant < -self.doubt * self.alpha[..., 0]
        return (self.alpha < 0).any(axis=-1) | (self.beta < 0) | below

    @property
    def has_peak(self) -> Array:
        """Whether the kernel has a maximum."""
        return (self.beta > 0) & (self.alpha[..., 0] > 0) & (self.discriminant > 0)

    @property
    def peak(self) -> tuple[Array, Array]:
        """(ψ, λ) at the kernel's maximum: β/α₁ and α₁β/Δ."""
        psi = self.beta / self.alpha[..., 0]
        return psi, self.beta * (self.alpha[..., 0] / self.discriminant)

    @property
    def status(self) -> Array:
        """Proper iff α₁ > 0, α₂ >= 0 and -1/2 < β < √(α₁α₂)."""
        first, second = self.alpha[..., 0], self.alpha[..., 1]
        proper = (first > 0) & (second >= 0) & (self.beta > -0.5)
        proper &= (self.beta < 0) | (self.discriminant > 0)
        doubtful = (self.beta > 0) & (self.discriminant <= self.doubt * first)
        undecided = jnp.where(doubtful, Status.UNDECIDED.value, Status.OK.value)
        return jnp.where(proper, undecided, Status.IMPROPER.value)

    @property
    def alpha_rounding(self) -> Array:
        """It counts only where the exponent is not centred."""
        return jnp.where(self.has_peak, 0.0, EPS * jnp.abs(self.alpha))

    @property
    def is_tied(self) -> Array:
        return (self.discriminant == 0) & (self.doubt == 0) & (self.beta > 0)


class CentredExponent(Exponent):
    """(β/2) log λ - λQ/2, where Q = α₁ψ² - 2βψ + α₂ = α₁(ψ - β/α₁)² + Δ/α₁."""

    plain: Plain
    state: CentredSums

    @property
    def offset(self) -> Array:
        """The maximum, (β/2)(log λ - 1), if there is one."""
        state = self.state
        return jnp.where(state.has_peak, 0.5 * state.beta * (jnp.log(state.peak[1]) - 1), 0.0)

    def at(self, member: Member) -> tuple[Array, Array]:
        state, psi, lam = self.state, member["psi"], member["lam"]
        best_psi, best_lam = state.peak
        ratio, gap = lam / best_lam, psi - best_psi
        deficit = jnp.where(ratio < 0.5, ratio - 1 - jnp.log(ratio), log1p_deficit(ratio - 1))
        pull = 0.5 * lam * state.alpha[0] * gap
        value = -0.5 * state.beta * deficit - pull * gap
        size = jnp.abs(value) + 2 * jnp.abs(pull) * psi + state.beta * jnp.abs(ratio - 1)
        return select(state.has_peak, (value, EPS * size), self.plain.at(member))
