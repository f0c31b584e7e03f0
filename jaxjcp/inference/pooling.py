"""A mixture's moments from its components', by the laws of total expectation and covariance."""

import math
from typing import Any

import jax
import numpy as np

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer
from jaxjcp.inference.products import Moments, Order
from jaxjcp.numerics.tracing import array_module


def pooled(
    parts: list[Moments],
    order: Order,
    log_weights: Any,
    whole: Answer,
    names: tuple[str, ...],
    rtol: Any,
) -> Moments:
    """`whole` has the weights' status and error. A covariance's rows follow `names`."""
    xp = array_module(parts, log_weights)
    log_weights, shape = xp.moveaxis(xp.asarray(log_weights), -1, 0), whole.value.shape

    def over_batch(values: Any, like: Any) -> Any:
        return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))

    def pool(values: Any, errors: Any, statuses: Any) -> Answer:
        """Σ weight × value. A weight of zero hides an infinity, and no other does."""
        logs, finite = over_batch(log_weights, values), xp.isfinite(values)
        terms = xp.where(finite, xp.exp(logs) * xp.where(finite, values, 0.0), values)
        terms, errors, statuses = (
            xp.where(logs == -np.inf, 0, x) for x in (terms, errors, statuses)
        )
        value = terms.sum(axis=0)
        error = errors.max(axis=0) + over_batch(whole.error, value)
        status = xp.maximum(statuses.max(axis=0), over_batch(whole.status, value))
        status = xp.where((status == 0) & (error > rtol), np.int8(Status.INACCURATE), status)
        return Answer(xp.where(status <= Status.DIVERGENT.value, value, np.nan), error, status)

    def std(means: Any, mean: Any, stds: Any, errors: Any, statuses: Any) -> Answer:
        squares = xp.where(xp.isfinite(mean), stds**2 + (means - mean) ** 2, np.inf)
        variance = pool(squares, errors, statuses)
        return variance._replace(value=xp.sqrt(variance.value))

    def flat(params: Any, leading: tuple[int, ...]) -> Any:
        rows = (params[name] for name in names)
        return xp.concatenate(
            [x.reshape(*leading, math.prod(x.shape[len(leading) :])) for x in rows], -1
        )

    def leafwise(fn: Any, *trees: Any) -> Answer:
        answers, outer = jax.tree.map(fn, *trees), jax.tree.structure(trees[0])
        return jax.tree.transpose(outer, jax.tree.structure(Answer(0, 0, 0)), answers)

    _, means, seconds = jax.tree.map(lambda *each: xp.stack(each), *parts)
    with np.errstate(all="ignore"):
        mean, second = leafwise(pool, *means), Answer(None, None, None)
        if order == "std":
            second = leafwise(std, means.value, mean.value, *seconds)
        elif order == "covariance":
            centre = flat(mean.value, shape)
            gaps = flat(means.value, (len(parts), *shape)) - centre
            lost = ~xp.isfinite(centre)[..., None] & np.eye(centre.shape[-1], dtype=bool)
            products = xp.where(lost, np.inf, seconds.value + gaps[..., None] * gaps[..., None, :])
            second = pool(products, seconds.error, seconds.status)
    return Moments(whole, mean, second)
