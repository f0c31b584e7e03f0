"""Building states from hyperparameters and data, and adding them."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.model.coordinates import Shape
from jaxjcp.model.definition import Definition
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.inputs import as_floats, broadcast_shapes, require
from jaxjcp.model.observations import read_sample
from jaxjcp.model.state import State
from jaxjcp.numerics.batching import is_traced
from jaxjcp.numerics.control import select
from jaxjcp.numerics.traced import release


@partial(jax.jit, static_argnums=(0, 3))
def _from_hyperparameters(kind: type[State], alpha: Array, beta: Array, shape: Shape) -> State:
    alpha = jnp.broadcast_to(alpha, (*shape, alpha.shape[-1]))
    return kind.from_hyperparameters(alpha, jnp.broadcast_to(beta, shape))


def state_of(
    family: ExponentialFamily, alpha: Any, beta: Any, names: tuple[str, str] = ("alpha", "beta")
) -> State:
    """The state of a user's (α, β), which errors call by these names."""
    alpha, beta = as_floats(alpha, names[0]), as_floats(beta, names[1])
    if alpha.ndim == 0 and family.dimension == 1:
        alpha = alpha[None]
    if alpha.shape[-1:] != (family.dimension,):
        raise ValueError(
            f"{names[0]} has shape {alpha.shape}, but its last axis must have length "
            f"{family.dimension}, that of the family's statistic."
        )
    shape = broadcast_shapes(**{names[0]: alpha.shape[:-1], names[1]: beta.shape})
    if not shape:
        for name, values in zip(names, (alpha, beta), strict=True):
            require(name, values, abs(values) < np.inf, "finite")
    return _from_hyperparameters(family.space.state_type, alpha, beta, shape)


def broadcast(state: State, shape: Shape) -> State:
    """The state with a larger batch shape."""
    axes = len(state.batch_shape)
    return jax.tree.map(lambda x: jnp.broadcast_to(x, shape + x.shape[axes:]), state)


@jax.jit
def _merge(first: State, second: State) -> State:
    return first.merge(second)


def add(prior: State, data: State) -> State:
    """The posterior's state."""
    broadcast_shapes(prior=prior.beta.shape, data=data.beta.shape)
    return _merge(prior, data)


@partial(jax.jit, static_argnums=3)
def _summarize(
    space: Definition, x: Array, weights: Array, axis: int | None
) -> tuple[State, Array]:
    """The data's state, and which observations are wrong. Those make their element NaN."""
    event_shape = space.observations.event_shape
    events = len(event_shape)
    weights = jnp.broadcast_to(weights, x.shape[: x.ndim - events])
    valid = space.is_valid(x)
    wrong = (weights != 0) & ~(valid & (weights > 0))

    # A valid observation stands in for the dropped ones, so that gradients meet no NaN.
    rows = x.reshape(valid.size, *event_shape)
    stand_in = jax.lax.stop_gradient(rows[jnp.argmax(valid.ravel())]) if valid.size else 1.0
    x = jnp.where(valid.reshape(valid.shape + (1,) * events), x, stand_in)
    weights = jnp.where(wrong, jnp.nan, jnp.where(valid, weights, 0.0))
    if axis is None:
        x, weights = jnp.expand_dims(x, weights.ndim), weights[..., None]
    else:
        x, weights = jnp.moveaxis(x, axis, weights.ndim - 1), jnp.moveaxis(weights, axis, -1)

    # With no valid observation to stand in, dropped ones may have left NaN.
    state, empty = (
        space.summarize(x, weights),
        space.summarize(x[..., :0, *[slice(None)] * events], weights[..., :0]),
    )
    return select(valid.any() | wrong.any(), state, empty), wrong


def summarize(family: ExponentialFamily, x: Any, axis: int | None, weights: Any) -> State:
    """The state of a user's data."""
    sample = read_sample(family.observations, x, axis, weights)
    state, wrong = _summarize(release(family.space), *sample)
    if not is_traced(wrong) and np.any(wrong := np.asarray(wrong)):
        raise family.observations.refuse(sample.x, wrong)
    return state
