"""How much data raise a prior's normalizer, in forms where the exponents' offsets do not cancel."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, Estimate, Problem
from jaxjcp.inference.questions import Batch
from jaxjcp.model.definition import Definition
from jaxjcp.model.exponent import Centred
from jaxjcp.model.family import POINT_LANES
from jaxjcp.model.grouping import Rows
from jaxjcp.model.inputs import broadcast_to
from jaxjcp.model.space import Member
from jaxjcp.model.state import State
from jaxjcp.numerics.batching import map_elements
from jaxjcp.numerics.compiling import jit_by_size
from jaxjcp.numerics.control import select
from jaxjcp.numerics.terms import EPS
from jaxjcp.numerics.traced import release
from jaxjcp.numerics.tracing import array_module

_FEW = 16
"""So few observations are worth evaluating again for each prior of a batch."""
_BLOCK = 1 << 14
"""Numbers evaluated together, which stay in the cache."""


class Observations(NamedTuple):
    """Valid data along the last axis of `weights`. In groups, the axis before is of `rows`."""

    x: Array
    weights: Array
    censored_weights: Array | None
    rows: Rows | None


class _Likelihood(NamedTuple):
    """Σ log k, and the log likelihood at a member if there is one. Each comes with its rounding."""

    base: Estimate
    member: Member | None
    at_member: Estimate | None


def offset_gain(problem: Problem, states: tuple[State, State, State]) -> Estimate:
    """The posterior's offset less those of the prior and the data, and its error.

    The three exponents add, so that is also what `at` gains at any one member.
    """
    prior, data, posterior = map(problem.family.space.exponent, states)
    sizes = jnp.abs(prior.offset) + jnp.abs(data.offset) + jnp.abs(posterior.offset)
    direct = posterior.offset - prior.offset - data.offset, EPS * sizes
    if not isinstance(posterior, Centred):
        return direct
    member = posterior.member(jnp.zeros_like(posterior.scales))
    (a, b, c), roundings = zip(*(e.at(member) for e in (prior, data, posterior)), strict=True)
    compared = a + b - c, roundings[0] + roundings[1] + roundings[2]
    return select(compared[1] < direct[1], compared, direct)


@jit_by_size
def _likelihood(space: Definition, data: Observations, anchor: State) -> _Likelihood:
    """The member is the centre of each `anchor`, whose batch the data broadcast to."""
    shape, rows = anchor.batch_shape, data.rows

    def total(weights: Array, terms: Array) -> Array:
        terms = weights * jnp.where((weights == 0) & ~jnp.isfinite(terms), 0.0, terms)
        sums = jnp.stack([terms.sum(axis=-1), EPS * jnp.abs(terms).sum(axis=-1)])
        if rows is not None:
            empty = jnp.zeros((*sums.shape[:-1], len(rows.firsts)))
            sums = empty.at[..., rows.owners].add(sums, mode="drop")
        return sums

    def in_blocks(fn: Callable[[Array], Array]) -> Array:
        """A function of each observation. Its temporaries would be many times the data's size."""
        x = jnp.moveaxis(data.x, data.weights.ndim - 1, 0)
        size = max(1, _BLOCK // max(1, math.prod(x.shape[1:])))
        return jnp.moveaxis(jax.lax.map(fn, x, batch_size=size), 0, -1)

    base = tuple(total(data.weights, in_blocks(space.observations.log_base_measure)))
    if not space.is_centred:
        return _Likelihood((base[0], base[1]), None, None)

    def centre(state: State) -> Member:
        exponent = space.exponent(state)
        assert isinstance(exponent, Centred)
        return exponent.member(jnp.zeros_like(exponent.scales))

    axes = len(shape)
    flat = jax.tree.map(lambda x: x.reshape(math.prod(shape), *x.shape[axes:]), anchor)
    member = jax.vmap(centre)(jax.lax.stop_gradient(flat))
    member = jax.lax.stop_gradient(jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), member))
    # A member that is not there must not spoil the other form's gradient.
    found = jnp.isfinite(member["natural"]).all(axis=-1)
    ordinary = space.member(space.domain.constrain(jnp.full(space.domain.size, 0.1)))
    member = {
        name: jnp.where(jnp.expand_dims(found, range(axes, x.ndim)), x, ordinary.get(name, x))
        for name, x in member.items()
    }

    def per_row(x: Array) -> Array:
        return x if rows is None else jnp.take(x, rows.owners, axes - 1, mode="clip")

    each = jax.tree.map(per_row, member)
    sums = total(data.weights, in_blocks(space.distribution(each).log_prob))
    if data.censored_weights is not None and space.has_conjugate_censoring:
        exponents = each["natural"][..., :1] * space.censored_statistic(data.x)
        sums += total(data.censored_weights, exponents)
    return _Likelihood((base[0], base[1]), member, (sums[0], 4 * sums[1]))


def _gain(space: Definition, element: tuple[State, State, _Likelihood]) -> Estimate:
    """Σ log k plus the rise in the offset. At any member, that is log f + prior - posterior."""
    prior, posterior = map(space.exponent, element[:2])
    base, member, at_member = element[2]
    rounding = base[1] + EPS * (jnp.abs(prior.offset) + jnp.abs(posterior.offset))
    direct = base[0] + posterior.offset - prior.offset, rounding
    if member is None or at_member is None:
        return direct
    before, after = prior.at(member), posterior.at(member)
    compared = at_member[0] + before[0] - after[0], at_member[1] + before[1] + after[1]
    return select(compared[1] < direct[1], compared, direct)


def log_evidence(
    prior: Batch, posterior: Batch, states: tuple[State, State, State], data: Observations
) -> Answer:
    """The log marginal likelihood. `states` are the sums of the prior, the data and both."""
    space, shape = prior.problem.family.space, posterior.shape
    before, own, after = states
    tolerance = prior.tolerance(not (prior.problem.shortcut_type and posterior.problem.is_exact))
    is_cheap = own.batch_shape == shape or data.weights.shape[-1] <= _FEW
    anchor = after if is_cheap else own
    base, *rest = _likelihood(release(space), data, anchor)

    def expand(tree: Any, axes: int) -> Any:
        return jax.tree.map(lambda x: broadcast_to(x, shape + x.shape[axes:]), tree)

    terms = _Likelihood(expand(base, base[0].ndim), *expand(rest, len(anchor.batch_shape)))
    elements = expand(before, len(before.batch_shape)), after, terms
    gain, rounding = map_elements(Partial(_gain, space), elements, shape, POINT_LANES / space.bulk)
    first, second = (b._replace(rtol=tolerance / 2).normalizer() for b in (prior, posterior))

    xp = array_module(gain, first, second)
    status = xp.where(first.status != 0, first.status, second.status)
    value = xp.where(
        status == 0, gain + xp.where(status == 0, second.value, 0) - first.value, np.nan
    )
    # Rounding in a huge log evidence is the inputs' own conditioning.
    missed = (status == 0) & ~(rounding <= tolerance + 64 * EPS * xp.abs(value))
    status = xp.where(missed, np.int8(Status.INACCURATE), status)
    return Answer(xp.where(missed, np.nan, value), first.error + second.error + rounding, status)
