"""Moments and marginals of a JCP that reduces to one line, with closed forms on it."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.inference.problem import Estimate, Marginal
from jaxjcp.inference.products import SHARE_OF_TOLERANCE, Moments, Products
from jaxjcp.model.shortcut import Line
from jaxjcp.numerics.panels import Table
from jaxjcp.numerics.placed import bracket, integrate_placed, tabulate_placed
from jaxjcp.numerics.placement import Placement, Tolerance
from jaxjcp.numerics.roots import solve_increasing
from jaxjcp.numerics.rule import Integrand
from jaxjcp.numerics.terms import Point, Tail, flag

_OfLogRatio = Callable[[Array, Array], Estimate]


def place_mass(shortcut: Line, status: Array, tolerance: Tolerance) -> Placement:
    """Nodes for the line's own density."""
    return _place(shortcut, status, partial(_density, shortcut), [()], tolerance)[0]


def _density(shortcut: Line, u: Array) -> Point:
    return Point([shortcut.log_density(u)], [jnp.ones(())])


def _place(
    shortcut: Line,
    status: Array,
    integrand: Integrand,
    entries: list[tuple[int, ...]],
    tolerance: Tolerance,
) -> tuple[Placement, Array]:
    """Nodes for the moments of these products, and which of those are finite."""
    rates = jnp.array([shortcut.decay(product) for product in entries])
    live = jnp.all(rates > 0, axis=1) & (status == 0)
    depth = 50 - jnp.log(tolerance.rtol * tolerance.share)
    slowest = jnp.min(jnp.where(live[:, None], rates, jnp.inf), axis=0)
    reach = shortcut.shoulder + depth * (shortcut.scale / 2 + 1 / slowest)
    return bracket(integrand, shortcut.scale, reach, tolerance, live), live


def reduced_moments(shortcut: Line, status: Array, products: Products, rtol: Array) -> Moments:
    """The parameters' moments, by the laws of total expectation and covariance."""
    about_one = shortcut.concentrated & bool(products.pairs)
    signed = np.array([shortcut.bound(i) is not None for i in range(products.size)], bool)

    def integrand(u: Array) -> Point:
        means = [shortcut.log_mean(i, u) for i in range(products.size)]
        sizes, deviations = list(means), [jnp.ones(())] * products.size
        if products.pairs:
            # exp(mean) - 1 as deviation × exp(size), which neither overflows nor cancels.
            sizes = [jnp.where(about_one & (m < 0), 0.0, m) for m in means]
            gaps = [jnp.expm1(jnp.where(m < 0, m, -m)) * jnp.where(m < 0, 1, -1) for m in means]
            deviations = [jnp.where(about_one, gap, 1.0) for gap in gaps]
        for i in map(int, np.flatnonzero(signed)):
            sizes[i], deviations[i] = means[i], shortcut.deviation(i, u)
        factors = products.of(deviations)
        for place, (i, j) in enumerate(products.pairs, 1 + products.size):
            if shortcut.power(i) is None and shortcut.power(j) is None:
                both = jnp.exp(means[i] - sizes[i] + means[j] - sizes[j])
                factors[place] += both * shortcut.relative_covariance(i, j, u)
        log_density = shortcut.log_density(u)
        return Point([log_density + sum(sizes[i] for i in e) for e in products.entries], factors)

    # A variance's subtraction can magnify errors a few times.
    share = SHARE_OF_TOLERANCE / (16 if products.pairs else 1)
    tolerance = Tolerance(rtol * share, jnp.full(len(products.entries), -jnp.inf))
    placement, live = _place(shortcut, status, integrand, products.entries, tolerance)
    integrals = integrate_placed(integrand, placement, tolerance, live)
    either = np.array([signed[list(entries)].any() for entries in products.entries])
    tail = flag(~live, Tail.GROWS | Tail.POSITIVE) | flag(~live & either, Tail.NEGATIVE)
    integrals = integrals._replace(log=integrals.log + shortcut.log_peak, tail=tail)
    units = shortcut.units[: products.size]
    centre = jnp.where(signed, units, about_one)
    return products.moments(integrals, status, centre, jnp.where(signed, 1.0, units), rtol)


