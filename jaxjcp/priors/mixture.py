"""Mixtures of proper priors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxjcp.inference.blend import Blend, BlendState
from jaxjcp.inference.evidence import offset_gain
from jaxjcp.inference.mixing import BlendBatch
from jaxjcp.inference.problem import Answer
from jaxjcp.inference.questions import Batch
from jaxjcp.model import measures
from jaxjcp.model.censoring import Censoring
from jaxjcp.model.family import POINT_LANES, ExponentialFamily
from jaxjcp.model.grouping import Labels
from jaxjcp.model.inputs import as_floats, broadcast_shapes, require
from jaxjcp.model.parameterization import Parameterization
from jaxjcp.numerics.batching import map_elements
from jaxjcp.numerics.tracing import is_traced
from jaxjcp.priors import updating
from jaxjcp.priors.conjugate import ConjugatePrior
from jaxjcp.priors.data import Data
from jaxjcp.priors.jcp import JCP
from jaxjcp.priors.prior import Prior
from jaxjcp.priors.reporting import deliver


def _normalizer(component: ConjugatePrior, number: int) -> Answer:
    """A component's log normalizer less its offset, which is NaN in a batch if it is improper."""
    batch = component._batch()
    answer = batch.normalizer()
    deliver(batch, answer, f"place as component {number} of a mixture")
    return answer._replace(value=jnp.where(answer.status == 0, answer.value, jnp.nan))


def _alike(parts: list[ConjugatePrior]) -> list[ConjugatePrior]:
    """Components with the labels of any, and room for the censoring limits of any."""
    labels = {part._labels for part in parts} - {None}
    if len(labels) > 1:
        raise ValueError("Components must have the same group labels, in the same order.")
    parts = [part._replace(labels=next(iter(labels), None)) for part in parts]
    if counts := [part.censoring.weights.shape[-1] for part in parts if part.censoring]:
        none = Censoring.none(parts[0].batch_shape)
        return [p._replace(censoring=(p.censoring or none).padded(max(counts))) for p in parts]
    return parts


