"""The exponential family f(x | θ) = exp(θ·t(x) - φ(θ)) k(x)."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpyro.distributions import constraints
from numpyro.distributions.constraints import Constraint

from jaxjcp.model.checks import check_chart, check_log_partition
from jaxjcp.model.coordinates import Coordinates, Params, Shape
from jaxjcp.model.inputs import broadcast_to, first_position, require, require_float64
from jaxjcp.model.observations import SampleSpace
from jaxjcp.model.parameterization import (
    Chart,
    DeclaredChart,
    MeanChart,
    NaturalSpace,
    Parameterization,
)
from jaxjcp.model.shortcut import Shortcut
from jaxjcp.model.state import RawSums, State
from jaxjcp.numerics.batching import is_traced, map_elements
from jaxjcp.numerics.derivatives import hessian, jacobian
from jaxjcp.numerics.linalg import half_log_det
from jaxjcp.numerics.traced import Traced

POINT_LANES = 1024
"""Elements vectorized together when each costs only a formula."""


def _theta_of(params: Params) -> Array:
    return params["theta"]


def _as_theta(theta: Array) -> Params:
    return {"theta": theta}


def _domain(domain: Constraint | Sequence[Constraint], dimension: int | None) -> Coordinates:
    if isinstance(domain, Sequence):
        if not domain or dimension not in (None, len(domain)):
            raise ValueError(f"domain has {len(domain)} constraints for dimension={dimension}.")
        return Coordinates.vector("theta", domain)
    if dimension is None and getattr(domain, "event_dim", 0) > 0:
        raise ValueError(f"With the vector constraint {domain}, pass dimension= too.")
    coordinates = Coordinates.named({"theta": domain}, {"theta": (dimension or 1,)})
    if coordinates.dimension < coordinates.size:
        raise ValueError("The natural parameter's domain must be an open set; a simplex is not.")
    return coordinates


class ExponentialFamily(eqx.Module):
    """The family f(x | θ) = exp(θ·t(x) - φ(θ)) k(x), from its log-partition function φ.

    Its one parameter is the vector `theta`, until `reparameterize` gives it others.

    Args:
        log_partition: φ, a strictly convex JAX function of the vector θ.
        statistic: t, from one observation to a vector of θ's length. `update` needs it.
        domain: θ's range as NumPyro constraints: one per coordinate, or one for the vector.
        log_base_measure: log k, of one observation. `log_prob` needs it.
        support: the constraint that data must meet.
        event_shape: the shape of one observation.
        dimension: θ's length, where `domain` is one constraint.
    """

    space: NaturalSpace
    observations: SampleSpace
    chart: Chart

    def __init__(
        self,
        log_partition: Callable[[Array], Any],
        statistic: Callable[[Array], Any] | None = None,
        domain: Constraint | Sequence[Constraint] = constraints.real_vector,
        log_base_measure: Callable[[Array], Any] | None = None,
        support: Constraint | None = None,
        event_shape: Shape = (),
        dimension: int | None = None,
    ) -> None:
        require_float64()
        coordinates = _domain(domain, dimension)
        function = Traced(log_partition, coordinates.abstract["theta"])
        if getattr(function.shapes, "size", None) != 1:
            raise ValueError(f"log_partition must give one number, but gives {function.shapes}.")
        self.space = NaturalSpace(function, coordinates)
        self.observations = SampleSpace.bind(
            tuple(event_shape), coordinates.size, statistic, log_base_measure, support
        )
        self.chart = self.charts()["natural"]
        check_log_partition(self.space)

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order that matrices and flat vectors follow."""
        return self.chart.coordinates.names

    @property
    def dimension(self) -> int:
        """The length of θ."""
        return self.space.domain.size

    @property
    def event_shape(self) -> Shape:
        """The shape of one observation."""
        return self.observations.event_shape

    @property
    def is_curved(self) -> bool:
        """Whether the parameters have fewer free coordinates than θ."""
        return self.chart.coordinates.dimension < self.dimension

    def log_partition(self, theta: Array) -> Array:
        """φ at one θ."""
        return self.space.log_partition(theta)

    def statistic(self, x: Any) -> Array:
        """t(x), along a new last axis."""
        return self.observations.statistic(jnp.asarray(self.observations.read(x)[0]))

    def reparameterize(self, parameterization: Parameterization | str) -> Self:
        """The family in other parameters: your own, or by name those that it offers."""
        chart: Chart
        if isinstance(parameterization, Parameterization):
            chart = DeclaredChart.bind(parameterization, self.space)
            check_chart(self.space, chart)
        elif self.is_curved:
            raise ValueError("A curved family offers no named parameterizations.")
        elif parameterization in (offered := self.charts()):
            chart = offered[parameterization]
        else:
            close = get_close_matches(str(parameterization), offered, 1)
            raise ValueError(
                f"There is no parameterization {parameterization!r}; there are {tuple(offered)}."
                + (f" Did you mean {close[0]!r}?" if close else "")
            )
        return eqx.tree_at(lambda family: family.chart, self, chart)

    def to_natural(self, params: Any) -> Array:
        """θ for these parameters, with shape `batch + (d,)`."""
        return self.map_params(_to_natural, params)

    def from_natural(self, theta: Any) -> Params:
        """The parameters for this θ."""
        values, batch = self.space.domain.read({"theta": theta})
        params, found = map_elements(Partial(_from_natural, self), values, batch, POINT_LANES)
        require("theta", values["theta"], found, "the natural parameter of a member of the family")
        return {name: jnp.asarray(params[name]) for name in self.names}

    def fisher_information(self, params: Any) -> Array:
        """One observation's information, Jᵀ ∇²φ(θ) J, where J is the Jacobian of θ."""
        return self.map_params(_fisher_information, params)

    def log_prob(self, params: Any, x: Any) -> Array:
        """log f(x | params), which is -inf outside the support."""
        return self.map_params(_log_prob, params, x)

    def map_params(self, fn: Callable[..., Any], params: Any, x: Any = None) -> Any:
        """Apply `fn(family, flat, theta, x)` over a batch, refusing parameters out of range."""
        shapes = {}
        if x is not None:
            x, shapes["x"] = self.observations.read(x)
        params, batch = self.chart.coordinates.read(params, **shapes)
        x = x if x is None else broadcast_to(x, batch + self.event_shape)
        kernel = Partial(_within_range, self, Partial(fn))
        result, inside = map_elements(kernel, (params, x), batch, POINT_LANES)
        if not is_traced(inside) and not inside.all():
            position, index = first_position("params", ~inside)
            values = {name: np.asarray(params[name])[index].tolist() for name in self.names}
            raise ValueError(f"{position} = {values} is outside the family's parameter space.")
        return jax.tree.map(jnp.asarray, result)

    def information(self, theta: Array, slopes: Array) -> Array:
        """The information at one point, in coordinates η with dθ/dη = `slopes`."""
        pulled = jnp.sum(self.space.variance(theta)[:, :, None] * slopes, axis=1)
        return jnp.sum(slopes[:, :, None] * pulled[:, None], axis=0)

    def slopes(self, flat: Array) -> Array:
        """The Jacobian of θ in the free parameters, at one point."""
        coordinates = self.chart.coordinates
        return jacobian(
            lambda move: self.chart.to_natural(self.space, coordinates.displace(flat, move)),
            jnp.zeros(coordinates.dimension),
        )

    # A built-in family overrides the methods below with what it knows exactly.

    @property
    def state_type(self) -> type[State]:
        """How priors on this family hold their hyperparameters."""
        return RawSums

    @property
    def propriety(self) -> str | None:
        """The exact condition for a proper JCP, in words, if it is known."""
        return None

    def charts(self) -> dict[str, Chart]:
        """The parameterizations on offer."""
        means = Coordinates.named({"mean": constraints.real}, {"mean": (self.dimension,)})
        natural = DeclaredChart(
            self.space.domain,
            forward=Partial(_theta_of),
            backward=Partial(_as_theta),
            name="natural",
        )
        return {"natural": natural, "mean": MeanChart(means)}

    def log_density(self, theta: Array, x: Array) -> Array:
        """log f(x | θ) for one observation in the support."""
        base = self.observations.log_base_measure(x)
        return jnp.sum(theta * self.observations.statistic(x)) - self.log_partition(theta) + base

    def half_log_det_variance(self, theta: Array) -> tuple[Array, Array]:
        """½ log det ∇²φ(θ), and how much its formula magnifies rounding."""
        return half_log_det(hessian(self.log_partition, theta))

    @property
    def has_shortcut(self) -> bool:
        """Whether `shortcut` serves the present parameterization."""
        return False

    def shortcut(self, state: Any) -> Shortcut:
        """One JCP reduced to a single coordinate."""
        raise NotImplementedError

    def exact_status(self, state: Any) -> Array | None:
        """Whether one JCP on the whole natural space is proper, if a formula says."""
        return None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.names)})"


