"""Smooth, costly functions at many points, from Chebyshev interpolants over boxes that hold them.

This runs on the host: how many boxes and nodes there are depends on the values.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

_PILOT = 9
"""Nodes along each axis of the first grid, from which the rest is predicted."""
_MOST = 48
_USUAL = 18
_SAVING = 3
"""The least ratio of points to evaluations that is worth the attempt."""
_CELLS = 1 << 18


class Values(NamedTuple):
    """A row for each point and a column for each function. A NaN error marks a failure.

    Errors are relative, except in a function that is a log. One that is not finite may be exact.
    """

    value: np.ndarray
    error: np.ndarray
    is_log: np.ndarray


Evaluate = Callable[[np.ndarray, float], Values]
"""Maps rows of points, and a tolerance, to their values."""


class _Interpolant:
    """Polynomials through a grid. A function that keeps its sign is fitted by its log."""

    def __init__(
        self, evaluate: Evaluate, low: np.ndarray, high: np.ndarray, counts: np.ndarray, rtol: float
    ) -> None:
        self.middle, self.radius, self.counts = (low + high) / 2, (high - low) / 2, counts
        lines = [chebyshev.chebpts2(n) if n > 1 else np.zeros(1) for n in counts]
        grid = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(counts))
        lebesgue = np.prod(1 + 2 / np.pi * np.log(counts))
        value, error, self.is_log = evaluate(self.middle + self.radius * grid, rtol / 3 / lebesgue)

        self.first, finite = value[0], np.isfinite(value)
        self.is_constant = ~finite[0] & np.isclose(value, value[0], equal_nan=True).all(axis=0)
        self.failures = np.mean(np.any(np.isnan(error) | ~finite & ~self.is_constant, axis=1))
        value = np.where(finite, value, 1.0)
        self.has_sign = (value * np.sign(value[0]) > 0).all(axis=0) & ~self.is_log
        self.unit = np.where(self.has_sign | self.is_log, 1.0, np.abs(value).mean(axis=0) + 1e-300)
        self.inherited = lebesgue * np.where(finite, error, 0.0).max(axis=0)
        fitted = np.where(self.has_sign, np.log(np.abs(value) + ~self.has_sign), value / self.unit)
        self.coefficients = fitted.reshape(*counts, -1)
        for axis, line in enumerate(lines):
            solver = np.linalg.inv(chebyshev.chebvander(line, len(line) - 1))
            solved = np.tensordot(solver, self.coefficients, (1, axis))
            self.coefficients = np.moveaxis(solved, 0, axis)

    def sizes(self, axis: int) -> np.ndarray:
        """The summed sizes of the coefficients of each degree along an axis, for each function."""
        return np.abs(self.coefficients).sum(tuple(set(range(len(self.counts))) - {axis}))

    def needed(self, rtol: float) -> np.ndarray:
        """The nodes along each axis at which its last two degrees would be small enough."""
        counts, allowed = self.counts.astype(float), rtol / (16 * np.count_nonzero(self.radius))
        for axis in np.flatnonzero(self.radius).tolist():
            sizes, half = self.sizes(axis), self.counts[axis] // 2
            last, earlier = sizes[-2:].sum(axis=0).max(), sizes[half - 1 : half + 1].sum(0).max()
            if last > allowed:
                rate = math.log(earlier / last + 1e-300) / (counts[axis] - 1 - half)
                counts[axis] += 2 + math.ceil(1.2 * math.log(last / allowed) / max(rate, 1e-3))
        return counts.astype(int)

    def pieces(self, rows: np.ndarray) -> list[np.ndarray]:
        """So few rows at a time that `at` stays in the cache."""
        width = self.coefficients.size // self.counts.max()
        return np.array_split(rows, 1 + len(rows) * (width + 32) // _CELLS)

    def at(self, points: np.ndarray, blur: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values and errors at points within the box, whose coordinates are off by `blur`."""
        moving = np.flatnonzero(self.radius).tolist()
        scaled = ((points - self.middle)[:, moving] / self.radius[moving]).T
        first, *others = (
            chebyshev.chebvander(x, n - 1) for x, n in zip(scaled, self.counts[moving], strict=True)
        )
        fitted = first @ self.coefficients.reshape(first.shape[1], -1)
        for basis in others:
            fitted = np.einsum("pn,pnr->pr", basis, fitted.reshape(*basis.shape, -1))
        sizes = [self.sizes(axis) for axis in moving]
        # By Markov's inequality, the polynomial of degree n has a slope of at most n².
        slopes = np.array([np.arange(len(x)) ** 2 @ x for x in sizes]) / self.radius[moving, None]
        error = 2 * sum(x[-2:].sum(axis=0) for x in sizes) + blur[:, moving] @ slopes
        error /= np.where(self.has_sign | self.is_log, 1.0, np.abs(fitted) + 1e-300)
        grown = np.sign(self.first) * np.exp(np.where(self.has_sign, fitted, 0.0))
        value = np.where(self.has_sign, grown, fitted * self.unit)
        return np.where(self.is_constant, self.first, value), error + self.inherited


