"""Moments and marginals of a JCP whose marginals are known laws."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, Estimate, Marginal, code, judged
from jaxjcp.inference.products import Moments, Order
from jaxjcp.inference.reduced import invert_tail
from jaxjcp.model.laws import Law
from jaxjcp.model.shortcut import ClosedForm

_TAIL_ERROR = 1e-12
"""The relative error of the special functions."""


def closed_moments(form: ClosedForm, status: Array, order: Order, rtol: Array) -> Moments:
    """The parameters' moments, as flat vectors or a matrix."""

    def answer(value: Array, diverges: Array) -> Answer:
        outcome = jnp.where(status == 0, code(diverges, Status.DIVERGENT), status)
        return judged(value, jnp.zeros_like(value), rtol, outcome)

    normalizer = answer(form.log_mass, jnp.array(False))
    improper = status == Status.IMPROPER.value
    normalizer = normalizer._replace(value=jnp.where(improper, jnp.inf, normalizer.value))
    nothing = Answer.nothing((0,))
    if order == "normalizer":
        return Moments(normalizer, nothing, nothing)
    moments = [jnp.broadcast_arrays(*law.moments) for law in form.laws]
    mean, std = (jnp.concatenate([jnp.ravel(pair[k]) for pair in moments]) for k in (0, 1))
    lost = ~jnp.isfinite(mean)
    second = jnp.where(lost, jnp.inf, std)
    if order == "covariance":
        across = form.covariance() if form.covariance else jnp.zeros(())
        across = jnp.where(lost[:, None] | lost, jnp.nan, across)
        second = jnp.where(jnp.eye(len(mean), dtype=bool), second**2, across)
    seconds = nothing if order == "mean" else answer(second, ~jnp.isfinite(second))
    return Moments(normalizer, answer(mean, lost), seconds)


def closed_marginal(laws: Law, index: Array) -> Marginal:
    """The marginal of one entry of a parameter."""
    law = jax.tree.map(lambda x: x[index] if jnp.ndim(x) else x, laws)
    variate = law.variate

    def tail(y: Array, upper: Array) -> tuple[Array, Array, Array]:
        probability, density = variate.tail(y, upper)
        return probability, density, _TAIL_ERROR * probability

    def cdf(value: Array, upper: Array) -> Estimate:
        y = law.inverse(value)
        probability, _, error = tail(jnp.where(jnp.isinf(y), 0.0, y), upper == law.rises)
        return jnp.where(jnp.isinf(y), (y > 0) != (upper == law.rises), probability), error

    def quantile(probability: Array, upper: Array) -> Estimate:
        larger, width = upper == law.rises, jnp.minimum(variate.width, 1.0)
        y, error = invert_tail(tail, jnp.where(probability == 0, 0.5, probability), larger, width)
        value, slope = jax.jvp(law.value, (y,), (jnp.ones(()),))
        relative = jnp.abs(slope) * error / jnp.maximum(jnp.abs(value), law.spread)
        # Beyond the range of float64, zero and infinity are the nearest numbers.
        beyond = (jnp.isinf(value) | (value == 0)) & (error < 1e-3 * (width + jnp.abs(y)))
        end = jax.lax.stop_gradient(law.end(larger))
        return jnp.where(probability == 0, end, value), jnp.where(beyond, 0.0, relative)

    return Marginal(cdf, quantile)
