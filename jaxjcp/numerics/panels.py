"""A density's integral up to any limit, from Chebyshev panels on a placed line."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.polynomial import chebyshev

from jaxjcp.numerics.linalg import times
from jaxjcp.numerics.placement import NODES, Placement, Tolerance
from jaxjcp.numerics.roots import solve_increasing
from jaxjcp.numerics.terms import EPS, Terms

_CAPACITY = 40
_POINTS = chebyshev.chebpts1(NODES)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_POINTS, NODES - 1))
_TO_INTEGRAL = chebyshev.chebint(_TO_SERIES, lbnd=-1)
_TO_SLOPE = np.vstack([chebyshev.chebder(np.eye(NODES + 1)), np.zeros(NODES + 1)])
_WEIGHTS = _TO_INTEGRAL.sum(axis=0)


def _chebyshev(series: Array, y: Array) -> Array:
    """Clenshaw's recurrence for the sum of series[k] T_k(y)."""
    later = current = jnp.zeros_like(y)
    for k in range(NODES, 0, -1):
        later, current = current, series[k] + 2 * y * current - later
    return series[0] + y * current - later


class Panels(NamedTuple):
    """Panels laid from left to right, each halved until its series converges.

    `ends` are shares of the window. `series` holds each panel's running integral, in units of
    `exp(placement.log_total)`.
    """

    laid: Array
    start: Array
    width: Array
    ends: Array
    series: Array
    masses: Array
    errors: Array
    done: Array

    @staticmethod
    def empty(width: ArrayLike = 0.25) -> Panels:
        """No panels yet. The first will try this share of the window."""
        zeros, series = jnp.zeros(_CAPACITY), jnp.zeros((_CAPACITY, NODES + 1))
        start, width = jnp.zeros(()), jnp.float64(width)
        return Panels(jnp.int32(0), start, width, zeros + 1, series, zeros, zeros, jnp.array(False))

    def nodes(self, placement: Placement) -> tuple[Array, Array]:
        """The next panel's values of t, and the length of t per unit of its own variable."""
        lower, upper = placement.limits
        share = self.start + self.width * (_POINTS + 1) / 2
        return lower + (upper - lower) * share, (upper - lower) * self.width / 2

    def absorb(
        self, terms: Terms, widths: Array, placement: Placement, tolerance: Tolerance, _: Array
    ) -> Panels:
        """Keep the panel at `nodes()`, or halve it. Finished panels stay as they are."""
        weights = jnp.exp(terms.log[0] - placement.log_total[0]) * widths
        values = weights * terms.factor[0]
        series = values @ _TO_INTEGRAL.T
        inherited = times(_WEIGHTS, weights * terms.error[0] + 32 * EPS * values)
        truncation = 2 * jnp.abs(series[-4:]).sum()
        # A limit at the panel's low end must not inherit the noise of its high end.
        wanted = 0.1 * tolerance.rtol * jnp.maximum(tolerance.share, values.min())
        even = values.max() < 30 * values.min()
        allowed = jnp.maximum(wanted - inherited, jnp.where(even, inherited, 0.0))
        narrowest = (1 - self.start) / (_CAPACITY - self.laid) ** 2
        keep = ~self.done & (~(truncation > allowed) | (self.width <= narrowest))

        start = jnp.where(keep, self.start + self.width, self.start)
        count = self.laid + keep
        width = self.width * jnp.where(keep, jnp.where(truncation < 0.01 * allowed, 1.5, 1.0), 0.5)
        width = jnp.clip(width, (1 - start) / (_CAPACITY - count) ** 2, 1 - start)
        slot = jnp.where(self.done, _CAPACITY, self.laid)
        return Panels(
            laid=count,
            start=start,
            width=width,
            ends=self.ends.at[slot].set(start, mode="drop"),
            series=self.series.at[slot].set(series, mode="drop"),
            masses=self.masses.at[slot].set(series.sum(), mode="drop"),
            errors=self.errors.at[slot].set(truncation + inherited, mode="drop"),
            done=(start > 1 - 1e-12) | (count == _CAPACITY),
        )


