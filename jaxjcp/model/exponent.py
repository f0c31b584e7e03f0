"""The exponent α·θ - βφ(θ) of one prior, in forms that keep its digits."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.model.space import Member, NaturalSpace
from jaxjcp.model.state import State
from jaxjcp.numerics.control import select
from jaxjcp.numerics.linalg import dot
from jaxjcp.numerics.terms import EPS


class Exponent(eqx.Module):
    """α·θ - βφ(θ) for one state."""

    @property
    @abc.abstractmethod
    def offset(self) -> Array:
        """A constant that `at` leaves out, since it would cost digits."""

    @abc.abstractmethod
    def at(self, member: Member) -> tuple[Array, Array]:
        """The exponent less `offset`, and its rounding error."""

    def blur(self, theta: Array, value: Array) -> Array:
        """What an ulp in θ does to a value of `at`, if its rounding error leaves that out."""
        return jnp.zeros(())


class Plain(Exponent):
    """The exponent as it is written. Its terms grow with β, and so does their rounding."""

    space: NaturalSpace
    state: State

    @property
    def offset(self) -> Array:
        return jnp.zeros(())

    def at(self, member: Member) -> tuple[Array, Array]:
        state, theta = self.state, member["natural"]
        partition = state.beta * self.space.log_partition(theta)
        value = dot(state.alpha, theta) - partition
        rounding = dot(state.alpha_rounding, jnp.abs(theta))
        # Even where φ is near zero, the terms inside it are of order one.
        return value, rounding + EPS * (jnp.abs(partition) / 2 + 2 * jnp.abs(state.beta))


class Centred(Exponent):
    """The exponent in a built-in family's own coordinates w, which are zero in the JCP's bulk.

    They resolve a peak too narrow for the parameters' float64 spacing. There is a centre wherever
    the JCP is proper; where there is none, the exponent is the `plain` one.
    """

    plain: Plain
    has_centre: Array
    height: Array
    """The exponent at w = 0."""
    scales: Array
    """Rough standard deviations of w."""

    @abc.abstractmethod
    def locate(self, member: Member) -> Array:
        """A member's w."""

    @abc.abstractmethod
    def member(self, w: Array) -> Member:
        """The inverse of `locate`."""

    def members(self, *coordinates: Array) -> Member:
        """Members along a first axis, from a vector for each coordinate of w."""
        return jax.vmap(self.member, 1)(jnp.stack(coordinates))

    @abc.abstractmethod
    def drop(self, w: Array) -> tuple[Array, Array]:
        """The exponent less `height`, and its rounding error."""

    @abc.abstractmethod
    def log_jeffreys(self, w: Array) -> tuple[Array, Array]:
        """½ log det I(w), and its rounding error."""

    @property
    def offset(self) -> Array:
        return jnp.where(self.has_centre, self.height, 0.0)

    def at(self, member: Member) -> tuple[Array, Array]:
        return select(self.has_centre, self.drop(self.locate(member)), self.plain.at(member))

    def blur(self, theta: Array, value: Array) -> Array:
        """The slope is about √(2 × drop) per standard deviation, and that is 1/√(β ∇²φ)."""
        spreads = jnp.sqrt(jnp.abs(jnp.diag(self.plain.space.variance(theta))))
        steepness = jnp.sqrt(2 * jnp.abs(self.plain.state.beta * value))
        return EPS * steepness * dot(jnp.abs(theta), spreads)
