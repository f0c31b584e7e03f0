"""The normalizer, means and covariances of one distribution."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.inference.generic import generic_moments
from jaxjcp.inference.problem import Problem
from jaxjcp.inference.products import Moments, Order, Products
from jaxjcp.inference.reduced import reduced_moments
from jaxjcp.inference.start import Start
from jaxjcp.model.state import State
from jaxjcp.numerics.traced import Traced


class MomentKernel(eqx.Module):
    """The moments of one distribution, up to `order`, of its parameters or of a function `of`."""

    problem: Problem
    of: Traced | None
    rtol: Array
    order: Order = eqx.field(static=True)

    @property
    def uses_shortcut(self) -> bool:
        """A shortcut knows the parameters' moments, but not those of any function."""
        return self.problem.has_shortcut and self.of is None

    @property
    def _count(self) -> int:
        if self.order == "normalizer":
            return 0
        if self.of is None:
            return self.problem.family.chart.coordinates.size
        return sum(leaf.size for leaf in jax.tree.leaves(self.of.shapes))

    def __call__(self, element: tuple[State, Start | None]) -> Moments:
        """Each output is its own array, so that one that is infinite spoils no other's gradient."""
        state, start = element
        problem, products = self.problem, Products(self._count, self.order)
        if start is None:
            status = problem.known_status(state)[0]
            moments = reduced_moments(problem.family.shortcut(state), status, products, self.rtol)
        else:
            moments = generic_moments(problem, state, start, self._values, products, self.rtol)
        if self.order == "covariance":
            places = np.zeros((self._count, self._count), int)
            for place, (i, j) in enumerate(products.pairs):
                places[i, j] = places[j, i] = place
            second = moments.second.map(lambda x: x[places])
        else:
            second = moments.second.map(self._unflatten)
        return Moments(moments.log_normalizer, moments.mean.map(self._unflatten), second)

    def _values(self, u: Array) -> Array:
        flat = self.problem.params(u)
        if self.of is None:
            return flat[: self._count]
        outputs = self.of(self.problem.family.chart.coordinates.unflatten(flat))
        return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(outputs)])

    def _unflatten(self, flat: Array) -> Any:
        if not flat.size:
            return None
        if self.of is None:
            return self.problem.family.chart.coordinates.unflatten(flat)
        shapes, structure = jax.tree.flatten(self.of.shapes)
        parts = jnp.split(flat, np.cumsum([shape.size for shape in shapes])[:-1])
        return jax.tree.unflatten(
            structure, [p.reshape(s.shape) for p, s in zip(parts, shapes, strict=True)]
        )