class Mixture(Prior):
    """Σ weight × component, for proper priors on one family in one parameterization.

    `weights` has a last axis of components, and is scaled to sum to one. A component of weight zero
    keeps it. `update` applies Bayes' rule to the weights. Modes and regions are sought from each
    component's own centre.

    >>> from jaxjcp import families
    >>> coin = families.Bernoulli()
    >>> prior = Mixture([JCP(coin, 4, 20), JCP.jeffreys(coin)], [0.8, 0.2])
    >>> print(prior.update([1] * 9 + [0] * 3).weights.round(3))
    [0.099 0.901]
    """

    components: tuple[ConjugatePrior, ...]
    log_weights: Array
    log_normalizers: Array
    error: Array
    drift: Array
    arrays: ClassVar = ("log_weights", "log_normalizers", "error", "drift")

    def __init__(self, components: Iterable[ConjugatePrior], weights: Any) -> None:
        parts = list(components)
        if not parts or not all(isinstance(part, ConjugatePrior) for part in parts):
            raise TypeError("components must be one or more JCP or ConjugatePrior.")
        for part in parts:
            if len({jax.tree.structure(p.family) for p in (part, parts[0])}) > 1:
                raise ValueError(
                    "Components must share one family and parameterization, but there are "
                    f"{parts[0].family!r} and {part.family!r}."
                )
        weights = as_floats(weights, "weights")
        if weights.shape[-1:] != (len(parts),):
            raise ValueError(f"weights has shape {weights.shape}, for {len(parts)} components.")
        require("weights", weights, (weights >= 0) & (weights < np.inf), "finite and not negative")
        require("weights' sum", weights.sum(axis=-1), weights.sum(axis=-1) > 0, "positive")

        shapes = {f"component {k}": part.batch_shape for k, part in enumerate(parts)}
        shape = broadcast_shapes(**shapes, weights=weights.shape[:-1])
        parts = _alike([part._broadcast(shape) for part in parts])
        answers = [_normalizer(part, number) for number, part in enumerate(parts)]
        self.components = tuple(parts)
        self.log_normalizers = jnp.stack([answer.value for answer in answers], axis=-1)
        self.error = jnp.stack([answer.error for answer in answers]).max(axis=0)
        self.drift = jnp.zeros(shape)
        log_weights = jax.nn.log_softmax(jnp.log(weights))
        self.log_weights = jnp.broadcast_to(log_weights, (*shape, len(parts)))

    @property
    def family(self) -> ExponentialFamily:
        return self.components[0].family

    @property
    def weights(self) -> Array:
        """The components' probabilities, along the last axis."""
        return jnp.exp(self.log_weights)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.error.shape

    def __repr__(self) -> str:
        if self.batch_shape or is_traced(self):
            return f"Mixture({self.family!r}, batch_shape={self.batch_shape})"
        return f"Mixture({list(self.components)}, weights={np.asarray(self.weights).tolist()})"

    def reparameterize(self, parameterization: Parameterization | str) -> Self:
        parts = tuple(part.reparameterize(parameterization) for part in self.components)
        return self._replace(components=parts)

    @property
    def _labels(self) -> Labels | None:
        return self.components[0]._labels

    @property
    def _mixed(self) -> tuple[Sequence[ConjugatePrior], Array]:
        return self.components, self.weights

    def _select(self, choose: Callable[[Array], Array], labels: Labels | None) -> Self:
        parts = tuple(part._select(choose, labels) for part in self.components)
        return self._replace(components=parts, **{n: choose(getattr(self, n)) for n in self.arrays})

    def _evidence(self, data: Data, rtol: float | None) -> Answer:
        answers = [part._evidence(data, rtol) for part in self.components]
        values, errors, statuses = (jnp.stack(x, axis=-1) for x in zip(*answers, strict=True))
        value = jax.nn.logsumexp(self.log_weights + values, axis=-1)
        status = jnp.maximum(statuses.max(axis=-1), self._batch().normalizer().status)
        return Answer(value, errors.max(axis=-1) + self.drift, status)

    def _add(self, data: Data) -> Self:
        """Each weight gains the ratio of its component's normalizers."""
        parts = [part._add(data) for part in self.components]
        posterior = type(self)(parts, np.ones(len(parts)))
        shape, gains = posterior.batch_shape, []
        for before, after in zip(self.components, posterior.components, strict=True):
            states = tuple(
                updating.broadcast(s.state, s.state.batch_shape, shape)
                for s in (before, data, after)
            )
            gains.append(
                map_elements(
                    Partial(offset_gain, after._batch().problem), states, shape, POINT_LANES
                )
            )
        gain, rounding = (jnp.stack(x, axis=-1) for x in zip(*gains, strict=True))
        log_weights = jax.nn.log_softmax(
            self.log_weights + posterior.log_normalizers - self.log_normalizers + gain
        )
        # A weight near zero or one is unharmed by an error in its log.
        weights = jax.lax.stop_gradient(jnp.exp(log_weights))
        errors = rounding + (self.error + posterior.error)[..., None]
        drift = self.drift + 2 * jnp.sum(weights * (1 - weights) * errors, axis=-1)
        return posterior._replace(log_weights=log_weights, drift=drift)

    def _questions(self, rtol: Any) -> Batch:
        batches = [part._questions(rtol) for part in self.components]
        problems, states = tuple(b.problem for b in batches), tuple(b.state for b in batches)
        state = BlendState(states, self.log_weights, self.log_normalizers, self.error, self.drift)
        return BlendBatch(
            Blend(self.family, measures.lebesgue.bind(self.family), parts=problems), state, rtol
        )


def jmix(x1: Any, x2: Any, *, family: ExponentialFamily) -> Mixture:
    """The posterior of a second sample that borrows from a first, as Druilhet and Pommeret use it.

    It pools the Jeffreys posterior of both samples with that of the second alone, at the fixed
    weights n₁/(n₁ + n₂) and n₂/(n₁ + n₂). Bayes' rule cannot weigh an improper prior.

    >>> from jaxjcp import datasets, families
    >>> print(jmix(*datasets.aircraft(), family=families.InverseGaussian()).mean()["lam"].round(3))
    51.247
    """
    first, second = (JCP.jeffreys(family).update(x) for x in (x1, x2))
    sizes = jnp.stack(jnp.broadcast_arrays(first.beta, second.beta), axis=-1)
    return Mixture([first.update(x2), second], sizes)
