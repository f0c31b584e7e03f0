"""Everything that a family is, apart from the choice of its parameters."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints

from jaxjcp.model.coordinates import Coordinates
from jaxjcp.model.exponent import Exponent, Plain
from jaxjcp.model.groups import Action
from jaxjcp.model.laws import Law
from jaxjcp.model.observations import SampleSpace
from jaxjcp.model.parameterization import Chart, MeanChart, NaturalChart
from jaxjcp.model.shortcut import Shortcut
from jaxjcp.model.space import Member, NaturalSpace
from jaxjcp.model.state import RawSums, State


class Top(NamedTuple):
    """The member at which an exponent is greatest. It may be a limit, or NaN if there is none."""

    member: Member
    error: ArrayLike = 0.0


class Definition(NaturalSpace):
    """A log-partition function with its observations, and whatever is known exactly of its JCPs.

    The defaults know nothing. Methods that take a state handle one; `chart` is the family's own.
    """

    default_axis: ClassVar[int | None] = 0
    """Where `update` expects observations."""
    propriety: ClassVar[str | None] = None
    """The exact condition for a proper JCP, in words. With it come `exact_status` and `top`."""
    is_centred: ClassVar[bool] = False
    """Whether `exponent` is `Centred`."""
    is_rugged: ClassVar[bool] = False
    """Whether Jeffreys' factor may have several peaks, each a unit or more wide."""
    oblique: ClassVar[tuple[str, ...]] = ()
    """Parameterizations whose entries are not each a function of some c·w."""
    angles: ClassVar[tuple[str, ...]] = ()
    """The parameters that are periodic."""
    no_top: ClassVar[str] = "the density is unbounded towards a boundary, or flat."
    """Why a JMAP may not exist."""
    has_conjugate_censoring: ClassVar[bool] = False
    """Whether P(X > x) is exp(θ × `censored_statistic`), for a scalar θ."""
    needs_exact_data: ClassVar[bool] = False
    """Whether Jeffreys' prior, if improper, is known to stay so after any lower limits alone."""
    has_next_law: ClassVar[bool] = False
    """Whether `next_law` is known."""
    is_ordered: ClassVar[bool] = True
    """Whether it means anything that one observation exceeds another."""

    @property
    @abc.abstractmethod
    def observations(self) -> SampleSpace:
        """The support, the statistic and the base measure."""

    @property
    def state_type(self) -> type[State]:
        """How priors hold their hyperparameters."""
        return RawSums

    @property
    def action(self) -> Action | None:
        """That of a group which maps the family onto itself, if one is declared."""
        return None

    @property
    def bulk(self) -> int:
        """Roughly how many times more memory one evaluation takes than a small family's."""
        return 1 + self.domain.size**2 // 32

    def charts(self) -> dict[str, Chart]:
        """The parameterizations on offer, the default first."""
        means = Coordinates.named({"mean": constraints.real}, {"mean": (self.domain.size,)})
        return {"natural": NaturalChart(self.domain), "mean": MeanChart(means)}

    @abc.abstractmethod
    def distribution(self, member: Member) -> Distribution:
        """The observation law, for a batch of members."""

    def require(self, *parts: str) -> None:
        """Refuse if any of these optional parts of a user's family is missing."""

    @property
    def least_limit(self) -> ArrayLike:
        """The support's lower bound, where that is declared."""
        return getattr(self.observations.support.constraint, "lower_bound", -jnp.inf)

    @property
    def greatest_limit(self) -> ArrayLike:
        """The support's upper bound, which no observation exceeds."""
        return getattr(self.observations.support.constraint, "upper_bound", jnp.inf)

    def censored_statistic(self, x: Array) -> Array:
        """What each limit adds to α, where censoring is conjugate."""
        return self.observations.statistic(x)[..., 0]

    def is_valid(self, x: Array) -> Array:
        """Whether each observation can be counted."""
        return self.observations.is_valid(x)

    def summarize(self, x: Array, weights: Array) -> State:
        """The state of valid observations, which lie along the last axis of `weights`."""
        return self.state_type.from_observations(x, self.observations.statistic, weights)

    def orthogonal(self, member: Member) -> tuple[Array, Array] | None:
        """Coordinates η and weights w that give the information as Σ w dη². Jᵀ∇²φJ may cancel."""
        return None

    def exponent(self, state: Any) -> Exponent:
        """α·θ - βφ(θ)."""
        return Plain(self, state)

    def exact_status(self, state: Any) -> Array:
        """Whether the JCP is proper: OK, IMPROPER or UNDECIDED."""
        raise NotImplementedError

    def top(self, state: Any) -> Top:
        """The JMAP."""
        raise NotImplementedError

    def with_mean(self, mean: Array) -> Array:
        if self.propriety is None:
            return super().with_mean(mean)
        top = self.top(self.state_type.from_hyperparameters(mean, jnp.ones(())))
        theta = top.member["natural"]
        return jnp.where(self.domain.contains(theta), theta, jnp.nan)

    def moment_orders(self, state: Any, chart: Chart) -> Array:
        """For each entry's lower and upper tail, the order from which moments are infinite."""
        return jnp.full((chart.coordinates.size, 2), jnp.inf)

    def next_law(self, state: Any) -> Law:
        """The JCP's predictive law."""
        raise NotImplementedError

    def shortcut_type(self, chart: Chart) -> type[Shortcut] | None:
        """Which kind of shortcut serves these parameters, if any."""
        return None

    def shortcut(self, state: Any, chart: Chart) -> Shortcut:
        """The JCP reduced to a single coordinate, or to none."""
        raise NotImplementedError