class Table(NamedTuple):
    """The distribution that finished panels describe. Probabilities come with their errors."""

    placement: Placement
    panels: Panels

    @property
    def ends(self) -> Array:
        """The ends of the window."""
        return self.placement.position(self.placement.limits)[0]

    @property
    def log_mass(self) -> tuple[Array, Array]:
        """The log of the density's integral."""
        error = self._error(jnp.int32(-1), jnp.ones(()), jnp.array(False))
        return self.placement.log_total[0] + jnp.log(self.panels.masses.sum()), error

    def _span(self, panel: Array) -> tuple[Array, Array]:
        """The middle and half width of a panel, in t."""
        lower, upper = self.placement.limits
        start = jnp.where(panel == 0, 0.0, self.panels.ends[panel - 1])
        half = (upper - lower) * (self.panels.ends[panel] - start) / 2
        return lower + (upper - lower) * start + half, half

    def _error(self, panel: Array, probability: Array, upper: Array) -> Array:
        index, errors = jnp.arange(_CAPACITY), self.panels.errors
        within = jnp.where(jnp.where(upper, index >= panel, index <= panel), errors, 0.0).sum()
        left, right = self.placement.outside[0]
        overall = errors.sum() + left + right
        error = within + jnp.where(upper, right, left) + probability * overall
        return error / self.panels.masses.sum()

    def _place(self, x: Array) -> tuple[Array, Array, Array]:
        """The panel that holds x, the place in it, and how fast x moves with that."""
        lower, upper = self.placement.limits
        t = jnp.clip(jnp.arcsinh((x - self.placement.centre) / self.placement.scale), lower, upper)
        passed = jnp.sum(self.panels.ends < (t - lower) / (upper - lower))
        panel = jnp.minimum(passed, self.panels.laid - 1)
        middle, half = self._span(panel)
        return panel, (t - middle) / half, half * self.placement.position(t)[1]

    def cdf(self, x: Array, upper: Array) -> tuple[Array, Array]:
        """P(X <= x), or P(X > x) if `upper`."""
        (panel, y, _), index = self._place(x), jnp.arange(_CAPACITY)
        in_tail = jnp.where(upper, index >= panel, index < panel)
        whole = jnp.where(in_tail, self.panels.masses, 0.0).sum()
        mass = whole + jnp.where(upper, -1, 1) * _chebyshev(self.panels.series[panel], y)
        probability = jnp.clip(mass / self.panels.masses.sum(), 0.0, 1.0)
        return probability, self._error(panel, probability, upper)

    def log_density(self, x: Array) -> tuple[Array, Array]:
        """The log of the unnormalized density within the window, and its error."""
        panel, y, stretch = self._place(x)
        slope = _chebyshev(times(_TO_SLOPE, self.panels.series[panel]), y)
        error = jax.lax.stop_gradient(10 * self.panels.errors[panel] / slope)
        return self.placement.log_total[0] + jnp.log(slope / stretch), error

    def quantile(self, probability: Array, upper: Array) -> tuple[Array, Array]:
        """The x with this probability below it, or above it if `upper`."""
        masses, index = self.panels.masses, jnp.arange(_CAPACITY)
        wanted = probability * masses.sum()
        # Summing from the tail's own end keeps a small probability's digits.
        outward = jnp.where(upper, index[None] > index[:, None], index[None] < index[:, None])
        outer = times(outward, masses)
        passed = jnp.sum(jnp.where(upper, outer >= wanted, outer + masses < wanted))
        panel = jnp.minimum(passed, self.panels.laid - 1)
        target = jnp.where(upper, masses[panel] + outer[panel] - wanted, wanted - outer[panel])
        series = self.panels.series[panel]
        error = self._error(panel, probability, upper) * masses.sum()

        def residual(y: Array) -> tuple[Array, Array, Array]:
            value, slope = jax.jvp(lambda y: _chebyshev(series, y), (y,), (jnp.ones(()),))
            return value - target, slope, error

        root = solve_increasing(residual, 0.0, 1.0, lower=-1.0, upper=1.0)
        middle, half = self._span(panel)
        x, stretch = self.placement.position(middle + half * root.x)
        return x, root.error * half * stretch
