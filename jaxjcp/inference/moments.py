"""The normalizer, means and covariances of one distribution."""

from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxjcp.inference.closed import closed_moments
from jaxjcp.inference.finiteness import Finiteness
from jaxjcp.inference.generic import generic_moments
from jaxjcp.inference.problem import Problem, judged
from jaxjcp.inference.products import Moments, Order, Products
from jaxjcp.inference.reduced import reduced_moments
from jaxjcp.inference.sampled import sampled_moments
from jaxjcp.inference.start import Start
from jaxjcp.inference.target import Target
from jaxjcp.model.shortcut import ClosedForm
from jaxjcp.model.state import State
from jaxjcp.numerics.rule import MOST_DIMENSIONS
from jaxjcp.numerics.traced import Traced


def integrated_moments(
    target: Target,
    start: Start,
    quantities: Callable[[Array], Array],
    products: Products,
    rtol: Array,
    finiteness: Finiteness | None = None,
) -> Moments:
    """The moments of a vector function of u, by whichever rule reaches its dimension."""
    route = generic_moments if target.problem.dimension <= MOST_DIMENSIONS else sampled_moments
    moments = route(target, start, quantities, products, finiteness or Finiteness(), rtol)
    if not target.is_normalized:
        return moments
    missed = jnp.abs(moments.log_normalizer.value) - 2 * target.state.error
    return Moments(
        *(
            judged(value, jnp.maximum(error, missed), rtol, status)
            for value, error, status in moments
        )
    )


class MomentKernel(eqx.Module):
    """The moments of one distribution, up to `order`, of its parameters or of a function `of`.

    An element without a start goes by the family's shortcut.
    """

    problem: Problem
    of: Traced | None
    rtol: Array
    order: Order = eqx.field(static=True)

    @property
    def _products(self) -> Products:
        if self.order == "normalizer":
            return Products(0, self.order)
        if self.of is None:
            return Products(self.problem.family.chart.coordinates.size, self.order)
        return Products(self.of.size, self.order)

    def __call__(self, element: tuple[State, Start | None]) -> Moments:
        """Each output is its own array, so that one that is infinite spoils no other's gradient."""
        state, start = element
        if start is None:
            shortcut, status = self.problem.shortcut(state), self.problem.known_status(state)[0]
            if isinstance(shortcut, ClosedForm):
                moments = closed_moments(shortcut, status, self.order, self.rtol)
            else:
                moments = reduced_moments(shortcut, status, self._products, self.rtol)
        else:
            moments = self._integrated(self.problem.target(state), start)
        second = moments.second
        if self.order != "covariance":
            second = second.map(self._unflatten)
        elif second.value.ndim == 1:
            second = second.map(lambda x: x[self._products.places])
        return Moments(moments.log_normalizer, moments.mean.map(self._unflatten), second)

    def _integrated(self, target: Target, start: Start) -> Moments:
        family, finiteness = self.problem.family, Finiteness()
        if self.problem.is_exact and self.of is None:
            orders = family.space.moment_orders(target.state, family.chart)
            finiteness = Finiteness.from_orders(orders, self._products)
        values = partial(self._values, target)
        return integrated_moments(target, start, values, self._products, self.rtol, finiteness)

    def _values(self, target: Target, u: Array) -> Array:
        if self.of is None:
            return target.params(u)[: self._products.size]
        return target.values(self.of, u)

    def _unflatten(self, flat: Array) -> Any:
        if not flat.size:
            return None
        if self.of is None:
            return self.problem.family.chart.coordinates.unflatten(flat)
        return self.of.unflatten(flat)
