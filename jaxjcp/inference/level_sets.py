"""The marginal of one parameter, from its level sets."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.inference.problem import Estimate, Marginal
from jaxjcp.inference.start import Start
from jaxjcp.inference.target import ChartTarget, Target
from jaxjcp.numerics.histogram import EDGES, Histogram, count_in_bins
from jaxjcp.numerics.importance import Sample, Tally, refit, sample
from jaxjcp.numerics.panels import Table
from jaxjcp.numerics.placement import Tolerance
from jaxjcp.numerics.roots import solve_increasing
from jaxjcp.numerics.rule import MOST_DIMENSIONS, tabulate
from jaxjcp.numerics.terms import EPS, Point


class LevelSets:
    """A parameter's level sets, each labelled by the r at which it crosses one line.

    The line runs through the frame's centre, and the parameter increases along it. If the
    parameter is a function of r alone, its level sets are simply the inner lines.
    """

    def __init__(self, target: Target, start: Start, entry: Array) -> None:
        self.target, self.entry, self.start = target, entry, start
        self.basis, self.inverse = target.basis(entry)
        self.frame = start.frame.in_basis(self.inverse)
        self.centre, self.scale = self.frame.centre[0], self.frame.root[0, 0]
        self.bounds = jnp.asarray(target.problem.family.chart.coordinates.bounds)[entry]

    def point(self, r: Array, others: Iterable[Array]) -> Array:
        """The u with these coordinates in the basis."""
        v = [r, *others]
        # Selecting, since zero times an infinite coordinate would be NaN.
        return jnp.stack(
            [
                sum(jnp.where(b == 0, 0.0, b * x) for b, x in zip(row, v, strict=True))
                for row in self.basis
            ]
        )

    def parameter(self, r: Array, others: Array | None = None) -> tuple[Array, Array]:
        """The parameter and its slope: on the line, unless other coordinates are given."""
        rest = self.frame.centre[1:] if others is None else others
        return jax.jvp(
            lambda r: self.target.params(self.point(r, rest))[self.entry], (r,), (jnp.ones(()),)
        )

    def crossing(self, value: Array, others: Array | None, guess: Array) -> tuple[Array, ...]:
        """Where the parameter has a value, the error of that place, and the slope there."""
        size = jax.lax.stop_gradient(self.parameter(guess)[1] * self.scale)

        def residual(r: Array) -> tuple[Array, Array, Array]:
            # On an asinh scale an exponential is nearly straight.
            found, slope = self.parameter(r, others)
            gap = (found - value) / size
            return jnp.arcsinh(gap), slope / size / jnp.hypot(1.0, gap), EPS * jnp.abs(value / size)

        root = solve_increasing(residual, guess, self.scale)
        return root.x, root.error, self.parameter(root.x, others)[1]

    @property
    def is_sampled(self) -> bool:
        """Whether there are too many parameters for the nested rule."""
        return self.target.problem.dimension > MOST_DIMENSIONS

    def end(self, upper: Array) -> Array:
        """The parameter at one end of the line."""
        limit = self.parameter(jnp.where(upper, jnp.inf, -jnp.inf))[0]
        return jnp.where(jnp.isnan(limit), self.bounds[upper.astype(int)], limit)

    def label(self, u: Array) -> Array:
        """The label of a point's level set."""
        if self.target.is_aligned:
            return self.inverse[0] @ u
        return self.crossing(self.target.params(u)[self.entry], None, self.centre)[0]

    def on_level(self, label: Array, others: list[Array]) -> tuple[Array, Array, Array]:
        """A point of a level set, the log of how its r stretches the label, and the error in r."""
        r, stretch, blur = label, jnp.zeros(()), jnp.zeros(())
        if others and not self.target.is_aligned:
            value, slope_on_line = self.parameter(label)
            r, error, slope = self.crossing(value, jnp.stack(others), label)
            stretch, blur = jnp.log(slope_on_line / slope), error / self.scale
        return self.point(jnp.where(blur < jnp.inf, r, jnp.nan), others), stretch, blur

    def integrand(self, label: Array, *others: Array) -> Point:
        """The joint density of the label and the other coordinates."""
        u, stretch, blur = self.on_level(label, list(others))
        log, rounding = self.target.log_density(u)
        return Point([log + stretch], [jnp.ones(())], rounding + blur)

    def table(self, tolerance: Tolerance) -> Table | Histogram:
        """The labels' distribution."""
        if self.is_sampled:
            return self._sampled(tolerance)
        tolerance = tolerance._replace(rugged=self.target.relief.rugged)
        return tabulate(self.integrand, self.frame, self.start.log_guess[None], tolerance)

    def _sampled(self, tolerance: Tolerance) -> Histogram:
        """It is refined for the quantiles that leave `share` in each tail."""
        labels = self.centre + self.scale * EDGES
        edges = labels if self.target.is_aligned else jax.vmap(self.parameter)(labels)[0]

        def count(v: Array, weights: Array, rounding: Array) -> Tally:
            values = v[:, 0]
            if not self.target.is_aligned:
                values = jax.vmap(self.target.params)(v @ self.basis.T)[:, self.entry]
            return count_in_bins(jax.lax.cummax(edges), values, weights, rounding)

        def histogram(points: Sample) -> Histogram:
            return Histogram(labels, points, self.start.log_guess)

        def excess(points: Sample) -> Array:
            level, sides = jnp.minimum(tolerance.share, 0.25), jnp.array([False, True])
            errors = jax.vmap(self.marginal(histogram(points)).quantile, (None, 0))(level, sides)[1]
            return errors.max() / tolerance.rtol

        def log_density(v: Array) -> Estimate:
            return self.target.log_density(self.basis @ v)

        assert self.start.proposal is not None
        frozen = jax.lax.stop_gradient(self.target).log_density
        proposal = refit(frozen, self.start.proposal, self.inverse)[0]
        return histogram(sample(log_density, proposal, self.start.log_guess, count, excess, 1.6))

    def marginal(self, labels: Table | Histogram) -> Marginal:
        """The parameter's law, from that of its level sets' labels."""
        lowest, highest = self.bounds

        def cdf(value: Array, upper: Array) -> Estimate:
            if isinstance(self.target, ChartTarget) and self.target.is_aligned:
                grid = self.target.problem.grid
                r = grid.unconstrain(jnp.full(grid.size, value))[self.entry]
                below, above = value <= lowest, value >= highest
            else:
                first, last = (self.parameter(end)[0] for end in labels.ends)
                below, above = value <= jnp.fmax(first, lowest), value >= jnp.fmin(last, highest)
                guess = jnp.where(below | above, jnp.nan, self.centre)
                r, error, _ = self.crossing(value, None, guess)
                r = jnp.where(error < jnp.inf, r, jnp.nan)
            probability, error = labels.cdf(jnp.where(below | above, self.centre, r), upper)
            return jnp.where(below | above, above != upper, probability), error

        def quantile(probability: Array, upper: Array) -> Estimate:
            r, error = labels.quantile(jnp.where(probability == 0, 0.5, probability), upper)
            value, slope = self.parameter(r)
            if isinstance(labels, Histogram):
                quartiles = (labels.quantile(jnp.array(0.25), jnp.array(side)) for side in (0, 1))
                first, third = (self.parameter(r)[0] for r, _ in quartiles)
                size = third - first
            else:
                signed = jnp.where(lowest * highest < 0, slope * labels.placement.scale / 2, 0.0)
                size = jnp.maximum(jnp.abs(value), signed)
            return jnp.where(probability == 0, self.end(upper), value), slope * error / size

        return Marginal(cdf, quantile, labels.log_mass)
