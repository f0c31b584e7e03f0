"""The rule on a single line whose peak and tails are known, so that it needs no survey.

The terms stay in separate arrays here: stacked under `vmap`, they take several times as long.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.numerics.control import repeat_while, select
from jaxjcp.numerics.panels import Panels, Table
from jaxjcp.numerics.placement import (
    MARGIN,
    NODES,
    SIDE,
    Placement,
    Probes,
    Tolerance,
    exponentials,
    probe_nodes,
    stretched,
)
from jaxjcp.numerics.rule import MOST_PASSES, Integrand
from jaxjcp.numerics.terms import Point, Terms, evaluate
from jaxjcp.numerics.trapezoid import Trapezoid


def _each(point: Point) -> Iterator[tuple[Array, Array]]:
    logs = point.logs * len(point.factors) if len(point.logs) == 1 else point.logs
    return zip(logs, point.factors, strict=True)


def bracket(
    fn: Integrand, scale: Array, reach: Array, tolerance: Tolerance, live: Array
) -> Placement:
    """Place a rule for the `live` terms, known to peak near zero and to end within `reach`."""
    t, step = probe_nodes(scale, reach)
    offsets, stretch = stretched(scale, t)
    widths, totals = stretch * step, []
    # The window of the greatest of the terms, each relative to its integral, serves them all.
    greatest = jnp.zeros_like(offsets)
    for index, (size, factor) in enumerate(_each(jax.lax.stop_gradient(evaluate(fn, offsets)))):
        top = size.max()
        relative = jnp.exp(size - top) * jnp.abs(factor)
        total = jnp.sum(relative * widths) + 1e-200  # a term may be zero throughout
        greatest = jnp.maximum(greatest, jnp.where(live[index], relative * (1 / total), 0.0))
        totals.append(top + jnp.log(total))
    probes = Probes(Point([0 * t], [greatest]).terms(), offsets, widths, scale)
    log_cut = jnp.log(tolerance.rtol * tolerance.share)[None] - MARGIN
    extent = probes.window(jnp.zeros(1), jnp.ones(()), jnp.full((1, 2), SIDE), log_cut)[0]
    at_reach = jnp.log(greatest[:: NODES - 1] * reach)
    log_total = jnp.stack(totals)
    log_error = log_total[:, None] + jnp.maximum(log_cut, at_reach)
    return Placement.covering(jnp.zeros(()), scale, extent, log_total, log_error)


def integrate_placed(
    fn: Integrand, placement: Placement, tolerance: Tolerance, live: Array
) -> Terms:
    """The integrals of terms that have no rounding error to speak of."""
    first = Trapezoid.start(live.shape, MOST_PASSES[1])
    t, length = jax.lax.stop_gradient(first.nodes(placement))
    grown, shrunk = exponentials(t)

    def step(rule: Trapezoid) -> Trapezoid:
        # Each pass shifts the first one's nodes, and so needs no exponential for each.
        up, down = (placement.scale / 2 * x for x in exponentials(rule.shift * length))
        point = evaluate(fn, placement.centre + (up * grown - down * shrunk))
        widths = (up * grown + down * shrunk) * length
        units = jnp.broadcast_to(placement.log_total, live.shape)
        cells = [jnp.exp(size - units[i]) * widths * f for i, (size, f) in enumerate(_each(point))]
        signed = jnp.stack([cell.sum() for cell in cells])
        envelope = jnp.stack([jnp.abs(cell).sum() for cell in cells])
        added = rule.add(signed, envelope, jnp.zeros(()), placement, tolerance, live)
        return select(rule.done, rule, added)

    rule = repeat_while(lambda rule: ~rule.done, step, first)
    return rule.result(placement, jnp.zeros(()), jnp.zeros(live.shape, jnp.int32))


def tabulate_placed(fn: Integrand, placement: Placement, tolerance: Tolerance) -> Table:
    """The distribution with this density."""

    def step(panels: Panels) -> Panels:
        t, length = jax.lax.stop_gradient(panels.nodes(placement))
        x, stretch = placement.position(t)
        terms = evaluate(fn, x).terms()
        return panels.absorb(terms, stretch * length, placement, tolerance, jnp.ones(1, bool))

    # Only a tail's small share needs narrow panels from the start.
    first = Panels.empty(jnp.where(tolerance.share == 1, 0.5, 0.25))
    return Table(placement, repeat_while(lambda panels: ~panels.done, step, first))
