"""One distribution as a density over unconstrained coordinates u."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.inference.problem import Problem
from jaxjcp.model.exponent import Centred, Exponent
from jaxjcp.model.state import State
from jaxjcp.numerics.derivatives import jacobian


class Target(eqx.Module):
    """What the rules and the optimizers work on. Its logs leave out the exponent's offset."""

    problem: Problem
    state: State
    exponent: eqx.AbstractVar[Exponent]

    @staticmethod
    def of(problem: Problem, state: State) -> "Target":
        """In the family's own coordinates if they serve, or else in those of the parameters."""
        exponent = problem.family.space.exponent(state)
        if problem.is_centred:
            assert isinstance(exponent, Centred)
            return CentredTarget(problem, state, exponent)
        return ChartTarget(problem, state, exponent)

    @property
    def is_rugged(self) -> bool:
        """Whether the density is known to have several peaks along a line, none of them narrow."""
        return self.problem.is_centred and self.problem.family.space.is_rugged

    @abc.abstractmethod
    def params(self, u: Array) -> Array:
        """The flat parameters."""

    @abc.abstractmethod
    def theta(self, u: Array) -> Array:
        """θ."""

    @abc.abstractmethod
    def log_kernel(self, u: Array) -> tuple[Array, Array]:
        """α·θ - βφ(θ), and its rounding error."""

    @abc.abstractmethod
    def log_density(self, u: Array) -> tuple[Array, Array]:
        """The unnormalized log density of u, and its rounding error."""

    @abc.abstractmethod
    def basis(self, entry: Array) -> tuple[Array, Array]:
        """A basis of unit volume whose first vector raises a parameter, and its inverse."""

    @property
    @abc.abstractmethod
    def is_aligned(self) -> bool:
        """Whether each parameter is constant along the other vectors of its basis."""


class ChartTarget(Target):
    """u is the unconstrained form of the parameters."""

    exponent: Exponent

    def params(self, u: Array) -> Array:
        return self.problem.family.chart.at(self.problem.family.space, u)[0]

    def theta(self, u: Array) -> Array:
        return self.problem.family.chart.at(self.problem.family.space, u)[1]

    def log_kernel(self, u: Array) -> tuple[Array, Array]:
        family, grid = self.problem.family, self.problem.grid
        flat, theta = family.chart.at(family.space, u)
        value, rounding = self.exponent.at(family.chart.member(family.space, flat, theta))
        return value, rounding + self.exponent.blur(theta, value) + grid.rounding(grid.constrain(u))

    def log_density(self, u: Array) -> tuple[Array, Array]:
        problem = self.problem
        kernel, rounding = self.log_kernel(u)
        measure, more = problem.measure.log_density(
            problem.family, self.theta(u), jacobian(self.theta, u)
        )
        # Close to a bound such as 1, the tail's continuation is better than its rounded values.
        blurred = problem.grid.rounding(problem.grid.constrain(u)) > 1e-5
        return jnp.where(blurred, jnp.nan, kernel + measure), rounding + more

    def basis(self, entry: Array) -> tuple[Array, Array]:
        bases = self.problem.grid.bases
        return jnp.asarray(bases)[entry], jnp.asarray(np.linalg.inv(bases))[entry]

    @property
    def is_aligned(self) -> bool:
        grid = self.problem.grid
        return grid.is_box and grid == self.problem.family.chart.coordinates


class CentredTarget(Target):
    """u is a built-in family's own w."""

    exponent: Centred

    def params(self, u: Array) -> Array:
        family = self.problem.family
        return family.chart.read(family.space, self.exponent.member(u))

    def theta(self, u: Array) -> Array:
        return self.exponent.member(u)["natural"]

    def log_kernel(self, u: Array) -> tuple[Array, Array]:
        value, rounding = self.exponent.drop(u)
        return jnp.where(self.exponent.has_centre, value, jnp.nan), rounding

    def log_density(self, u: Array) -> tuple[Array, Array]:
        (kernel, rounding), (measure, more) = self.log_kernel(u), self.exponent.log_jeffreys(u)
        # So far down, a tail's own slope is lost in rounding, and would look like a plateau.
        return jnp.where(kernel < -1e11, -jnp.inf, kernel + measure), rounding + more

    def basis(self, entry: Array) -> tuple[Array, Array]:
        """The parameter replaces the coordinate that moves it most, so narrow ones stay whole."""
        scales = self.exponent.scales
        slopes = jax.lax.stop_gradient(jacobian(self.params, jnp.zeros_like(scales))[entry])
        pivot, axes = jnp.argmax(jnp.abs(slopes) * scales), jnp.arange(len(scales))
        order = jnp.where(axes == 0, pivot, jnp.where(axes == pivot, 0, axes))
        swap, sign = jnp.eye(len(scales))[order], jnp.sign(slopes[pivot])
        row = slopes / jnp.abs(slopes[pivot])
        return swap.at[pivot].set(sign * jnp.where(axes == 0, 1, -row[order])), swap.at[0].set(row)

    @property
    def is_aligned(self) -> bool:
        return True