def reduced_marginal(shortcut: Line, status: Array, entry: int, tolerance: Tolerance) -> Marginal:
    """The marginal of a parameter, which is its unit times a positive ratio."""
    placement, density = place_mass(shortcut, status, tolerance), partial(_density, shortcut)
    unit, power = shortcut.units[entry], shortcut.power(entry)
    if power is None:
        tail, locate = _mixed(shortcut, entry, placement, tolerance)
    else:
        tail, locate = _tabulated(tabulate_placed(density, placement, tolerance), power)

    if (bound := shortcut.bound(entry)) is not None:
        return _around(unit, shortcut.spread(entry), bound, tail, locate)

    def cdf(value: Array, upper: Array) -> Estimate:
        ratio = value / unit
        inside = (ratio > 0) & (ratio < jnp.inf)
        probability, error = tail(jnp.log(jnp.where(inside, ratio, 1.0)), upper == (unit > 0))
        return jnp.where(inside, probability, (ratio > 0) != (upper == (unit > 0))), error

    def quantile(probability: Array, upper: Array) -> Estimate:
        larger = upper == (unit > 0)
        log_ratio, error = locate(jnp.where(probability == 0, 0.5, probability), larger)
        log_ratio = jnp.where(probability == 0, jnp.where(larger, jnp.inf, -jnp.inf), log_ratio)
        half = jnp.exp(log_ratio / 2)
        value = unit * half * half
        # Beyond the range of float64, zero and infinity are the nearest numbers.
        beyond = (jnp.isinf(value) | (value == 0)) & (error < 1e-3 * jnp.abs(log_ratio))
        return value, jnp.where(beyond, 0.0, error)

    return Marginal(cdf, quantile)


def _around(
    centre: Array, spread: Array, bound: float, tail: _OfLogRatio, locate: _OfLogRatio
) -> Marginal:
    """The marginal of a centre plus a deviation."""

    def quantile(probability: Array, upper: Array) -> Estimate:
        deviation, error = locate(jnp.where(probability == 0, 0.5, probability), upper)
        value = centre + jnp.where(probability == 0, jnp.where(upper, bound, -bound), deviation)
        return value, error / jnp.maximum(jnp.abs(value), spread)

    def cdf(value: Array, upper: Array) -> Estimate:
        inside = jnp.abs(value - centre) < bound
        probability, error = tail(jnp.where(inside, value - centre, 0.0), upper)
        return jnp.where(inside, probability, (value > centre) != upper), error

    return Marginal(cdf, quantile)


def _tabulated(table: Table, power: float) -> tuple[_OfLogRatio, _OfLogRatio]:
    """The tail probability of the log ratio `power` × u, and its inverse."""

    def tail(log_ratio: Array, upper: Array) -> Estimate:
        return table.cdf(log_ratio / power, upper == (power > 0))

    def locate(probability: Array, upper: Array) -> Estimate:
        u, error = table.quantile(probability, upper == (power > 0))
        return power * u, abs(power) * error

    return tail, locate


def _mixed(
    shortcut: Line, entry: int, placement: Placement, tolerance: Tolerance
) -> tuple[_OfLogRatio, _OfLogRatio]:
    """A log ratio's tail probability and its inverse, from its closed-form law given u."""
    spread = jax.lax.stop_gradient(shortcut.spread(entry))
    # The third term is the log ratio's density. Its accuracy matters only to derivatives.
    floor = tolerance.log_allowed(placement.log_total) + jnp.array([0, 0, jnp.log(100 / spread)])
    tolerance = tolerance._replace(log_floor=floor)

    def integrals(log_ratio: Array, upper: Array) -> tuple[Array, Array, Array]:
        def integrand(u: Array) -> Point:
            factors = [jnp.ones(()), *shortcut.tail(entry, u, log_ratio, upper)]
            return Point([shortcut.log_density(u)], factors)

        step = shortcut.step(entry, log_ratio)
        nodes = placement if step is None else placement.crowded(*step)
        result = integrate_placed(integrand, nodes, tolerance, jnp.ones(3, bool))
        _, probability, density = result.factor / result.factor[0]
        error = (result.error[1] + probability * result.error[0]) / result.factor[0]
        return probability, density, error

    def tail(log_ratio: Array, upper: Array) -> Estimate:
        probability, _, error = integrals(log_ratio, upper)
        return jnp.minimum(probability, 1.0), error

    return tail, lambda wanted, upper: invert_tail(integrals, wanted, upper, spread)


def invert_tail(
    tail: Callable[[Array, Array], tuple[Array, Array, Array]],
    wanted: Array,
    upper: Array,
    spread: Array,
) -> Estimate:
    """Where a variable that peaks near zero has a tail's probability.

    `tail` gives that probability, the density, and the probability's error.
    """
    side, spread = jnp.where(upper, -1.0, 1.0), jax.lax.stop_gradient(spread)

    def residual(y: Array) -> tuple[Array, Array, Array]:
        probability, density, error = tail(y, upper)
        return side * jnp.log(probability / wanted), density / probability, error / probability

    # Pólya's approximation to the normal quantile.
    score = -jnp.sqrt(-jnp.pi / 2 * jnp.log(jnp.minimum(4 * wanted * (1 - wanted), 1.0)))
    root = solve_increasing(residual, jax.lax.stop_gradient(side * spread * score), spread)
    return root.x, root.error