def _within_range(
    family: ExponentialFamily, fn: Callable[..., Array], element: tuple[Params, Array | None]
) -> tuple[Array, Array]:
    params, x = element
    coordinates = family.chart.coordinates
    flat = coordinates.flatten(params)
    theta = family.chart.to_natural(family.space, flat)
    inside = coordinates.contains(flat) & family.space.domain.contains(theta)
    result = fn(family, flat, theta, x)
    return jax.tree.map(lambda y: jnp.where(inside, y, jnp.nan), result), inside


def _to_natural(family: ExponentialFamily, flat: Array, theta: Array, x: None) -> Array:
    return theta


def _fisher_information(family: ExponentialFamily, flat: Array, theta: Array, x: None) -> Array:
    return family.information(theta, family.slopes(flat))


def _log_prob(family: ExponentialFamily, flat: Array, theta: Array, x: Array) -> Array:
    outside = ~family.observations.in_support(x) & ~jnp.isnan(x).any()
    return jnp.where(outside, -jnp.inf, family.log_density(theta, x))


def _from_natural(family: ExponentialFamily, values: Params) -> tuple[Params, Array]:
    theta = values["theta"]
    flat = family.chart.from_natural(family.space, theta)
    found = family.space.domain.contains(theta) & ~jnp.isnan(flat).any()
    return family.chart.coordinates.unflatten(jnp.where(found, flat, jnp.nan)), found
