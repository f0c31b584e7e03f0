"""What a family may declare so that its integrals run over one coordinate, or none."""

import abc
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
from jax import Array

from jaxjcp.model.laws import Law
from jaxjcp.model.space import Member


class ClosedForm(NamedTuple):
    """One JCP whose marginals are all known laws."""

    log_mass: Array
    """The log normalizer, less the exponent's offset."""
    laws: list[Law]
    """One for each parameter."""
    draw: Callable[[Array, int], Member]
    """From a key, so many members along a first axis."""
    covariance: Callable[[], Array] | None = None
    """The entries' covariances, if there are several. The diagonal is not read."""


class Line(eqx.Module):
    """One JCP as a density over a single coordinate u, and a closed-form law given u.

    The density peaks near u = 0. Parameter j is `units[j]` times a positive ratio, which is near
    one at the peak. Everything is on a log scale, since mass may lie beyond the range of float64.
    """

    units: eqx.AbstractVar[Array]
    scale: eqx.AbstractVar[Array]
    """The width of the peak."""
    log_peak: eqx.AbstractVar[Array]
    """What `log_density` leaves out of the unnormalized density, less the exponent's offset."""
    shoulder: eqx.AbstractVar[Array]
    """How far from the peak the tails settle to their final rates of decay."""
    concentrated: eqx.AbstractVar[Array]
    """Whether the ratios' means are of order one, so that moments are best taken about one."""

    @abc.abstractmethod
    def log_density(self, u: Array) -> Array:
        """The log density of u, less `log_peak`."""

    @abc.abstractmethod
    def decay(self, entries: tuple[int, ...]) -> Array:
        """The rates at which the left and right tails of the entries' product's integrand decay.

        The moment is finite exactly when both are positive.
        """

    @abc.abstractmethod
    def log_mean(self, entry: int, u: Array) -> Array:
        """The log of a ratio's mean given u."""

    @abc.abstractmethod
    def power(self, entry: int) -> float | None:
        """The a for which a ratio is exp(a u), or None if it is random given u."""

    @abc.abstractmethod
    def draw(self, key: Array, u: Array) -> Member:
        """For each u of a vector, a member drawn given it."""

    def bound(self, entry: int) -> float | None:
        """For a parameter that is instead its unit plus a deviation, the bound on that deviation.

        The deviation then stands in for the log ratio, and its mean given u is `deviation` times
        the exponential of `log_mean`.
        """
        return None

    def deviation(self, entry: int, u: Array) -> Array:
        """See `bound`."""
        raise NotImplementedError

    # The rest concern ratios that are random given u.

    def relative_covariance(self, first: int, second: int, u: Array) -> Array:
        """Two ratios' covariance given u, divided by the exponentials of their `log_mean`s."""
        raise NotImplementedError

    def tail(self, entry: int, u: Array, log_ratio: Array, upper: Array) -> tuple[Array, Array]:
        """Given u, the probability below (or above) a value of a log ratio, and its density."""
        raise NotImplementedError

    def spread(self, entry: int) -> Array:
        """A rough standard deviation of a log ratio."""
        raise NotImplementedError

    def step(self, entry: int, log_ratio: Array) -> tuple[Array, Array] | None:
        """The u about which `tail` turns from zero to one, and the turn's width, if it is sharp."""
        return None


Shortcut = ClosedForm | Line
