"""One parameter's marginal distribution function and quantiles."""

from typing import Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.level_sets import level_set_marginal
from jaxjcp.inference.problem import Answer, Estimate, Problem, code, excess, judged, retry
from jaxjcp.inference.reduced import reduced_marginal
from jaxjcp.inference.start import Start
from jaxjcp.model.state import State
from jaxjcp.numerics.placement import Tolerance


class Points(NamedTuple):
    """Where to evaluate. For quantiles, each value is a tail's probability, and `upper` its side."""

    values: Array
    upper: Array


class MarginalKernel(eqx.Module):
    """The CDF or the quantiles of one entry of the parameters, for one distribution.

    A shortcut's entries have their own formulas, so there `entry` is compiled in as `fixed_entry`.
    Only the first `count` points matter, so that few lengths need compiling.
    """

    problem: Problem
    rtol: Array
    entry: Array
    count: Array
    fixed_entry: int | None = eqx.field(static=True)
    question: Literal["cdf", "quantile"] = eqx.field(static=True)

    def __call__(self, element: tuple[State, Start | None, Answer | None, Points]) -> Answer:
        """Off a shortcut, this needs the start and the log normalizer."""
        state, start, normalizer, points = element
        asked = jnp.arange(len(points.values)) < self.count
        share = jnp.ones(())
        if self.question == "quantile":
            share = jnp.min(jnp.where(asked & (points.values > 0), points.values, 0.5))
        if normalizer is None:
            status = self.problem.known_status(state)[0]
        else:
            status = jnp.where(normalizer.status > Status.INACCURATE.value, normalizer.status, 0)

        def attempt(_: Array, previous: tuple[Answer, Array]) -> tuple[tuple[Answer, Array], Array]:
            tolerance = Tolerance(previous[1], jnp.full(1, -jnp.inf), jax.lax.stop_gradient(share))
            if start is None or normalizer is None:
                assert self.fixed_entry is not None
                shortcut = self.problem.family.shortcut(state)
                marginal = reduced_marginal(shortcut, self.fixed_entry, tolerance)
            else:
                marginal = level_set_marginal(
                    self.problem, state, start, normalizer, self.entry, tolerance
                )

            def fill(index: Array, results: Estimate) -> Estimate:
                point = jnp.where(status == 0, points.values[index], jnp.nan)
                if self.question == "cdf":
                    value, error = marginal.cdf(point)
                else:
                    value, error = marginal.quantile(point, points.upper[index])
                return results[0].at[index].set(value), results[1].at[index].set(error)

            zeros = jnp.zeros_like(points.values)
            value, error = jax.lax.fori_loop(0, self.count, fill, (zeros, zeros))
            outcome = jnp.maximum(status, code(jnp.isnan(points.values), Status.INVALID))
            answer = judged(value, error, self.rtol, outcome)
            shortfall = excess([answer], self.rtol)
            return (answer, previous[1] / (4 * shortfall)), (shortfall > 1) & (shortfall < 1e4)

        nothing = Answer.nothing(points.values.shape)
        return retry(attempt, (nothing, jax.lax.stop_gradient(0.1 * self.rtol)), 2)[0]
