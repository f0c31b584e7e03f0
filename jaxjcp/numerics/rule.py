"""The general rule: lines nested in lines, each surveyed and then integrated."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.numerics.control import repeat_while, select, update_where, varying_like
from jaxjcp.numerics.linalg import cholesky
from jaxjcp.numerics.panels import Panels, Table
from jaxjcp.numerics.survey import NODES, Placement, Survey, Tolerance
from jaxjcp.numerics.terms import Integrand, Terms, evaluate
from jaxjcp.numerics.trapezoid import Trapezoid

MOST_DIMENSIONS = 3
MOST_PASSES = {1: 2048, 2: 32, 3: 8}
"""The refinement of each line, by the number of dimensions: the cost is their product."""
_OUTER_SURVEY_PASSES = 40
_INNER_SURVEY_PASSES = 14

Rule = TypeVar("Rule", Trapezoid, Panels)


class Frame(NamedTuple):
    """A first guess at a density's centre, and a lower triangular root of its covariance."""

    centre: Array
    root: Array

    def in_basis(self, change: Array) -> "Frame":
        """The frame for the coordinates `change @ u`."""
        root = change @ self.root
        return Frame(change @ self.centre, cholesky(root @ root.T))


def run_placed(
    integrand: Integrand, rule: Rule, placement: Placement, tolerance: Tolerance, live: Array
) -> Rule:
    """Run a rule to its end on a line whose placement is known."""

    def step(rule: Rule) -> Rule:
        x, widths = jax.lax.stop_gradient(rule.nodes(placement))
        terms = evaluate(integrand, x, jnp.full((len(live), NODES), -jnp.inf))
        return rule.absorb(terms, widths, placement, tolerance, live)

    return jax.lax.while_loop(lambda rule: ~rule.done, step, rule)


def _run_surveyed(
    integrand: Integrand, rule: Rule, survey: Survey, tolerance: Tolerance, survey_passes: int
) -> tuple[Survey, Rule]:
    """Survey a line and run a rule on it.

    The two share one loop so that the integrand, which may be an integral itself, is compiled
    once and not once per stage.
    """

    def integrating(survey: Survey, rule: Rule) -> Array:
        return survey.done & survey.needs_rule & ~rule.done

    def step(state: tuple[Survey, Rule]) -> tuple[Survey, Rule]:
        survey, rule = state
        placement = survey.placement
        x, widths = jax.lax.stop_gradient(
            select(survey.done, rule.nodes(placement), survey.nodes())
        )
        allowed = tolerance.log_allowed(placement.log_total)
        # A finished lane asks nothing of its inner lines, which then end at once.
        x = jnp.where(survey.done & ~integrating(survey, rule), jnp.nan, x)
        terms = evaluate(integrand, x, allowed[:, None] - jnp.log(NODES * widths))

        def add(rule: Rule) -> Rule:
            live = survey.crude.tail == 0
            return rule.absorb(placement.continued(x, terms), widths, placement, tolerance, live)

        return (
            update_where(~survey.done, lambda s: s.absorb(terms, tolerance, survey_passes), survey),
            update_where(integrating(survey, rule), add, rule),
        )

    start = varying_like((survey, rule), survey.centre + tolerance.log_floor)
    return repeat_while(lambda s: ~s[0].done | integrating(*s), step, start)


def _integral(survey: Survey, rule: Trapezoid) -> Terms:
    refined = rule.result(survey.placement, survey.crude.rounding, survey.crude.tail)
    return select(rule.passes > 0, refined, survey.crude)


def _line(
    fn: Callable[[Array], Terms], frame: Frame, outer: Array, tolerance: Tolerance
) -> tuple[Integrand, Survey]:
    """The next coordinate's line, given the outer ones, with the inner ones integrated out."""
    axis, dimensions, terms = len(outer), len(frame.centre), len(tolerance.log_floor)

    def integrand(x: Array, log_floor: Array) -> Terms:
        fixed = jnp.append(outer, x)
        if axis + 1 == dimensions:
            return fn(fixed)
        inner = Tolerance(tolerance.rtol, log_floor, jnp.ones(()))
        line, survey = _line(fn, frame, fixed, inner)
        rule = Trapezoid.start(terms, MOST_PASSES[dimensions])
        return _integral(*_run_surveyed(line, rule, survey, inner, _INNER_SURVEY_PASSES))

    # The normal approximation predicts the line's centre, but is not followed far.
    deviations: list[Array] = []
    for row in range(axis + 1):
        centre = frame.centre[row] + sum(frame.root[row, i] * z for i, z in enumerate(deviations))
        if row < axis:
            deviations.append(jnp.clip((outer[row] - centre) / frame.root[row, row], -30, 30))
    return integrand, Survey.start(*jax.lax.stop_gradient((centre, frame.root[axis, axis])), terms)


def _seeded(survey: Survey, log_total: Array) -> Survey:
    return survey._replace(placement=survey.placement._replace(log_total=log_total))


def integrate(
    fn: Callable[[Array], Terms], frame: Frame, log_guess: Array, rtol: Array, refine: Array
) -> Terms:
    """Integrate terms over all of R^k. Without `refine`, only survey the outermost line.

    `log_guess` is a guess at the integrals' sizes, or -inf. It spares negligible lines their work.
    """
    terms = len(log_guess)
    tolerance = Tolerance(rtol, jnp.full(terms, -jnp.inf), jnp.ones(()))
    line, survey = _line(fn, frame, jnp.zeros(0), tolerance)
    rule = Trapezoid.start(terms, jnp.where(refine, MOST_PASSES[len(frame.centre)], 0))
    survey = _seeded(survey, log_guess)
    return _integral(*_run_surveyed(line, rule, survey, tolerance, _OUTER_SURVEY_PASSES))


def tabulate(
    fn: Callable[[Array], Terms], frame: Frame, log_guess: Array, tolerance: Tolerance
) -> Table:
    """The marginal distribution of the first coordinate under a density on R^k."""
    line, survey = _line(fn, frame, jnp.zeros(0), tolerance)
    survey = _seeded(survey, log_guess)
    survey, panels = _run_surveyed(line, Panels.empty(), survey, tolerance, _OUTER_SURVEY_PASSES)
    return Table(survey.placement, panels)
