"""The next observation's distribution function and quantiles: the posterior mean of its tail."""

import math
from collections.abc import Callable
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints

from jaxjcp.errors import Status
from jaxjcp.inference.closed import closed_marginal
from jaxjcp.inference.finiteness import Finiteness
from jaxjcp.inference.moments import integrated_moments
from jaxjcp.inference.problem import Answer, Estimate, Problem, code, judged
from jaxjcp.inference.products import Products
from jaxjcp.inference.questions import Batch
from jaxjcp.inference.start import Start
from jaxjcp.inference.target import Target
from jaxjcp.model.inputs import broadcast_to
from jaxjcp.numerics.batching import map_elements
from jaxjcp.numerics.roots import solve_increasing

_KNOWN_LANES = 128

Question = Literal["cdf", "quantile"]
_Mean = Callable[[Array, Array], tuple[Array, Array]]
"""Maps x and a constant to the means of cdf + constant and, if wanted, the density, with errors."""


def _cdf(law: Distribution, x: Array, typical: Distribution) -> Array:
    """An angle's circle is cut opposite the typical law's centre, not opposite each law's own."""
    if law.support is not constraints.circular:
        return law.cdf(x)

    def unwound(x: Array) -> Array:
        turns = jnp.round((x - law.loc) / math.tau)
        return law.cdf(x - turns * math.tau) + turns

    return jnp.clip(unwound(x) - unwound(typical.loc - math.pi), 0, 1)


class PredictiveKernel(eqx.Module):
    """The CDF or the quantile at one point, under a mixture of one or more distributions."""

    problems: list[Problem]
    rtol: Array
    question: Question = eqx.field(static=True)

    def __call__(self, element: tuple[list[Any], list[Start], Array, Array, Array]) -> Answer:
        """The last inputs are the log weights, the normalizer's status and the point."""
        states, starts, log_weights, status, point = element
        space = self.problems[0].family.space
        targets = [
            problem.target(state) for problem, state in zip(self.problems, states, strict=True)
        ]
        centres = [target.at(s.frame.centre)[1] for target, s in zip(targets, starts, strict=True)]
        centre = jax.tree.map(lambda *x: jnp.stack(x)[jnp.argmax(log_weights)], *centres)
        typical = space.distribution(centre)
        with_density = self.question == "quantile" and not typical.support.is_discrete
        products, weights = Products(1 + with_density, "mean"), jnp.exp(log_weights)
        terms = len(products.entries)
        bounded = Finiteness(jnp.ones(terms, bool), jnp.zeros(terms, jnp.int32))

        def mean(x: Array, constant: Array) -> tuple[Array, Array]:
            """The constant sets what the error is measured against."""

            def one(target: Target, start: Start) -> Answer:
                def quantities(u: Array) -> Array:
                    law = space.distribution(target.at(u)[1])
                    density = [jnp.exp(law.log_prob(x))] if with_density else []
                    return jnp.stack([_cdf(law, x, typical) + constant, *density])

                return integrated_moments(target, start, quantities, products, rtol, bounded).mean

            answers = map(one, targets, starts, strict=True)
            values, errors, _ = map(jnp.stack, zip(*answers, strict=True))
            return weights @ values, weights @ (errors * jnp.abs(values))

        rtol = self.rtol / 4
        status = jnp.maximum(status, code(jnp.isnan(point), Status.INVALID))
        if self.question == "cdf":
            (value,), (error,) = mean(point, jnp.ones(()))
            return judged(jnp.clip(value - 1, 0, 1), error, self.rtol, status)
        inner = jnp.where(status == 0, jnp.where((point == 0) | (point == 1), 0.5, point), jnp.nan)
        landmarks = typical.icdf(jnp.array([0.0, 1.0, 0.25, 0.75, inner]))
        search = _count if typical.support.is_discrete else _root
        value, error = search(mean, inner, jax.lax.stop_gradient(landmarks))
        value = jnp.select([point == 0, point == 1], list(landmarks[:2]), value)
        return judged(value, error, self.rtol, status)


def _gap(mean: _Mean, q: Array, x: Array) -> tuple[Array, Array, Array]:
    """A measure of cdf(x) - q that is nearly straight in a tail, its slope and its error."""
    upper, wanted = q > 0.5, jnp.minimum(q, 1 - q)
    # Adding the wanted tail keeps the tolerance from tightening where the true one is far smaller.
    floor = jax.lax.stop_gradient(wanted) / 64
    values, errors = mean(x, jnp.where(upper, -1 - floor, floor))
    side, tail = jnp.where(upper, -1, 1), jnp.abs(values[0])
    return side * jnp.log(tail / (wanted + floor)), values[-1] / tail, errors[0] / tail


