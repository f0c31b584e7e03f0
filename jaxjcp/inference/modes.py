"""The invariant mode (JMAP) and the ordinary one (MAP)."""

from functools import partial
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, Problem, code, judged
from jaxjcp.inference.start import Start
from jaxjcp.inference.target import Target
from jaxjcp.model.state import State
from jaxjcp.numerics.control import update_where
from jaxjcp.numerics.derivatives import jacobian
from jaxjcp.numerics.linalg import times
from jaxjcp.numerics.optimize import MOST_RAYS, Rays, climb, polish, read_rays, scan_axes

Method = Literal["closed form", "newton", "gradient"]

MOST_MODE_DIMENSIONS = 200


class ModeKernel(eqx.Module):
    """The mode of one distribution: of its density, or if `invariant`, of that over |I|^½."""

    problem: Problem
    rtol: Array
    invariant: bool = eqx.field(static=True)
    method: Method = eqx.field(static=True)

    def __call__(self, element: tuple[State, Start | None]) -> Answer:
        """Only a closed form needs no start."""
        state, start = element
        family, invalid = self.problem.family, code(~state.is_valid, Status.INVALID)
        if start is None:
            member, error = family.space.top(state)
            flat = family.chart.read(family.space, member)
            status = jnp.maximum(invalid, code(jnp.isnan(flat), Status.NO_MODE))
            answer = judged(flat, jnp.broadcast_to(error, flat.shape), self.rtol, status)
        else:
            answer = self._searched(self.problem.target(state), start, invalid)
        return answer.map(family.chart.coordinates.unflatten)

    def _searched(self, target: Target, start: Start, invalid: Array) -> Answer:
        frozen, frame = (
            partial(jax.lax.stop_gradient(target).height, invariant=self.invariant),
            start.frame,
        )
        peaks = start.peaks
        if peaks is None and self.problem.is_spiky and self.problem.dimension <= MOST_RAYS:
            peaks = scan_axes(frozen, frame)
        u = start.top if self.method == "newton" else climb(frozen, frame, peaks)

        def look(_: Rays) -> Rays:
            # A climb without end stops where float64 does, so its start is looked from too.
            both = jax.lax.map(lambda x: read_rays(frozen, x), jnp.stack([u, frame.centre]))
            return Rays(both.level[0], both.unbounded.any(), both.surpassed[0])

        # A concave function's interior top is its only one.
        doubtful = ~(jnp.isfinite(start.log_guess) & (self.method == "newton"))
        rays = Rays.falling(len(u))
        if len(u) <= MOST_RAYS or self.method == "newton":
            rays = update_where(doubtful, look, rays)
        no_mode = rays.unbounded | rays.level.all(axis=1).any()
        on_boundary, end = rays.level.any(axis=1), jnp.where(rays.level[:, 1], jnp.inf, -jnp.inf)

        u, covariance, noise = polish(
            partial(target.height, invariant=self.invariant), u, ~on_boundary
        )
        flat = target.params(jnp.where(on_boundary, end, u))

        slopes = jacobian(target.params, u) * ~on_boundary
        sensitivity = jnp.abs(slopes @ covariance @ jacobian(target.theta, u).T)
        error = jnp.abs(times(slopes, noise)) + times(sensitivity, target.state.alpha_rounding)
        lower, upper = self.problem.family.chart.coordinates.bounds.T
        spread = jnp.sqrt(jnp.sum((slopes @ covariance) * slopes, axis=1))
        scale = jnp.maximum(jnp.abs(flat), jnp.where((lower < 0) & (upper > 0), spread, 0.0))
        exact = (error == 0) | on_boundary.any() & ((flat == lower) | (flat == upper))
        error = jnp.where(rays.surpassed, jnp.inf, jnp.where(exact, 0.0, error / scale))
        # An error as large as the spread means that there may be no peak at all.
        error = jnp.where(jnp.max(error) < 1e-2, error, jnp.inf)
        return judged(flat, error, self.rtol, jnp.maximum(invalid, code(no_mode, Status.NO_MODE)))
