"""Moments and propriety of a distribution with too many parameters for the nested rule."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.inference.finiteness import Finiteness, propriety
from jaxjcp.inference.problem import excess
from jaxjcp.inference.products import Moments, Products
from jaxjcp.inference.start import Start
from jaxjcp.inference.target import Target
from jaxjcp.numerics.importance import Sample, Tally, sample
from jaxjcp.numerics.rule import Frame, Relief, integrate
from jaxjcp.numerics.terms import Point, Tail, Terms, flag, has

_SIDESTEPS = (-20.0, -4.0, 4.0, 20.0)


def sampled_moments(
    target: Target,
    start: Start,
    quantities: Callable[[Array], Array],
    products: Products,
    finiteness: Finiteness,
    rtol: Array,
) -> Moments:
    """The moments of a vector function of u. Errors are measured against its spread."""
    known, settled = target.problem.known_status(target.state)
    frame, ones = start.frame, jnp.ones(products.size)
    spots = frame.centre + np.sqrt(len(frame.centre)) * jnp.vstack([frame.root.T, -frame.root.T])
    centre = jax.lax.stop_gradient(jnp.median(jax.vmap(quantities)(spots), axis=0))

    def factors(u: Array) -> list[Array]:
        return finiteness.without_divergent(products.of(list(quantities(u) - centre)))

    def count(u: Array, weights: Array, rounding: Array) -> Tally:
        values = jnp.where(weights > 0, jnp.stack(jax.vmap(factors)(u)), 0.0) * weights
        sizes = jnp.abs(values)
        return Tally(values.sum(axis=1), sizes.sum(axis=1), sizes @ rounding, sizes.max(axis=1))

    probed = jnp.zeros(len(products.entries), jnp.int32)
    if not finiteness.is_exact:
        frozen = jax.lax.stop_gradient(target)
        probed = _probe(
            lambda u: (*frozen.log_density(u), jax.lax.stop_gradient(factors(u))), frame
        )

    def moments(points: Sample) -> Moments:
        signed, envelope, rounding = (cells.sum(axis=0) for cells in points.tally[:3])
        error = points.error(points.tally.signed, points.tally.largest.max(axis=0)) + rounding
        # An integral that is not even roughly known may be infinite.
        tail = probed.at[0].set(probed[0] | flag(~(error[0] < 0.05 * signed[0]), Tail.UNCLEAR))
        status = jnp.where(settled, known, propriety(tail[0], target.state.is_tied))
        log = jnp.full(len(signed), start.log_guess - points.log_size)
        error = jnp.where(start.alone, error, jnp.inf)
        terms = Terms(log, signed, envelope, error, jnp.zeros(()), finiteness.overrule(tail))
        return products.moments(terms, status, centre, ones, rtol, against_spread=True)

    def shortfall(points: Sample) -> Array:
        found = moments(points)
        rough = (found.log_normalizer.error > 0.05) & (probed[0] == 0) & (known == 0)
        return jnp.where(rough, found.log_normalizer.error / rtol, excess(list(found), rtol))

    assert start.proposal is not None
    return moments(sample(target.log_density, start.proposal, start.log_guess, count, shortfall))


def _probe(fn: Callable[[Array], tuple[Array, Array, list[Array]]], frame: Frame) -> Array:
    """Each term's `Tail` flags, from surveys along the axes and along lines beside them.

    Beside the centre a peak may merely have left the range of float64, so there a term counts as
    divergent only if it grows where the density decays.
    """
    size = len(frame.centre)
    axes, spreads = np.eye(size), jnp.linalg.norm(frame.root, axis=1)
    central = np.vstack([axes, np.ones(size)])
    lines = [(np.zeros(size), direction) for direction in central]
    lines += [(s * axes[i], axes[j]) for i, j in np.argwhere(1 - axes) for s in _SIDESTEPS]

    def survey(line: tuple[Array, Array]) -> Array:
        origin = frame.centre + line[0] * jnp.maximum(spreads, 1.0)

        def integrand(r: Array) -> Point:
            log, rounding, factors = fn(origin + jnp.where(line[1] == 0, 0.0, r))
            return Point([log], factors, rounding)

        along = Frame(jnp.zeros(1), jnp.max(line[1] * spreads)[None, None] / 2)
        guess = jnp.full(len(jax.eval_shape(fn, origin)[2]), -jnp.inf)
        return integrate(integrand, along, guess, jnp.float64(1e-2), 0, Relief()).tail

    single = len(jax.eval_shape(fn, frame.centre)[2]) == 1
    lines = lines[: len(central)] if single else lines
    tails = jax.lax.map(survey, tuple(map(np.array, zip(*lines, strict=True))))
    counts = has(tails, Tail.GROWS) & (tails[:, :1] == 0)
    counts |= (np.arange(len(lines)) < len(central))[:, None]
    return jax.lax.reduce(jnp.where(counts, tails, 0), jnp.int32(0), jax.lax.bitwise_or, (0,))