def _root(mean: _Mean, q: Array, landmarks: Array) -> Estimate:
    """Newton's method on an asinh scale, after the support has been opened to the whole line."""
    low, high, first, third, guess = landmarks
    has_low, has_high = jnp.isfinite(low), jnp.isfinite(high)
    low, high = jnp.where(has_low, low, 0.0), jnp.where(has_high, high, 0.0)

    def opened(x: Array) -> Array:
        logs = jnp.log(jnp.clip(jnp.stack([x - low, high - x]), 1e-300, 1e300))
        return jnp.where(has_low | has_high, has_low * logs[0] - has_high * logs[1], x)

    centre, unit = opened(guess), opened(third) - opened(first)

    def position(y: Array) -> Array:
        z = centre + unit * jnp.sinh(y)
        grown = jnp.exp(jnp.where(has_low | has_high, jnp.where(has_low, z, -z), 0.0))
        ends = [low + (high - low) / (1 + 1 / grown), low + grown, high - grown]
        return jnp.select([has_low & has_high, has_low, has_high], ends, z)

    def residual(y: Array) -> tuple[Array, Array, Array]:
        x, stretch = jax.jvp(position, (y,), (jnp.ones(()),))
        gap, slope, error = _gap(mean, q, x)
        return gap, slope * stretch, error

    root = solve_increasing(residual, 0 * guess, 0.3)
    x, stretch = jax.jvp(position, (root.x,), (jnp.ones(()),))
    signed = ~has_low | (low < 0)
    return x, root.error * stretch / jnp.maximum(jnp.abs(x), signed * (third - first))


def _count(mean: _Mean, q: Array, landmarks: Array) -> Estimate:
    """The least count whose cdf reaches q, by leaps that double and then by bisection."""

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        below, above, x, leap = state
        gap = jax.lax.stop_gradient(_gap(mean, q, x)[0])
        # Rounding must not lose a tie, such as the median of a symmetric law.
        below, above = jnp.where(gap < -1e-10, x, below), jnp.where(gap < -1e-10, above, x)
        middle = jnp.floor((below + above) / 2)
        x = jnp.where(gap < -1e-10, jnp.minimum(x + leap, middle), jnp.maximum(x - leap, middle))
        return below, jnp.where(jnp.isnan(gap), jnp.nan, above), x, 2 * leap

    def unfinished(state: tuple[Array, ...]) -> Array:
        below, above, x, _ = state
        return (x > below) & (x < above) & (above - below > 1e-12 * x)

    low, high, first, third, guess = landmarks
    start: tuple[Array, ...] = low - 1, high + 1, guess, 1 + jnp.floor((third - first) / 4)
    count = jax.lax.while_loop(unfinished, step, start)[1]
    return jnp.where(jnp.isnan(guess), jnp.nan, jnp.minimum(count, high)), jnp.zeros(())


class _KnownKernel(eqx.Module):
    """The CDF or the quantile at one point, where the family knows the predictive law."""

    problem: Problem
    rtol: Array
    question: Question = eqx.field(static=True)

    def __call__(self, element: tuple[Any, Array]) -> Answer:
        state, point = element
        status = self.problem.known_status(state)[0]
        status = jnp.maximum(status, code(jnp.isnan(point), Status.INVALID))
        law = closed_marginal(self.problem.family.space.next_law(state), jnp.int32(0))
        upper = (point > 0.5) & (self.question == "quantile")
        point = jnp.where(status == 0, jnp.where(upper, 1 - point, point), jnp.nan)
        value, error = getattr(law, self.question)(point, upper)
        return judged(value, error, self.rtol, status)


def predict(batch: Batch, question: Question, points: Any) -> Answer:
    """Answers at points that broadcast against the batch."""
    shape, problem = np.broadcast_shapes(batch.shape, points.shape), batch.problem
    points = broadcast_to(points, shape)
    if not batch.parts and problem.is_exact and problem.family.space.has_next_law:
        known = _KnownKernel(problem, batch.tolerance(False), question)
        return map_elements(known, (batch.expand(batch.state, shape), points), shape, _KNOWN_LANES)
    parts = [part.started() for part in batch.parts or [batch]]
    status = (batch if batch.parts else parts[0]).propriety()
    status = status * (status != Status.INACCURATE.value)
    log_weights = batch.state.log_weights if batch.parts else np.zeros((*batch.shape, 1))
    inputs = [p.state for p in parts], [p.start for p in parts], log_weights, status
    kernel = PredictiveKernel([p.problem for p in parts], batch.tolerance(True), question)
    elements = *batch.expand(inputs, shape), points
    lanes = min(parts[0].route(None).lanes, 16)
    return map_elements(kernel, elements, shape, lanes, parts[0].is_heavy)
