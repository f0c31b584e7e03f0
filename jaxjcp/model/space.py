"""The natural parameter's space, and what the log-partition function implies on it."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.model.coordinates import Coordinates, ordinary_point
from jaxjcp.numerics.derivatives import hessian, jacobian
from jaxjcp.numerics.linalg import half_log_det, inverse, times
from jaxjcp.numerics.newton import Ascent, Local, ascend
from jaxjcp.numerics.terms import EPS

Member = dict[str, Array]
"""One law of a family: θ under "natural", and a built-in family's parameters under their names.

Those hold digits that θ may not, as for a normal far from zero, and limits such as `probs` = 1.
"""


class NaturalSpace(eqx.Module):
    """The log-partition function φ on its domain. Every method handles one point."""

    @property
    @abc.abstractmethod
    def domain(self) -> Coordinates:
        """θ's range."""

    @abc.abstractmethod
    def log_partition(self, theta: Array) -> Array:
        """φ(θ)."""

    @property
    def free_dimension(self) -> int:
        """The number of free parameters, which is less than θ's length on a built-in curve."""
        return self.domain.size

    def member(self, theta: Array) -> Member:
        """The member of the family at θ."""
        return {"natural": theta}

    def contains(self, theta: Array) -> Array:
        """Whether θ is in the domain, and on the curve if a built-in family keeps to one."""
        nearest = self.member(theta)["natural"]
        on_curve = jnp.abs(nearest - theta) <= 1e-6 * jnp.abs(theta) + 1e-12 * jnp.abs(theta).max()
        return self.domain.contains(theta) & (on_curve.all() | (self.free_dimension == len(theta)))

    def mean(self, theta: Array) -> Array:
        """∇φ(θ), the statistic's mean."""
        return jacobian(self.log_partition, theta)

    def variance(self, theta: Array) -> Array:
        """∇²φ(θ), the statistic's covariance."""
        return jnp.asarray(hessian(self.log_partition, theta))

    def half_log_det_variance(self, theta: Array) -> tuple[Array, Array]:
        """½ log det ∇²φ(θ), and how much its formula magnifies rounding."""
        return half_log_det(hessian(self.log_partition, theta))

    def maximize(self, alpha: Array, beta: Array) -> Ascent:
        """Climb α·θ - βφ(θ) by damped Newton. Where β > 0 its top solves ∇φ(θ) = α/β."""

        def local(theta: Array) -> Local:
            partition, mean = beta * self.log_partition(theta), beta * self.mean(theta)
            value = jnp.sum(alpha * theta) - partition
            return Local(
                value=jnp.where(self.domain.contains(theta), value, jnp.nan),
                value_rounding=EPS * (jnp.sum(jnp.abs(alpha * theta)) + jnp.abs(partition)),
                gradient=alpha - mean,
                gradient_rounding=EPS * (jnp.abs(alpha) + jnp.abs(mean)),
                curvature=jnp.where(beta == 0, 1.0, jnp.abs(beta)) * self.variance(theta),
            )

        start = self.domain.constrain(jnp.asarray(ordinary_point(self.domain.size)))
        return ascend(local, start)

    def with_mean(self, mean: Array) -> Array:
        """The θ at which ∇φ(θ) is this mean, or NaN if there is none. It has no derivative."""

        def polish(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            steps, _, theta = state
            step = times(inverse(self.variance(theta)), mean - self.mean(theta))
            return steps + 1, theta, theta + step

        def unfinished(state: tuple[Array, Array, Array]) -> Array:
            steps, before, theta = state
            return (steps < 40) & ~jnp.all(jnp.abs(theta - before) < 1e-14 * jnp.abs(theta))

        # The climb may end early, where φ rounds more than it seems to or the mean is tiny.
        top = self.maximize(mean, jnp.ones(())).x
        first = jnp.int32(0), top * jnp.nan, top
        _, before, theta = jax.lax.while_loop(unfinished, polish, first)
        return jnp.where(self._is_short(before, theta), theta, jnp.nan)

    def is_interior(self, ascent: Ascent) -> Array:
        """Whether a climb ended at a top, and not on its way to a boundary."""
        return ascent.converged & self._is_short(ascent.x, ascent.x + ascent.step)

    def _is_short(self, start: Array, end: Array) -> Array:
        """Whether a step is small beside its distance from the domain's boundary."""
        here, there = map(self.domain.unconstrain, (start, end))
        return jnp.all(jnp.abs(there - here) < 1e-4 * (1 + jnp.abs(here)))
