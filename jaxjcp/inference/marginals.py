"""One parameter's marginal distribution function and quantiles."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from jaxjcp.errors import Status
from jaxjcp.inference.moments import place_shortcut
from jaxjcp.inference.problem import Answer, Problem, code, excess, judged, retry
from jaxjcp.inference.start import Start
from jaxjcp.model.shortcut import Shortcut
from jaxjcp.model.state import State
from jaxjcp.numerics.linalg import times
from jaxjcp.numerics.panels import Panels, Table
from jaxjcp.numerics.roots import solve_increasing
from jaxjcp.numerics.rule import MOST_PASSES, run_placed, tabulate
from jaxjcp.numerics.survey import Placement, Tolerance
from jaxjcp.numerics.terms import EPS, Terms, point_terms
from jaxjcp.numerics.trapezoid import Trapezoid

Estimate = tuple[Array, Array]
"""A value and its error."""


class _Marginal(NamedTuple):
    """A parameter's law. `quantile` takes a tail's probability, and whether it is the upper one."""

    cdf: Callable[[Array], Estimate]
    quantile: Callable[[Array, Array], Estimate]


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
                marginal = _by_shortcut(shortcut, self.fixed_entry, tolerance)
            else:
                marginal = _by_chart(self.problem, state, start, normalizer, self.entry, tolerance)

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

        zeros = jnp.zeros_like(points.values)
        nothing = Answer(zeros, zeros, zeros.astype(jnp.int8))
        return retry(attempt, (nothing, jax.lax.stop_gradient(0.1 * self.rtol)), 2)[0]


def _by_shortcut(shortcut: Shortcut, entry: int, tolerance: Tolerance) -> _Marginal:
    """The marginal of a parameter that is its unit times a positive ratio."""

    def density(u: Array, _: Array) -> Terms:
        return point_terms(shortcut.log_density(u)[None], jnp.ones(1))

    placement, live = place_shortcut(shortcut, density, [()], tolerance)
    unit, power = shortcut.units[entry], shortcut.power(entry)
    if power is None:
        tail, locate = _mixed(shortcut, entry, placement, tolerance)
    else:
        table = Table(placement, run_placed(density, Panels.empty(), placement, tolerance, live))

        def tail(log_ratio: Array, upper: Array) -> Estimate:
            below, error = table.cdf(log_ratio / power)
            return jnp.where(upper == (power > 0), 1 - below, below), error

        def locate(probability: Array, upper: Array) -> Estimate:
            u, error = table.quantile(probability, upper == (power > 0))
            return power * u, abs(power) * error

    def cdf(value: Array) -> Estimate:
        ratio = value / unit
        inside = (ratio > 0) & (ratio < jnp.inf)
        probability, error = tail(jnp.log(jnp.where(inside, ratio, 1.0)), unit < 0)
        return jnp.where(inside, probability, (ratio > 0) == (unit > 0)), error

    def quantile(probability: Array, upper: Array) -> Estimate:
        larger = upper == (unit > 0)
        log_ratio, error = locate(jnp.where(probability == 0, 0.5, probability), larger)
        log_ratio = jnp.where(probability == 0, jnp.where(larger, jnp.inf, -jnp.inf), log_ratio)
        half = jnp.exp(log_ratio / 2)
        value = unit * half * half
        # Beyond the range of float64, zero and infinity are the nearest numbers.
        return value, jnp.where(jnp.isfinite(value) & (value != 0) | (error > 1), error, 0.0)

    return _Marginal(cdf, quantile)


def _mixed(
    shortcut: Shortcut, entry: int, placement: Placement, tolerance: Tolerance
) -> tuple[Callable[[Array, Array], Estimate], Callable[[Array, Array], Estimate]]:
    """A log ratio's tail probability and its inverse, from its closed-form law given u."""
    placement = placement._replace(
        log_total=placement.log_total.repeat(3), log_error=placement.log_error.repeat(3)
    )
    # The third term is the density. Its accuracy matters only to derivatives.
    floor = tolerance.log_allowed(placement.log_total) + jnp.array([0.0, 0.0, 1.0])
    floor -= jnp.array([0.0, 0.0, 1.0]) * jnp.log(shortcut.spread(entry))

    def integrals(log_ratio: Array, upper: Array) -> tuple[Array, Array, Array]:
        def integrand(u: Array, _: Array) -> Terms:
            factors = jnp.array([jnp.ones(()), *shortcut.tail(entry, u, log_ratio, upper)])
            return point_terms(shortcut.log_density(u), factors)

        rule, live = Trapezoid.start(3, MOST_PASSES[1]), jnp.ones(3, bool)
        rule = run_placed(integrand, rule, placement, tolerance._replace(log_floor=floor), live)
        result = rule.result(placement, jnp.zeros(()), jnp.zeros(3, jnp.int32))
        _, probability, density = result.factor / result.factor[0]
        error = (result.error[1] + probability * result.error[0]) / result.factor[0]
        return probability, density, error

    def tail(log_ratio: Array, upper: Array) -> Estimate:
        probability, _, error = integrals(log_ratio, upper)
        return jnp.minimum(probability, 1.0), error

    def locate(wanted: Array, upper: Array) -> Estimate:
        side, spread = jnp.where(upper, -1.0, 1.0), shortcut.spread(entry)

        def residual(log_ratio: Array) -> tuple[Array, Array, Array]:
            probability, density, error = integrals(log_ratio, upper)
            return side * jnp.log(probability / wanted), density / probability, error / density

        guess = jax.lax.stop_gradient(side * spread * ndtri(wanted))
        root = solve_increasing(residual, guess, spread, extra=jnp.zeros(()))
        return root.x, root.error + root.extra

    return tail, locate


