"""The density of the parameters at given values."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, Problem, code, judged
from jaxjcp.model.coordinates import Params
from jaxjcp.model.state import State


class DensityKernel(eqx.Module):
    """The log density of one distribution at one point, normalized or not."""

    problem: Problem
    rtol: Array

    def __call__(self, element: tuple[State, Params, Answer | None]) -> Answer:
        """With the log normalizer, give the normalized log density; without it, the log kernel."""
        state, params, normalizer = element
        family = self.problem.family
        flat = family.chart.coordinates.flatten(params)
        member, exponent = family.member(flat), family.space.exponent(state)
        theta, (kernel, rounding) = member["natural"], exponent.at(member)
        measure, more = self.problem.measure.log_density(family, theta, family.slopes(flat))
        status = code(~state.is_valid | jnp.isnan(flat).any(), Status.INVALID)
        if normalizer is None:
            value = kernel + measure + exponent.offset
        else:
            value, status = (
                kernel + measure - normalizer.value,
                jnp.maximum(status, normalizer.status),
            )
        inside = family.contains(flat, member)
        error = jnp.where(inside, (rounding + more) / jnp.maximum(1, jnp.abs(value)), 0.0)
        return judged(jnp.where(inside, value, -jnp.inf), error, self.rtol, status)
