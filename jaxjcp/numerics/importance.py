"""Quasi-Monte Carlo importance sampling, on fixed scrambles of Sobol's points.

Independent scrambles give the error. The largest single contribution is added to it, since weights
with a heavy tail make the scrambles' spread too hopeful.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.numerics.control import select
from jaxjcp.numerics.linalg import cholesky
from jaxjcp.numerics.rule import Frame

MOST_SAMPLED_DIMENSIONS = 10
SCRAMBLES = 16
_POINTS = 256
"""Points of each scramble in one block."""
_MOST_BLOCKS = 256
_BITS = 30
_STANDARD_ERRORS = 4.1
"""Student's 99.9% limit on 15 degrees of freedom."""
_TAIL_INDEX = 5.0
_MOST_ADAPTATIONS = 40

LogDensity = Callable[[Array], tuple[Array, Array]]
"""Maps a point to its log density and that value's rounding error."""


@cache
def _net(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Each scramble's first block as integers, and the bits that turn it into each later one."""
    from scipy.stats import qmc  # noqa: PLC0415 - few programs need it, and it slows their start

    engines = (qmc.Sobol(dimension, bits=_BITS, rng=seed) for seed in range(SCRAMBLES))
    points = np.array([e.random(_POINTS * _MOST_BLOCKS) * 2**_BITS for e in engines], np.int32)
    return points[:, :_POINTS].copy(), points[:, ::_POINTS] ^ points[:, :1]


def _propose(frame: Frame, integers: Array) -> tuple[Array, Array]:
    """Points with power-law tails, and their log density.

    Each coordinate follows Tukey's lambda law, widened by those before it as in a multivariate t.
    The first depends on Sobol's first alone, so its strata are exact.
    """
    p = (integers + 0.5) / 2**_BITS
    low, high = p ** (-1 / _TAIL_INDEX), (1 - p) ** (-1 / _TAIL_INDEX)
    z, stretch = _TAIL_INDEX * (high - low) / 1.85, (low / p + high / (1 - p)) / 1.85
    columns, log_density, squares = [], -jnp.log(jnp.diag(frame.root)).sum(), jnp.zeros(len(z))
    for axis in range(z.shape[1]):
        width = jnp.sqrt((8 + squares) / (8 + 1.3 * axis))
        columns.append(width * z[:, axis])
        log_density -= jnp.log(width * stretch[:, axis])
        squares += columns[-1] ** 2
    return frame.centre + jnp.stack(columns, axis=1) @ frame.root.T, log_density


def _weigh(fn: LogDensity, frame: Frame, integers: Array) -> tuple[Array, Array, Array]:
    """Points, their log weights and those weights' rounding, which is infinite if one is lost."""
    u, log_proposal = jax.lax.stop_gradient(_propose(frame, integers))
    log, rounding = jax.vmap(fn)(u)
    lost = ~((log < jnp.inf) & (rounding < 1 + 0.1 * jnp.abs(log)))
    return u, jnp.where(lost, -jnp.inf, log - log_proposal), jnp.where(lost, jnp.inf, rounding)


def adapt(fn: LogDensity, frame: Frame) -> tuple[Frame, Array]:
    """A frame with the density's own mean and covariance, and the log of its rough integral.

    While few points carry the weight, the weights are flattened, so the frame moves in steps.
    """
    first = _net(len(frame.centre))[0][:8]
    powers = 2.0 ** -np.arange(48)

    def step(state: tuple[Frame, Array, Array, Array]) -> tuple[Frame, Array, Array, Array]:
        frame, _, settled, steps = state
        u, log, _ = jax.lax.map(lambda integers: _weigh(fn, frame, integers), first)
        u, log = u.reshape(-1, u.shape[-1]), log.ravel()
        tempered = jax.nn.softmax(powers[:, None] * log)
        enough = jnp.argmax(jnp.sum(tempered**2, axis=1) < 20 / len(log))
        weights, offsets = tempered[enough], u - frame.centre
        shift = weights @ offsets
        deviations = offsets - shift
        root = cholesky(deviations.T @ (weights[:, None] * deviations))
        frame = select(jnp.isfinite(root).all(), Frame(frame.centre + shift, root), frame)
        return frame, jax.nn.logsumexp(log) - jnp.log(len(log)), settled + (enough == 0), steps + 1

    start = (frame, jnp.zeros(()), jnp.int32(0), jnp.int32(0))
    return jax.lax.while_loop(lambda s: (s[2] < 2) & (s[3] < _MOST_ADAPTATIONS), step, start)[:2]


class Tally(NamedTuple):
    """What a scramble's points add up to, in cells: one for each term, or each bin."""

    signed: Array
    envelope: Array
    rounding: Array
    largest: Array


class Sample(NamedTuple):
    """Tallies with the scrambles along their first axis, and how many points were lost."""

    tally: Tally
    blocks: Array
    lost: Array

    @property
    def log_size(self) -> Array:
        """The log of the number of points."""
        return jnp.log(self.blocks * float(SCRAMBLES * _POINTS))

    def error(self, signed: Array, largest: Array) -> Array:
        """The error in `signed` summed over scrambles. A lost point might have been `largest`."""
        spread = jnp.std(signed, axis=0, ddof=1) * SCRAMBLES**0.5
        return jax.lax.stop_gradient(_STANDARD_ERRORS * spread + (1 + self.lost) * largest)


def sample(
    fn: LogDensity,
    frame: Frame,
    log_unit: Array,
    count: Callable[[Array, Array, Array], Tally],
    excess: Callable[[Sample], Array],
) -> Sample:
    """Double the points until `excess`, the ratio of error to tolerance, is below one.

    `count` tallies points, given their weights in units of `exp(log_unit)`, and their rounding.
    """
    first, shifts = map(jnp.asarray, _net(len(frame.centre)))

    def tally(integers: Array) -> tuple[Tally, Array]:
        u, log, rounding = _weigh(fn, frame, integers)
        lost = jnp.isinf(rounding)
        weights = jnp.where(lost, 0.0, jnp.exp(log - log_unit))
        return count(u, weights, jnp.where(lost, 0.0, rounding)), lost.sum(dtype=float)

    def add(block: Array, total: Sample) -> Sample:
        new, lost = jax.lax.map(tally, first ^ shifts[:, block, None])
        summed = jax.tree.map(jnp.add, total.tally, new)
        summed = summed._replace(largest=jnp.maximum(total.tally.largest, new.largest))
        return Sample(summed, block + 1, total.lost + lost.sum())

    def double(state: tuple[Sample, Array]) -> tuple[Sample, Array]:
        total = state[0]
        total = jax.lax.fori_loop(total.blocks, jnp.maximum(2 * total.blocks, 2), add, total)
        shortfall = excess(total)
        # Errors fall no faster than 1/N, so some cases are hopeless early.
        hopeful = ~(shortfall * total.blocks > 4 * _MOST_BLOCKS) | jnp.isinf(shortfall)
        return total, (shortfall > 1) & hopeful & (total.blocks < _MOST_BLOCKS)

    ones = jnp.ones(_POINTS)
    shapes = jax.eval_shape(count, first[0].astype(float), ones, ones)
    empty = jax.tree.map(lambda cell: jnp.zeros((SCRAMBLES, *cell.shape)), shapes)
    start = (Sample(empty, jnp.int32(0), jnp.zeros(())), jnp.array(True))
    return jax.lax.while_loop(lambda state: state[1], double, start)[0]
