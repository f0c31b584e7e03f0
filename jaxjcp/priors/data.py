"""A user's data, validated and summarized for a batch of priors."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.inference.evidence import Observations
from jaxjcp.model.censoring import Censoring
from jaxjcp.model.definition import Definition
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.grouping import Labels, Rows, merged_onward, read_codes, read_labels
from jaxjcp.model.inputs import require
from jaxjcp.model.observations import Sample, read_sample
from jaxjcp.model.state import State
from jaxjcp.numerics.compiling import jit_by_size
from jaxjcp.numerics.control import select
from jaxjcp.numerics.traced import release
from jaxjcp.numerics.tracing import is_traced


class Data(NamedTuple):
    """What an update adds. `observations` are kept for the evidence."""

    state: State
    censoring: Censoring | None = None
    labels: Labels | None = None
    observations: Observations | None = None


def read_data(
    family: ExponentialFamily,
    x: Any,
    axis: int | None,
    labels: Labels | None = None,
    weights: Any = None,
    censored: Any = None,
    groups: Any = None,
    num_groups: int | None = None,
) -> Data:
    """The arguments of `update`. Groups align with the `labels` that a prior already has."""
    space, sample = family.space, read_sample(family.observations, x, axis, weights, censored)
    rows = None
    if groups is not None:
        rows, labels = _grouped(sample, groups, num_groups, labels)
    elif num_groups is not None:
        raise ValueError("num_groups needs groups, which gives each observation's integer code.")
    if sample.censored is not None:
        _require_survival(family)
    state, observations, wrong = _summarize(release(space), *sample, rows)
    if not is_traced(wrong) and np.any(wrong := np.asarray(wrong)):
        raise family.observations.refuse(sample.x, wrong)
    if sample.censored is not None:
        is_limit = (sample.censored == 1) & (sample.weights != 0)
        holds = ~is_limit | (sample.x < space.greatest_limit)
        require("x", sample.x, holds, "below the greatest possible value, since it is censored")
    if sample.censored is None or space.has_conjugate_censoring:
        return Data(state, None, labels, observations)
    return Data(state, _censoring(observations, state.batch_shape), labels, observations)


def _grouped(
    sample: Sample, groups: Any, count: int | None, labels: Labels | None
) -> tuple[Rows, Labels | None]:
    if sample.axis is None:
        raise ValueError("groups needs an axis of observations to run along; pass axis=.")
    counted = np.ones(sample.x.shape[sample.axis], bool)
    if not len(counted):
        raise ValueError("There are no observations to put in groups.")
    if sample.weights.ndim and not is_traced(sample.weights):
        others = tuple(set(range(sample.weights.ndim)) - {sample.axis})
        counted &= np.any(sample.weights != 0, axis=others)
    if count is not None:
        return Rows.of(read_codes(groups, counted, count), int(count)), labels
    codes, labels = read_labels(groups, counted, labels)
    return Rows.of(codes, len(labels.index)), labels


def _require_survival(family: ExponentialFamily) -> None:
    if family.event_shape:
        raise ValueError(f"censored needs scalar observations, and {family!r} has vectors.")
    if not family.space.is_ordered:
        raise ValueError(f"censored needs ordered observations, and those of {family!r} are not.")
    family.space.require("log_survival")


def _censoring(observations: Observations, shape: tuple[int, ...]) -> Censoring | None:
    x, _, weights, rows = observations
    assert weights is not None
    if not is_traced(observations):
        if not np.any(weights):
            return None
        if rows is not None:
            firsts = np.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1, 1) * shape[-1]
            return Censoring.collected(x, weights, firsts + np.asarray(rows.owners)[:, None], shape)
    elif rows is not None:
        own = (rows.owners == jnp.arange(shape[-1])[:, None])[..., None]
        weights = jnp.where(own, weights[..., None, :, :], 0.0)
        x = jnp.broadcast_to(x[..., None, :, :], weights.shape)
        x, weights = x.reshape(*shape, -1), weights.reshape(*shape, -1)
    return Censoring.of(x, weights)


@partial(jit_by_size, static_argnums=(4,))
def _summarize(
    space: Definition,
    x: Array,
    weights: Array,
    censored: Array | None,
    axis: int | None,
    rows: Rows | None,
) -> tuple[State, Observations, Array]:
    """The data's state, and which observations are wrong. Those make their element NaN."""
    event_shape = space.observations.event_shape
    events = len(event_shape)
    weights = jnp.broadcast_to(weights, x.shape[: x.ndim - events])
    valid = space.is_valid(x)
    if censored is not None:
        # A lifetime censored as it begins tells nothing.
        weights = jnp.where((censored == 1) & ~valid & (x == space.least_limit), 0.0, weights)
        weights = jnp.where((censored == 0) | (censored == 1) | (weights == 0), weights, jnp.nan)
    wrong = (weights != 0) & ~(valid & (weights > 0))

    # A valid observation stands in for the dropped ones, so that gradients meet no NaN.
    each = x.reshape(valid.size, *event_shape)
    stand_in = jax.lax.stop_gradient(each[jnp.argmax(valid.ravel())]) if valid.size else 1.0
    x = jnp.where(valid.reshape(valid.shape + (1,) * events), x, stand_in)
    weights = jnp.where(wrong, jnp.nan, jnp.where(valid, weights, 0.0))
    last = weights.ndim - (axis is not None)

    def arranged(values: Array) -> Array:
        values = jnp.expand_dims(values, last) if axis is None else jnp.moveaxis(values, axis, last)
        return values if rows is None else jnp.take(values, rows.places, last)

    x, weights, bounded = arranged(x), arranged(weights), None
    if rows is not None:
        # A traced code out of range belongs to no group, and so spoils them all.
        weights = jnp.where(rows.filled, weights, 0.0)
        weights = jnp.where(rows.filled.sum() == wrong.shape[axis or 0], weights, jnp.nan)
    if censored is not None:
        is_limit = arranged(jnp.broadcast_to(censored == 1, wrong.shape))
        weights, bounded = weights * ~is_limit, weights * is_limit

    # With no valid observation to stand in, dropped ones may have left NaN.
    state = space.summarize(x, weights)
    if bounded is not None and space.has_conjugate_censoring:
        total = jnp.sum(bounded * space.censored_statistic(x), axis=-1)
        state = state.merge(state.from_hyperparameters(total[..., None], jnp.zeros_like(total)))
    empty = space.summarize(x[..., :0, *[slice(None)] * events], weights[..., :0])
    state = select(valid.any() | wrong.any(), state, empty)
    if rows is not None:
        totals = merged_onward(state, jnp.where(rows.filled[:, 0], rows.owners, _apart(rows)))
        state = jax.tree.map(lambda leaf: jnp.take(leaf, rows.firsts, last), totals)
    return state, Observations(x, weights, bounded, rows), wrong


def _apart(rows: Rows) -> Array:
    """An owner of its own for each row, so that empty ones call for no merging."""
    return -1 - jnp.arange(len(rows.owners))