def _by_chart(
    problem: Problem,
    state: State,
    start: Start,
    normalizer: Answer,
    entry: Array,
    tolerance: Tolerance,
) -> _Marginal:
    """Integrate over a parameter's level sets, each labelled by where it crosses one line.

    The line runs through the frame's centre, and the parameter increases along it. If the
    parameter is a function of one coordinate, its level sets are simply the inner lines.
    """
    bases = problem.grid.bases
    basis = jnp.asarray(bases)[entry]
    frame = start.frame.in_basis(jnp.asarray(np.linalg.inv(bases))[entry])
    centre, scale = frame.centre[0], frame.root[0, 0]
    is_coordinate = problem.grid.is_box and problem.grid == problem.family.chart.coordinates
    is_coordinate = is_coordinate and problem.family.chart.name != "mean"

    def parameter(r: Array, others: Array = frame.centre[1:]) -> tuple[Array, Array]:
        def along(r: Array) -> Array:
            return problem.params(times(basis, jnp.append(r, others)))[entry]

        return jax.jvp(along, (r,), (jnp.ones(()),))

    def crossing(target: Array, others: Array, guess: Array) -> tuple[Array, Array, Array]:
        """Where the parameter is `target`, the error of that place, and the slope there."""
        size = jax.lax.stop_gradient(parameter(guess)[1] * scale)

        def residual(r: Array) -> tuple[Array, Array, None]:
            # On an asinh scale an exponential is nearly straight.
            value, slope = parameter(r, others)
            gap = (value - target) / size
            return jnp.arcsinh(gap), slope / size / jnp.hypot(1.0, gap), None

        root = solve_increasing(residual, guess, scale)
        slope = parameter(root.x, others)[1]
        return root.x, root.error + EPS * jnp.abs(target) / slope, slope

    def fn(v: Array) -> Terms:
        if is_coordinate or len(v) == 1:
            log, rounding = problem.log_density(state, times(basis, v))
            return point_terms(log[None], jnp.ones(1), rounding)
        target, slope_on_line = parameter(v[0])
        r, error, slope = crossing(target, v[1:], v[0])
        log, rounding = problem.log_density(state, times(basis, v.at[0].set(r)))
        log = jnp.where(error < jnp.inf, log + jnp.log(slope_on_line / slope), jnp.nan)
        return point_terms(log[None], jnp.ones(1), rounding + error / scale)

    table = tabulate(fn, frame, jax.lax.stop_gradient(normalizer.value)[None], tolerance)
    # Any mass that the level sets missed shows against the normalizer.
    missed = jnp.abs(table.log_total - normalizer.value)
    missed = jnp.where(missed < 2 * normalizer.error + 20 * tolerance.rtol, 0.0, jnp.inf)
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
        return jnp.where(below, 0.0, jnp.where(above, 1.0, probability)), error + missed

    def quantile(probability: Array, upper: Array) -> Estimate:
        r, error = table.quantile(jnp.where(probability == 0, 0.5, probability), upper)
        value, slope = parameter(r)
        signed = jnp.where(lowest * highest < 0, slope * table.placement.scale / 2, 0.0)
        error = slope * error / jnp.maximum(jnp.abs(value), signed) + missed
        bound = parameter(jnp.where(upper, jnp.inf, -jnp.inf))[0] if not is_coordinate else None
        bound = jnp.where(upper, highest, lowest) if bound is None else bound
        return jnp.where(probability == 0, bound, value), error

    return _Marginal(cdf, quantile)
