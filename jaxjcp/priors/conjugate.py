"""The prior exp(α·θ - βφ(θ)) × a measure."""

from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import numpy as np
from jax import Array

from jaxjcp.inference.problem import Problem
from jaxjcp.inference.questions import Batch
from jaxjcp.model.coordinates import Shape
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.measures import Measure
from jaxjcp.model.parameterization import Parameterization
from jaxjcp.model.state import State
from jaxjcp.numerics.batching import is_traced
from jaxjcp.priors import updating
from jaxjcp.priors.prior import Prior


class ConjugatePrior(Prior):
    """The distribution exp(α·θ - βφ(θ)) × one of `jaxjcp.measures`, or a batch of them.

    `alpha` has shape `batch + (d,)` and `beta` shape `batch`; they broadcast. The measure stays the
    same set function when the prior is reparameterized.

    >>> from jaxjcp import families, measures
    >>> uniform = ConjugatePrior(families.Bernoulli(), 0, 0, measures.lebesgue)
    >>> print(uniform.update([1, 1, 1]).mean()["probs"].round(8))
    0.8
    """

    _family: ExponentialFamily
    measure: Measure
    state: State

    def __init__(self, family: ExponentialFamily, alpha: Any, beta: Any, measure: Measure) -> None:
        if not isinstance(family, ExponentialFamily):
            raise TypeError(f"family must be an instance of ExponentialFamily, not {family!r}.")
        if not isinstance(measure, Measure):
            raise TypeError(f"measure must come from jaxjcp.measures, but is {measure!r}.")
        self._family = family
        self.measure = measure.bind(family)
        self.state = updating.state_of(family, alpha, beta)

    @property
    def family(self) -> ExponentialFamily:
        return self._family

    @property
    def alpha(self) -> Array:
        """The hyperparameter that pairs with θ; data add their statistics to it."""
        return self.state.alpha

    @property
    def beta(self) -> Array:
        """The hyperparameter that pairs with φ; data add their number to it."""
        return self.state.beta

    @property
    def batch_shape(self) -> Shape:
        return self.state.batch_shape

    def __repr__(self) -> str:
        if self.batch_shape or is_traced(self.state):
            return f"{type(self).__name__}({self.family!r}, batch_shape={self.batch_shape})"
        alpha = ", ".join(f"{value:.6g}" for value in np.asarray(self.alpha))
        return f"{type(self).__name__}({self.family!r}, alpha=[{alpha}], beta={self.beta:.6g})"

    def reparameterize(self, parameterization: Parameterization | str) -> Self:
        family = self.family.reparameterize(parameterization)
        before, after = (f.chart.coordinates.dimension for f in (self.family, family))
        if before != after:
            raise ValueError(
                f"A distribution on {before} free parameters cannot be written in {after}. For a "
                "curved model, reparameterize the family and then put a prior on it."
            )
        return self._in(family)

    def _in(self, family: ExponentialFamily) -> Self:
        parts = family, self.measure.reparameterized()
        return eqx.tree_at(lambda prior: (prior._family, prior.measure), self, parts)

    def _with(self, state: State) -> Self:
        return eqx.tree_at(lambda prior: prior.state, self, state)

    def _add(self, data: State) -> Self:
        return self._with(updating.add(self.state, data))

    def _select(self, choose: Callable[[Array], Array]) -> Self:
        return self._with(jax.tree.map(choose, self.state))

    def _questions(self, rtol: Any) -> Batch:
        return Batch(Problem(self.family, self.measure), self.state, rtol)
