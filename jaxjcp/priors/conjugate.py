"""The prior exp(α·θ - βφ(θ)) × a measure, and the questions that it answers."""

import math
from collections.abc import Callable, Iterator
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, Problem
from jaxjcp.inference.questions import Batch
from jaxjcp.model import measures
from jaxjcp.model.coordinates import Params, Shape
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.inputs import as_floats, broadcast_shapes, require
from jaxjcp.model.parameterization import Parameterization
from jaxjcp.model.state import State
from jaxjcp.numerics.batching import array_module, is_traced
from jaxjcp.numerics.traced import Traced
from jaxjcp.priors import updating
from jaxjcp.priors.reporting import Diagnosis, deliver
from jaxjcp.priors.summary import summary_table

if TYPE_CHECKING:
    import pandas as pd

Function = Callable[[Params], Any]


class ConjugatePrior(eqx.Module):
    """The distribution exp(α·θ - βφ(θ)) × a measure, or a batch of them.

    `alpha` has shape `batch + (d,)` and `beta` shape `batch`; they broadcast. A question without
    an answer raises for one concrete distribution, and is NaN in a batch or under a transformation.
    `rtol` is 1e-8 by default, or 1e-2 for integrals over four to ten parameters.
    """

    family: ExponentialFamily
    measure: measures.Measure
    state: State

    def __init__(
        self, family: ExponentialFamily, alpha: Any, beta: Any, measure: measures.Measure
    ) -> None:
        if not isinstance(family, ExponentialFamily):
            raise TypeError(f"family must be an instance of ExponentialFamily, not {family!r}.")
        self.family = family
        self.measure = measure
        self.state = updating.state_of(family, alpha, beta)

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
        """The shape of the batch of distributions."""
        return self.state.beta.shape

    def __getitem__(self, index: Any) -> Self:
        """Select from the batch."""
        places = np.arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        chosen = jnp.asarray(places)[index] if not _is_concrete(index) else places[index]
        axes = len(self.batch_shape)
        return self._with(
            jax.tree.map(lambda x: x.reshape(places.size, *x.shape[axes:])[chosen], self.state)
        )

    def __iter__(self) -> Iterator[Self]:
        if not self.batch_shape:
            raise TypeError("A single distribution has no batch to iterate over.")
        return (self[i] for i in range(self.batch_shape[0]))

    def __repr__(self) -> str:
        if self.batch_shape or is_traced(self.state):
            return f"{type(self).__name__}({self.family!r}, batch_shape={self.batch_shape})"
        alpha = ", ".join(f"{value:.6g}" for value in np.asarray(self.alpha))
        return f"{type(self).__name__}({self.family!r}, alpha=[{alpha}], beta={self.beta:.6g})"

    def update(self, x: Any, *, axis: int | EllipsisType | None = ..., weights: Any = None) -> Self:
        """The posterior: α + Σ w t(x), β + Σ w.

        Observations lie along `axis`, and the other axes before the family's `event_shape`
        broadcast against the batch. With `axis=None` all of them do. The default is 0, or None for
        a regression. Weight 0 or a mask drops an observation before it is validated.
        """
        axis = self.family.space.default_axis if axis is ... else axis
        data = updating.summarize(self.family, x, axis, weights)
        return self._with(updating.add(self.state, data))

    def update_statistics(self, total: Any, count: Any) -> Self:
        """The posterior after `count` observations whose statistics sum to `total`."""
        count = as_floats(count, "count")
        require("count", count, count >= 0, "zero or more")
        data = updating.state_of(self.family, total, _or_nan(count, count >= 0), ("total", "count"))
        return self._with(updating.add(self.state, data))

    def reparameterize(self, parameterization: Parameterization | str) -> Self:
        """The same distribution in other parameters."""
        family = self.family.reparameterize(parameterization)
        before, after = (f.chart.coordinates.dimension for f in (self.family, family))
        if before != after:
            raise ValueError(
                f"A distribution on {before} free parameters cannot be written in {after}. For a "
                "curved model, reparameterize the family and then put a prior on it."
            )
        return eqx.tree_at(lambda prior: prior.family, self, family)

    def is_proper(self) -> Array:
        """Whether the kernel has a finite integral. False where that is undecided."""
        return jnp.asarray(self._batch().propriety() <= Status.INACCURATE.value)

    def diagnose(self, of: Function | None = None, *, rtol: float | None = None) -> Diagnosis:
        """Each element's status and error estimate: of its normalizer, or of the mean of `of`."""
        batch = self._batch(rtol)
        if of is None:
            answer = batch.moments("normalizer").log_normalizer
        else:
            answer = batch.moments("mean", self._traced(of)).mean

        def worst(tree: Any) -> Array:
            leaves = [x.max(tuple(range(len(batch.shape), x.ndim))) for x in jax.tree.leaves(tree)]
            return jnp.stack(leaves).max(axis=0)

        status = worst(answer.status)
        computed = (status == Status.OK.value) | (status == Status.INACCURATE.value)
        return Diagnosis(status, jnp.where(computed, worst(answer.error), jnp.nan))

    def log_kernel(self, params: Any, *, rtol: float | None = None) -> Array:
        """α·θ - βφ(θ) + the log of the measure's density; -inf outside the parameter space."""
        batch = self._batch(rtol)
        values, shape = self.family.chart.coordinates.read(params, prior=batch.shape)
        return deliver(batch, batch.density(values, shape, None), "log kernel")

    def log_normalizer(self, *, rtol: float | None = None) -> Array:
        """The log of the kernel's integral; `inf` if the distribution is improper."""
        batch = self._batch(rtol)
        answer = batch.log_normalizer()
        status = answer.status * (answer.status != Status.IMPROPER.value)
        return deliver(batch, answer._replace(status=status), "log normalizer")

    def log_prob(self, params: Any, *, rtol: float | None = None) -> Array:
        """The log density: `log_kernel` less `log_normalizer`."""
        batch = self._batch(rtol)
        values, shape = self.family.chart.coordinates.read(params, prior=batch.shape)
        normalizer = batch.moments("normalizer").log_normalizer
        return deliver(batch, batch.density(values, shape, normalizer), "density")

    def jmap(
        self, method: Literal["newton", "gradient"] | None = None, *, rtol: float | None = None
    ) -> Params:
        """The invariant mode: the maximum of the density divided by |I|^½.

        A supremum on the boundary gives the limit. `method="gradient"` forces optax, and
        `"newton"` forces damped Newton where a formula would otherwise serve.
        """
        if method not in (None, "newton", "gradient"):
            raise ValueError(f'method must be "newton" or "gradient", not {method!r}.')
        if method == "newton" and self.family.is_curved:
            raise ValueError(
                'A curved family\'s JMAP is no concave problem; use method="gradient".'
            )
        batch = self._batch(rtol)
        return self._ordered(deliver(batch, batch.mode(True, method), "JMAP", is_mode=True))

    def map(self, *, rtol: float | None = None) -> Params:
        """The maximum of the density, which depends on the parameterization."""
        batch = self._batch(rtol)
        return self._ordered(deliver(batch, batch.mode(False), "MAP", is_mode=True))

    def mean(self, of: Function | None = None, *, rtol: float | None = None) -> Any:
        """Each parameter's mean, or that of a function of `params`. A divergent one is `inf`."""
        batch = self._batch(rtol)
        value = deliver(batch, batch.moments("mean", self._traced(of)).mean, "mean")
        return self._ordered(value) if of is None else value

    def std(self, of: Function | None = None, *, rtol: float | None = None) -> Any:
        """Each parameter's standard deviation, or that of a function of `params`."""
        batch = self._batch(rtol)
        value = deliver(batch, batch.moments("std", self._traced(of)).second, "standard deviation")
        return self._ordered(value) if of is None else value

    def covariance(self, *, rtol: float | None = None) -> Array:
        """The covariance matrix, in the order of `family.names`; NaN beside an infinite mean."""
        batch, coordinates = self._batch(rtol), self.family.chart.coordinates
        free = coordinates.free_entries
        answer = batch.moments("covariance").second.map(lambda x: x[..., free, :][..., free])
        return deliver(batch, answer, "covariance")

    def cdf(self, values: Any, *, rtol: float | None = None) -> Params:
        """The marginal P(parameter <= value), for each parameter in the dict `values`."""
        batch, coordinates = self._batch(rtol), self.family.chart.coordinates
        coordinates.check_names(values)
        points = {}
        for name, value in values.items():
            array, shape = coordinates.read_one(name, value)
            broadcast_shapes(prior=batch.shape, values=shape)
            require(name, array, array == array, "a number")  # noqa: PLR0124 - NaN, traced or not
            for entry, index in coordinates.entries(name):
                points[entry] = (array[(..., *index)], np.False_)
        return self._gather(batch, batch.checked_marginals("cdf", points), "distribution function")

    def quantile(self, q: Any, *, rtol: float | None = None) -> Params:
        """Each parameter's marginal quantiles. The shape of `q` leads that of the result."""
        q = as_floats(q, "q")
        require("q", q, (q >= 0) & (q <= 1), "between 0 and 1")
        upper = q > 0.5
        return self._quantiles(upper * (1 - q) + ~upper * q, upper, rtol)

    def interval(
        self,
        prob: Any = 0.95,
        kind: Literal["equal-tailed"] = "equal-tailed",
        *,
        rtol: float | None = None,
    ) -> dict[str, tuple[Array, Array]]:
        """`{name: (lower, upper)}`, leaving (1 - prob)/2 of each marginal on either side."""
        if kind != "equal-tailed":
            raise ValueError(f'kind must be "equal-tailed", not {kind!r}.')
        prob = _read_prob(prob)
        upper = np.array([False, True]).reshape((2,) + (1,) * prob.ndim)
        limits = self._quantiles((1 - prob) / 2 + 0 * upper, upper, rtol)
        return {name: (both[0], both[1]) for name, both in limits.items()}

    def summary(self, prob: float = 0.95, *, rtol: float | None = None) -> "pd.DataFrame":
        """A row per batch element and parameter: JMAP, median, interval, mean, sd and status."""
        if is_traced(self, prob):
            raise TypeError(
                "summary gives a pandas table, so it cannot run under a transformation."
            )
        return summary_table(self._batch(rtol), float(_read_prob(prob)))

    def _with(self, state: State) -> Self:
        return eqx.tree_at(lambda prior: prior.state, self, state)

    def _batch(self, rtol: float | None = None) -> Batch:
        tolerance = None
        if rtol is not None:
            tolerance = as_floats(rtol, "rtol")
            require("rtol", tolerance, (tolerance > 0) & (tolerance < 1), "between 0 and 1")
        return Batch(Problem(self.family, self.measure), self.state, tolerance)

    def _traced(self, of: Function | None) -> Traced | None:
        return None if of is None else self.family.chart.coordinates.trace(of)

    def _ordered(self, params: Params) -> Params:
        return {name: params[name] for name in self.family.names if name in params}

    def _quantiles(self, tails: Any, upper: Any, rtol: float | None) -> Params:
        batch = self._batch(rtol)
        trailing = (..., *[None] * len(batch.shape))
        points = _or_nan(tails, (tails >= 0) & (tails <= 0.5))[trailing], upper[trailing]
        entries = range(self.family.chart.coordinates.size)
        return self._gather(
            batch, batch.checked_marginals("quantile", dict.fromkeys(entries, points)), "quantile"
        )

    def _gather(self, batch: Batch, answers: dict[int, Answer], question: str) -> Params:
        """Entries' answers, stacked into parameters."""
        coordinates, gathered = self.family.chart.coordinates, {}
        xp = array_module(answers)
        for name, shape in zip(coordinates.names, coordinates.shapes, strict=True):
            if entries := [answers[e] for e, _ in coordinates.entries(name) if e in answers]:
                stacked = (xp.stack(parts, axis=-1) for parts in zip(*entries, strict=True))
                gathered[name] = [x.reshape(x.shape[:-1] + shape) for x in stacked]
        if not gathered:
            return {}
        answer = Answer(*({name: x[i] for name, x in gathered.items()} for i in range(3)))
        return self._ordered(deliver(batch, answer, question))


def _is_concrete(index: Any) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(index))


def _or_nan(values: Any, valid: Any) -> Any:
    """Under a transformation a bad argument cannot raise, so it becomes NaN."""
    return jnp.where(valid, values, jnp.nan) if is_traced(values) else np.asarray(values)


def _read_prob(prob: Any) -> Any:
    prob = as_floats(prob, "prob")
    require("prob", prob, (prob >= 0) & (prob <= 1), "between 0 and 1, such as 0.95")
    return prob
