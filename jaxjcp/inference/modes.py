"""The invariant mode (JMAP) and the ordinary one (MAP)."""

from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, Problem, code, judged
from jaxjcp.inference.start import Start
from jaxjcp.model import measures
from jaxjcp.model.state import State
from jaxjcp.numerics.derivatives import jacobian
from jaxjcp.numerics.linalg import log_abs_det, times
from jaxjcp.numerics.optimize import Objective, climb, polish, read_rays

Method = Literal["closed form", "newton", "gradient"]


class ModeKernel(eqx.Module):
    """The mode of one distribution: of its density, or if `invariant`, of that over |I|^½."""

    problem: Problem
    rtol: Array
    invariant: bool = eqx.field(static=True)
    method: Method = eqx.field(static=True)

    def _objective(self, state: State) -> Objective:
        problem, family = self.problem, self.problem.family

        def objective(u: Array) -> tuple[Array, Array]:
            if self.invariant and isinstance(problem.measure, measures.Jeffreys):
                return problem.log_kernel(state, u)
            value, rounding = problem.log_density(state, u)
            if self.invariant:
                theta, slopes = problem.theta(u), jacobian(problem.theta, u)
                return value - measures.jeffreys.log_density(family, theta, slopes)[0], rounding
            slopes = jacobian(lambda u: problem.params(u)[family.chart.coordinates.free_entries], u)
            return value - log_abs_det(slopes)[0], rounding

        return objective

    def __call__(self, element: tuple[State, Start | None]) -> Answer:
        """Only a closed form needs no start."""
        state, start = element
        invalid = code(~state.is_valid, Status.INVALID)
        if start is None:
            flat = self.problem.family.shortcut(state).jmap()
            status = jnp.maximum(invalid, code(jnp.isnan(flat), Status.NO_MODE))
            answer = judged(flat, jnp.zeros_like(flat), self.rtol, status)
        else:
            answer = self._searched(state, start, invalid)
        return answer.map(self.problem.family.chart.coordinates.unflatten)

    def _searched(self, state: State, start: Start, invalid: Array) -> Answer:
        problem = self.problem
        frozen = jax.lax.stop_gradient(self)._objective(jax.lax.stop_gradient(state))
        frame = start.frame
        u = start.top if self.method == "newton" else climb(frozen, frame)
        # A climb without end stops where float64 does, so growth is looked for from its start too.
        rays = jax.vmap(lambda origin: read_rays(frozen, origin))(jnp.stack([u, frame.centre]))
        # Where Newton's method found a top, a ray that looks level is only falling slowly.
        level = rays.level[0] & ~(jnp.isfinite(start.log_guess) & (self.method == "newton"))
        no_mode = rays.unbounded.any() | level.all(axis=1).any()
        on_boundary = level.any(axis=1)

        u, covariance, noise = polish(self._objective(state), u, ~on_boundary)
        flat = problem.params(jnp.where(on_boundary, jnp.where(level[:, 1], jnp.inf, -jnp.inf), u))

        slopes = jacobian(problem.params, u) * ~on_boundary
        sensitivity = slopes @ covariance @ jacobian(problem.theta, u).T
        error = jnp.abs(times(slopes, noise)) + times(jnp.abs(sensitivity), state.alpha_rounding)
        lower, upper = problem.family.chart.coordinates.bounds.T
        spread = jnp.sqrt(jnp.sum((slopes @ covariance) * slopes, axis=1))
        scale = jnp.maximum(jnp.abs(flat), jnp.where((lower < 0) & (upper > 0), spread, 0.0))
        error = jnp.where(rays.surpassed[0], jnp.inf, jnp.where(error == 0, 0.0, error / scale))
        # An error as large as the spread means that there may be no peak at all.
        error = jnp.where(jnp.max(error) < 1e-2, error, jnp.inf)
        return judged(flat, error, self.rtol, jnp.maximum(invalid, code(no_mode, Status.NO_MODE)))
