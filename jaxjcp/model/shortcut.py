"""What a family may declare so that its integrals run over one coordinate only."""

import abc

import equinox as eqx
from jax import Array


class Shortcut(eqx.Module):
    """One JCP as a density over a single coordinate u, and a closed-form law given u.

    The density peaks at u = 0. Parameter j is `units[j]` times a positive ratio, which is near one
    at the peak. Everything is on a log scale, since mass may lie beyond the range of float64.
    """

    status: eqx.AbstractVar[Array]
    """OK, IMPROPER or UNDECIDED, from the exact conditions."""
    units: eqx.AbstractVar[Array]
    scale: eqx.AbstractVar[Array]
    """The width of the peak."""
    log_peak: eqx.AbstractVar[Array]
    """The log of the unnormalized density at u = 0, less the state's offset."""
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
    def relative_covariance(self, first: int, second: int, u: Array) -> Array:
        """Two ratios' covariance given u, divided by their means."""

    @abc.abstractmethod
    def power(self, entry: int) -> float | None:
        """The a for which a ratio is exp(a u), or None if it is random given u."""

    @abc.abstractmethod
    def tail(self, entry: int, u: Array, log_ratio: Array, upper: Array) -> tuple[Array, Array]:
        """Given u, the probability below (or above) a value of a log ratio, and its density."""

    @abc.abstractmethod
    def spread(self, entry: int) -> Array:
        """A rough standard deviation of a log ratio."""

    @abc.abstractmethod
    def jmap(self) -> Array:
        """The parameters at the JMAP, or NaN where there is none."""
