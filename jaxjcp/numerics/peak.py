"""Reading a density's peak from probes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.numerics.placement import NODES, Probes, gather
from jaxjcp.numerics.terms import over_lanes


class Peak(NamedTuple):
    """What the highest probe and its neighbours say."""

    probe: Array
    offset: Array
    scale: Array
    gap: Array
    """The distance to the farther neighbour."""
    headroom: Array
    """How much higher the true peak may be."""
    resolved: Array
    interior: Array
    rounding: Array
    swamped: Array
    """Whether rounding hides the peak's shape."""


def find_peak(probes: Probes, size: Array, noise: Array) -> Peak:
    """Read the peak of a log density `size`, which is NaN where it cannot be trusted."""
    x, index = probes.offsets, over_lanes(np.arange(NODES, dtype=np.int32), probes.scale)
    # On a plateau, prefer the probe nearest the centre.
    score = size - 3 * noise - 1e-10 * jnp.abs(index - NODES / 2 + 0.25).astype(float)
    highest = jnp.where(jnp.isnan(score), -jnp.inf, score).max(axis=0)
    best = jnp.where(score >= highest - 1e-15 * jnp.abs(highest), index, 0).max(axis=0)
    around = best + over_lanes(np.arange(-2, 3, dtype=np.int32), best)
    within = jnp.clip(around, 0, NODES - 1)[None]
    near_x = gather(x[None], within)[0]
    near = jnp.where(around == within[0], gather(size[None], within)[0], jnp.nan)
    rounding = gather(probes.terms.rounding[None], best[None])[0]

    at, top = near_x[2], near[2]
    left, right = near_x[1] - at, near_x[3] - at
    left_slope, right_slope = (near[1] - top) / left, (near[3] - top) / right
    curvature = 2 * (left_slope - right_slope) / (right - left)
    shift = jnp.clip(left_slope / curvature + left / 2, left / 2, right / 2)
    width = jax.lax.rsqrt(jnp.abs(curvature))
    steepest = jnp.maximum(top - near[1], top - near[3])
    resolved = steepest < 4

    def predicts(neighbour: int) -> Array:
        fall = 0.5 * curvature * ((near_x[neighbour] - at - shift) ** 2 - shift**2)
        return jnp.abs(top - near[neighbour] - fall) < 0.01 * fall

    # A parabola is believed at any distance once it predicts a fourth probe.
    gap = jnp.minimum(-left, right)
    zoomed = jnp.clip(width, jnp.where(predicts(0) | predicts(4), 0.0, gap / 12), gap)
    # Curvature misleads on a plateau; the distance to a drop of 1/2 does not.
    distance = jnp.where(top - size > 0.5, jnp.abs(x - at), jnp.inf).min(axis=0)
    sampled = jnp.where(jnp.isfinite(distance), jnp.fmin(width, distance), probes.scale)

    return Peak(
        probe=best,
        offset=at + jnp.where(jnp.isfinite(shift), shift, 0.0),
        scale=jnp.where(resolved, sampled, jnp.where(jnp.isfinite(zoomed), zoomed, probes.scale)),
        gap=jnp.maximum(-left, right),
        headroom=jnp.where(resolved, 0.0, jnp.maximum(left_slope * right, right_slope * left))
        + 3 * rounding,
        resolved=resolved,
        interior=jnp.isfinite(steepest),
        rounding=rounding,
        swamped=(rounding > 1e-3) & ~(top - jnp.fmin(near[1], near[3]) > 1e3 * rounding),
    )


def rival_height(probes: Probes, peak: Peak, trusted: Array) -> Array:
    """How high the log density may be at another peak, too narrow for the probes to resolve."""
    size = jnp.where(trusted, probes.terms.log[0], jnp.nan)
    bump = size[1:-1] - jnp.maximum(size[:-2], size[2:])
    hidden = bump > 3 + 10 * probes.terms.error[0, 1:-1]
    hidden &= over_lanes(range(1, NODES - 1), peak.probe) != peak.probe
    # A steep bump is the foot of a peak that may rise much further.
    return jnp.where(hidden, size[1:-1] + jnp.where(bump > 12, 30, 3) * bump, -jnp.inf).max(axis=0)
