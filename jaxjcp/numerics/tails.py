"""Reading an integrand's tails from probes that run outward from its peak."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxjcp.numerics.terms import Tail, Terms, flag, has

_FAR = 75.0
"""Steady growth counts as divergence only if it lasts this far: a factor of 1e32 on a log scale."""


class Tails(NamedTuple):
    """The two tails of each term; arrays have shape (terms, 2), the left side first.

    Past `offset`, the last probe that can be trusted, a term is continued as
    `sign * exp(size + slope * distance)`. That is exact for a power law on a log scale, which
    often holds mass beyond the range of float64. `log_error` bounds what the continuation misses.
    """

    offset: Array
    size: Array
    slope: Array
    sign: Array
    log_error: Array
    flags: Array

    @property
    def log_mass(self) -> Array:
        """The log of the continuation's integral."""
        return jnp.where(self.slope < 0, self.size - jnp.log(-self.slope), -jnp.inf)


def pick(values: Array, index: Array) -> Array:
    """One entry along the last axis for each index, which is clipped to the axis."""
    values = jnp.broadcast_to(values, index.shape + values.shape[-1:])
    index = jnp.clip(index, 0, values.shape[-1] - 1)
    return jnp.take_along_axis(values, index[..., None], -1, mode="promise_in_bounds")[..., 0]


def leading_run(trusted: Array) -> Array:
    """How many entries along the last axis are true before the first false one."""
    length = trusted.shape[-1]
    return jnp.min(jnp.where(trusted, length, jnp.arange(length)), axis=-1)


def read_tails(
    probes: Terms, size: Array, noise: Array, offsets: Array, count: Array, scale: Array
) -> Tails:
    """Judge each tail from the last three of its `count` trusted probes."""
    far, mid, near = (pick(offsets, count - back) for back in (1, 2, 3))
    at_far, at_mid, at_near = (pick(size, count - back) for back in (1, 2, 3))
    far_noise = pick(noise, count - 1)
    rise, gap = at_far - at_mid, far - mid
    slope, earlier_slope = rise / gap, (at_mid - at_near) / (mid - near)
    doubt = 2 * (far_noise + pick(noise, count - 2)) / gap
    bend = jnp.abs(slope - earlier_slope)
    vanished = jnp.isneginf(at_far) & (count >= 1)

    falls = slope < -doubt
    # A power law x^-p converges only for p > 1, however steadily it falls.
    power = -rise / jnp.log(far / mid)
    decays = falls & ((bend < -1e-3 * slope + 2 * doubt) | (power > 1.1))

    beyond = pick(probes.tail, count) * (count < size.shape[-1])
    lasts = (far > _FAR) & (far > 20 * scale) | has(beyond, Tail.DIVERGES)
    rises = slope > doubt
    steady = (slope > 0.9 * earlier_slope) & lasts | (slope > 2 * earlier_slope) & (rise > 1e3)
    # If rounding error grows apace, a decay smaller than it may be hiding behind the growth.
    rounding = pick(probes.rounding, count - 1) - pick(probes.rounding, count - 2)
    clean = rise > 1e11 * rounding
    slow_power = (power < 1 + 1e-6) & (far > 1e30 * scale) & (far_noise < 1e-6)
    grows = rises & steady & clean | slow_power
    flat = ~falls & ~rises & lasts & (doubt < 1e-6)

    sign = pick(probes.factor / probes.envelope, count - 1)
    flags = flag(grows, Tail.GROWS) | flag(flat, Tail.FLAT)
    flags |= flag(rises & ~clean & ~grows, Tail.RISES_INTO_NOISE)
    flags = jnp.where(count >= 3, flags, 0)
    decays = decays & (count >= 3)
    flags |= flag(flags == 0, Tail.UNCLEAR)
    flags |= flag(sign > 0, Tail.POSITIVE) | flag(sign < 0, Tail.NEGATIVE)
    flags = jnp.where(decays | vanished, 0, flags)

    relative_error = 4 * (bend + doubt) / -slope + far_noise
    log_error = at_far + jnp.log(jnp.minimum(relative_error, 10.0) / -slope)
    return Tails(
        offset=far,
        size=jnp.where(decays, at_far, -jnp.inf),
        slope=jnp.where(decays, slope, -1.0),
        sign=jnp.where(decays, sign, 0.0),
        log_error=jnp.where(decays, log_error, -jnp.inf),
        flags=flags,
    )


def window(size: Array, offsets: Array, counted: Array, log_cut: Array) -> Array:
    """The offset, per term and side, past which the counted probes leave under `exp(log_cut)`.

    The crossing is bounded by the chord across it where the log is convex, and by the continued
    chord before it where the log is concave.
    """
    excess = jnp.where(counted, size + jnp.log(offsets) - log_cut[:, None, None], -jnp.inf)
    last = jnp.max(jnp.where(excess > 0, jnp.arange(size.shape[-1]), 0), axis=-1)
    before, inside, outside = (pick(offsets, last + step) for step in (-1, 0, 1))
    at_before, at_inside, at_outside = (pick(excess, last + step) for step in (-1, 0, 1))
    across = (outside - inside) * at_inside / (at_inside - at_outside)
    continued = (inside - before) * at_inside / (at_before - at_inside)
    crossing = inside + jnp.maximum(across, jnp.where(at_before > at_inside, continued, jnp.inf))
    return jnp.where(at_inside > 0, jnp.fmin(crossing, outside), inside)
