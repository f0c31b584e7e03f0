"""The marginal of one parameter of a family that declares nothing."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.inference.problem import Estimate, Marginal, Problem
from jaxjcp.inference.start import Start
from jaxjcp.model.state import State
from jaxjcp.numerics.placement import Tolerance
from jaxjcp.numerics.roots import solve_increasing
from jaxjcp.numerics.rule import tabulate
from jaxjcp.numerics.terms import EPS, Point


def level_set_marginal(
    problem: Problem,
    state: State,
    start: Start,
    entry: Array,
    tolerance: Tolerance,
) -> Marginal:
    """Integrate over a parameter's level sets, each labelled by where it crosses one line.

    The line runs through the frame's centre, and the parameter increases along it. If the
    parameter is a function of one coordinate, its level sets are simply the inner lines.
    """
    bases = problem.grid.bases
    basis = jnp.asarray(bases)[entry]
    frame = start.frame.in_basis(jnp.asarray(np.linalg.inv(bases))[entry])
    centre, scale = frame.centre[0], frame.root[0, 0]
    is_coordinate = problem.grid.is_box and problem.grid == problem.family.chart.coordinates

    def point(r: Array, others: Iterable[Array]) -> Array:
        v = [r, *others]
        # Selecting, since zero times an infinite coordinate would be NaN.
        return jnp.stack(
            [
                sum(jnp.where(b == 0, 0.0, b * x) for b, x in zip(row, v, strict=True))
                for row in basis
            ]
        )

    def parameter(r: Array, others: Array = frame.centre[1:]) -> tuple[Array, Array]:
        def along(r: Array) -> Array:
            return problem.params(point(r, others))[entry]

        return jax.jvp(along, (r,), (jnp.ones(()),))

    def crossing(target: Array, others: Array, guess: Array) -> tuple[Array, Array, Array]:
        """Where the parameter is `target`, the error of that place, and the slope there."""
        size = jax.lax.stop_gradient(parameter(guess)[1] * scale)

        def residual(r: Array) -> tuple[Array, Array, Array]:
            # On an asinh scale an exponential is nearly straight.
            value, slope = parameter(r, others)
            gap = (value - target) / size
            return (
                jnp.arcsinh(gap),
                slope / size / jnp.hypot(1.0, gap),
                EPS * jnp.abs(target / size),
            )

        root = solve_increasing(residual, guess, scale)
        slope = parameter(root.x, others)[1]
        return root.x, root.error, slope

    def integrand(label: Array, *others: Array) -> Point:
        r, stretch, blur = label, jnp.zeros(()), jnp.zeros(())
        if others and not is_coordinate:
            target, slope_on_line = parameter(label)
            r, error, slope = crossing(target, jnp.stack(others), label)
            stretch, blur = jnp.log(slope_on_line / slope), error / scale
        log, rounding = problem.log_density(state, point(r, others))
        return Point(
            [jnp.where(blur < jnp.inf, log + stretch, jnp.nan)], [jnp.ones(())], rounding + blur
        )

    table = tabulate(integrand, frame, start.log_guess[None], tolerance)
    lowest, highest = jnp.asarray(problem.family.chart.coordinates.bounds)[entry]
    ends = table.placement.position(table.placement.limits)[0]

    def cdf(value: Array) -> Estimate:
        if is_coordinate:
            r = problem.grid.unconstrain(jnp.full(problem.grid.size, value))[entry]
            below, above = value <= lowest, value >= highest
        else:
            below, above = value <= parameter(ends[0])[0], value >= parameter(ends[1])[0]
            r, error, _ = crossing(
                value, frame.centre[1:], jnp.where(below | above, jnp.nan, centre)
            )
            r = jnp.where(error < jnp.inf, r, jnp.nan)
        probability, error = table.cdf(jnp.where(below | above, centre, r))
        return jnp.where(below, 0.0, jnp.where(above, 1.0, probability)), error

    def quantile(probability: Array, upper: Array) -> Estimate:
        r, error = table.quantile(jnp.where(probability == 0, 0.5, probability), upper)
        value, slope = parameter(r)
        signed = jnp.where(lowest * highest < 0, slope * table.placement.scale / 2, 0.0)
        error = slope * error / jnp.maximum(jnp.abs(value), signed)
        bound = parameter(jnp.where(upper, jnp.inf, -jnp.inf))[0]
        return jnp.where(probability == 0, bound, value), error

    return Marginal(cdf, quantile, table.log_mass)
