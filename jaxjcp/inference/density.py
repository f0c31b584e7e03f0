"""The density of the parameters at given values."""

from functools import partial

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, Problem, code, judged
from jaxjcp.model import measures
from jaxjcp.model.coordinates import Params
from jaxjcp.model.state import State


class DensityKernel(eqx.Module):
    """The log density of one distribution at one point: if `invariant`, against Jeffreys' measure.

    With `limits`, a point on the boundary that is still a law counts as just inside.
    """

    problem: Problem
    rtol: Array
    invariant: bool = eqx.field(static=True, default=False)
    limits: bool = eqx.field(static=True, default=False)

    def __call__(self, element: tuple[State, Params, Answer | None]) -> Answer:
        """With the log normalizer, give the normalized log density; without it, the log kernel."""
        state, params, normalizer = element
        family = self.problem.family
        flat = family.chart.coordinates.flatten(params)
        flat = family.chart.nudged(family.space, flat) if self.limits else flat
        path, origin = partial(family.displaced, flat), jnp.zeros(self.problem.dimension)
        log_density, offset = self.problem.density(state)
        value, rounding = log_density(path, origin)
        if self.invariant:
            value -= measures.jeffreys.log_density(family, path, origin)[0]
        status = code(~state.is_valid | jnp.isnan(flat).any(), Status.INVALID)
        if normalizer is None:
            value += offset
        else:
            value, status = value - normalizer.value, jnp.maximum(status, normalizer.status)
        member = family.member(flat)
        inside = family.contains(flat, member)
        resolved = family.chart.resolves(family.space, flat, member["natural"])
        rounding = jnp.where(resolved, rounding, jnp.inf)
        error = jnp.where(
            inside & (value != -jnp.inf), rounding / jnp.maximum(1, jnp.abs(value)), 0.0
        )
        return judged(jnp.where(inside, value, -jnp.inf), error, self.rtol, status)
