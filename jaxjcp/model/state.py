"""How a prior stores its hyperparameters, so that updating is a merge that loses little."""

import abc
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.model.space import Member, NaturalSpace
from jaxjcp.numerics.terms import EPS


class State(eqx.Module):
    """A pair (α, β), held in whatever form keeps its digits. Every leaf begins with the batch axes.

    `alpha` and `beta` are views. Construction and `merge` broadcast.
    """

    alpha: eqx.AbstractVar[Array]
    beta: eqx.AbstractVar[Array]

    @classmethod
    @abc.abstractmethod
    def from_hyperparameters(cls, alpha: Array, beta: Array) -> Self:
        """The state of (α, β)."""

    @classmethod
    def from_observations(
        cls, x: Array, statistic: Callable[[Array], Array], weights: Array
    ) -> Self:
        """The state of weighted observations, unless the definition summarizes them itself."""
        raise NotImplementedError

    @classmethod
    @abc.abstractmethod
    def expected(cls, space: NaturalSpace, member: Member) -> Self:
        """The state of (∇φ(θ), 1) at one member: an observation as it is on average."""

    @abc.abstractmethod
    def scaled(self, weight: Array) -> Self:
        """The state of (wα, wβ), for w >= 0."""

    @abc.abstractmethod
    def merge(self, other: Self) -> Self:
        """The state of the two pairs' sum."""

    @property
    def alpha_rounding(self) -> Array:
        """The error in α that reaches the kernel."""
        return jnp.zeros_like(self.alpha)

    @property
    @abc.abstractmethod
    def is_tied(self) -> Array:
        """Whether this is known to be the sum of identical observations, and nothing else."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the batch."""
        return self.beta.shape

    @property
    def is_valid(self) -> Array:
        """Whether the hyperparameters are finite."""
        return jnp.isfinite(self.alpha).all(axis=-1) & jnp.isfinite(self.beta)


class RawSums(State):
    """α and β as they are, for a family whose sums do not cancel, or of which only φ is known.

    `magnitude` is Σ|t|, which bounds α's rounding. `least` and `greatest` are the range of t. They
    tell tied data from data so nearly tied that the sums are the same.
    """

    alpha: Array
    beta: Array
    magnitude: Array
    least: Array
    greatest: Array

    @classmethod
    def from_hyperparameters(cls, alpha: Array, beta: Array) -> Self:
        empty = (alpha == 0) & (beta == 0)[..., None]
        least = jnp.where(empty, jnp.inf, -jnp.inf)
        return cls(alpha, beta, jax.lax.stop_gradient(jnp.abs(alpha)), least, -least)

    @classmethod
    def from_observations(
        cls, x: Array, statistic: Callable[[Array], Array], weights: Array
    ) -> Self:
        t, w = statistic(x), weights[..., None]
        fixed = jax.lax.stop_gradient(t)
        return cls(
            alpha=jnp.sum(w * t, axis=-2),
            beta=jnp.sum(weights, axis=-1),
            magnitude=jnp.sum(jax.lax.stop_gradient(w) * jnp.abs(fixed), axis=-2),
            least=jnp.min(jnp.where(w > 0, fixed, jnp.inf), axis=-2, initial=jnp.inf),
            greatest=jnp.max(jnp.where(w > 0, fixed, -jnp.inf), axis=-2, initial=-jnp.inf),
        )

    @classmethod
    def expected(cls, space: NaturalSpace, member: Member) -> Self:
        return cls.from_hyperparameters(space.mean(member["natural"]), jnp.ones(()))

    def scaled(self, weight: Array) -> Self:
        return self.from_hyperparameters(weight[..., None] * self.alpha, weight * self.beta)

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.alpha + other.alpha,
            self.beta + other.beta,
            self.magnitude + other.magnitude,
            jnp.minimum(self.least, other.least),
            jnp.maximum(self.greatest, other.greatest),
        )

    @property
    def alpha_rounding(self) -> Array:
        return EPS / 2 * self.magnitude

    @property
    def is_tied(self) -> Array:
        return jnp.all(self.least == self.greatest, axis=-1)