class Witness(NamedTuple):
    """Cheap functions that are rough wherever the costly ones may be.

    They depend on the first `axes` coordinates only, and are `known` at the points.
    """

    evaluate: Evaluate
    known: np.ndarray
    axes: int

    def agrees(self, fit: _Interpolant, points: np.ndarray, rows: np.ndarray, rtol: float) -> bool:
        """Whether a grid like this one's misses no feature between its nodes."""
        moves = (np.arange(len(fit.counts)) < self.axes) & (fit.radius > 0)
        if not moves.any():
            return True
        ends = fit.middle - moves * fit.radius, fit.middle + moves * fit.radius
        own = _Interpolant(self.evaluate, *ends, np.where(moves, fit.counts, 1), rtol)
        for part in own.pieces(rows):
            value, error = own.at(points[part], 0 * points[part])
            size = np.where(own.is_log, 1.0, np.abs(value))
            if not np.all(np.abs(value - self.known[part]) <= (4 * error + rtol) * size):
                return False
        return True


def interpolate(
    evaluate: Evaluate,
    points: np.ndarray,
    blur: np.ndarray,
    boxes: list[np.ndarray],
    rtol: float,
    witness: Witness | None = None,
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Rows of `points` with their values and errors, for those that come within `rtol`.

    `boxes` holds the rows of each first box. One that does not converge is halved while it is worth
    it. At most a third as many evaluations are spent as there are points.
    """
    budget, found = sum(map(len, boxes)) // _SAVING, []
    while boxes:
        rows = boxes.pop()
        if len(rows) < _SAVING * _USUAL:
            continue
        # A few outliers cost less one by one than the nodes that a wider box would need.
        trimmed = min(0.01, 8 / len(rows))
        low, high = np.quantile(points[rows], [trimmed, 1 - trimmed], axis=0, method="nearest")
        rows = rows[np.all((points[rows] >= low) & (points[rows] <= high), axis=1)]
        is_wide = high > low
        if not is_wide.any() or len(rows) < _SAVING * _USUAL ** is_wide.sum():
            continue
        counts, worst = np.where(is_wide, _PILOT, 1), None
        while counts.max() <= _MOST and counts.prod() <= min(budget, len(rows) // 2):
            budget -= counts.prod()
            fit = _Interpolant(evaluate, low, high, counts, rtol)
            if fit.failures:
                worst = np.argmax(high - low) if fit.failures < 0.7 else None
                break
            counts = fit.needed(rtol)
            if np.array_equal(counts, fit.counts):
                if witness is not None and not witness.agrees(fit, points, rows, rtol):
                    worst = np.argmax((high - low)[: witness.axes])
                    break
                for part in fit.pieces(rows):
                    value, error = fit.at(points[part], blur[part])
                    within = np.all(error <= rtol, axis=1)
                    found.append((part[within], value[within], error[within]))
                worst = None
                break
            worst = np.argmax(counts)
        if worst is not None:
            below = points[rows, worst] < (low[worst] + high[worst]) / 2
            boxes += [rows[below], rows[~below]]
    return found
