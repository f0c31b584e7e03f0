"""Figures of a stream of values. How the stream is cut into chunks changes only their rounding."""

import abc
import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from jaxjcp.studies.tails import allows_moment, tail_length

Figure = tuple[float, float]
"""An estimate and its Monte Carlo standard error."""


def _nothing() -> np.ndarray:
    return np.empty(0)


def values_kept(planned: int) -> int:
    """The most values that one tally holds."""
    return 2 * max(tail_length(planned), _reach(planned))


def _reach(planned: int) -> int:
    """Ranks kept on either side of the median, whose own drift is of order √planned / 2."""
    return 16 * math.isqrt(planned)


@dataclass
class Tally(abc.ABC):
    """At most `planned` values, none of them NaN. The fields are part of the checkpoint format."""

    planned: int
    count: int = 0

    @abc.abstractmethod
    def add(self, values: np.ndarray) -> None:
        """Count one or more values."""

    @abc.abstractmethod
    def figure(self) -> Figure:
        """The figure of one or more values."""


@dataclass
class Share(Tally):
    """The share of ones among zeros and ones."""

    ones: int = 0

    def add(self, values: np.ndarray) -> None:
        self.count += len(values)
        self.ones += int(np.count_nonzero(values))

    def figure(self) -> Figure:
        share = self.ones / self.count
        return share, math.sqrt(share * (1 - share) / self.count)


def _greatest(kept: np.ndarray, values: np.ndarray, length: int) -> np.ndarray:
    if len(kept) == length:
        values = values[values > kept[0]]
    return np.sort(np.concatenate([kept, values]))[-length:]


@dataclass
class Mean(Tally):
    """The mean, or NaN if a tail is too heavy for one.

    `centre` and `squares` are the mean and the sum of squared deviations of (value / unit)^order.
    `highs` and `lows` are the greatest of the values and of their negatives.
    """

    order: ClassVar[int] = 1
    unit: float = 0.0
    centre: float = 0.0
    squares: float = 0.0
    highs: np.ndarray = field(default_factory=_nothing)
    lows: np.ndarray = field(default_factory=_nothing)

    def add(self, values: np.ndarray) -> None:
        length, before = tail_length(self.planned), self.count
        self.highs = _greatest(self.highs, values, length)
        self.lows = _greatest(self.lows, -values, length)
        self.count += len(values)
        unit = float(max(self.highs[-1], self.lows[-1]))
        if 0 < unit < math.inf:
            shrink, powers = (self.unit / unit) ** self.order, (values / unit) ** self.order
            mean, share = float(powers.mean()), len(values) / self.count
            step = mean - shrink * self.centre
            added = float(np.sum((powers - mean) ** 2)) + before * share * step**2
            self.unit, self.centre = unit, shrink * self.centre + share * step
            self.squares = shrink**2 * self.squares + added

    def figure(self) -> Figure:
        ends = float(self.highs[-1]), -float(self.lows[-1])
        if infinite := [end**self.order for end in ends if math.isinf(end)]:
            return sum(infinite), math.nan
        length = tail_length(self.count)
        if not all(allows_moment(tail[-length:], self.order) for tail in (self.highs, self.lows)):
            return math.nan, math.nan
        pairs = self.count * (self.count - 1)
        return self._in_units(math.sqrt(self.squares / pairs) if pairs else math.nan)

    def _in_units(self, error: float) -> Figure:
        return self.unit * self.centre, self.unit * error


@dataclass
class RootMeanSquare(Mean):
    """The root of the mean square, or NaN if a tail is too heavy for one."""

    order = 2

    def _in_units(self, error: float) -> Figure:
        root = math.sqrt(self.centre)
        return self.unit * root, self.unit * error / (2 * root or 1)


@dataclass
class Median(Tally):
    """The exact median, from a `window` of central order statistics (Munro and Paterson, 1980)."""

    below: int = 0
    window: np.ndarray = field(default_factory=_nothing)

    def add(self, values: np.ndarray) -> None:
        above = self.count - self.below - len(self.window)
        lower = self.window[0] if self.below else -math.inf
        upper = self.window[-1] if above else math.inf
        self.count += len(values)
        self.below += int(np.count_nonzero(values < lower))
        window = np.sort(np.append(self.window, values[(values >= lower) & (values <= upper)]))
        middle = min(max(self.count // 2 - self.below, 0), len(window))
        start = max(middle - _reach(self.planned), 0)
        self.below, self.window = self.below + start, window[start : middle + _reach(self.planned)]

    def _at(self, rank: int) -> float:
        index = rank - self.below
        return float(self.window[index]) if 0 <= index < len(self.window) else math.nan

    def figure(self) -> Figure:
        """The error is from the order statistics that make a 95% interval."""
        last = self.count - 1
        median = self._at(last // 2) / 2 + self._at(self.count // 2) / 2
        outer = max(round(last / 2 - math.sqrt(self.count)), 0)
        slope = (self._at(last - outer) - self._at(outer)) / (last - 2 * outer or math.nan)
        return median, slope * math.sqrt(self.count) / 2


@dataclass
class AbsoluteMedian(Median):
    """The median of the absolute values."""

    def add(self, values: np.ndarray) -> None:
        super().add(np.abs(values))
