"""Finding where an integrand lives along a line, from values alone.

Each pass probes both sides of a centre at geometrically growing offsets, out to where float64
ends. The same probes move the centre to the peak, set the scale, read the tails and cut the window.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.numerics.tails import Tails, leading_run, pick, read_tails, window
from jaxjcp.numerics.terms import EPS, Integrand, Tail, Terms, evaluate, flag, has

NODES = 32
"""Positions evaluated in one pass, by the survey and by the rules after it."""

_REACH = 300.0
"""The first reach. On a log scale, second derivatives overflow a little beyond it."""
_MARGIN = 4.0
"""How far, in log, the window's cut lies below the tolerance."""
_CRUDE_ERROR = 0.1


class Tolerance(NamedTuple):
    """Each integral may err by `rtol` times its envelope, or by `exp(log_floor)` if that is more.

    `share` is the smallest part of the mass that will be asked about, and deepens the window.
    """

    rtol: Array
    log_floor: Array
    share: Array

    def log_allowed(self, log_total: Array) -> Array:
        """The log of the absolute error allowed in integrals of this size."""
        return jnp.fmax(self.log_floor, log_total + jnp.log(self.rtol * self.share))


class Placement(NamedTuple):
    """Where a rule puts its nodes: x = centre + scale sinh(t), for t within `limits`."""

    centre: Array
    scale: Array
    limits: Array
    log_total: Array
    log_error: Array
    tails: Tails | None

    def position(self, t: Array) -> tuple[Array, Array]:
        """The position x, and dx/dt."""
        grown = jnp.exp(t)
        half = 0.5 * self.scale
        return self.centre + half * (grown - 1 / grown), half * (grown + 1 / grown)

    def continued(self, x: Array, terms: Terms) -> Terms:
        """The terms at x, with the tails' continuation in place of what cannot be trusted."""
        if self.tails is None:
            return terms
        tails = jax.tree.map(lambda a: jnp.where(x < self.centre, a[:, :1], a[:, 1:]), self.tails)
        distance = jnp.abs(x - self.centre) - tails.offset
        past = distance > 0
        return terms._replace(
            log=jnp.where(past, tails.size + tails.slope * distance, terms.log),
            factor=jnp.where(past, tails.sign, terms.factor),
            envelope=jnp.where(past, 1.0, terms.envelope),
            error=jnp.where(past, 0.0, jnp.where(terms.tail == 0, terms.error, jnp.inf)),
            rounding=jnp.where(past[0], 0.0, terms.rounding),
        )


def probe_offsets(scale: Array, reach: Array, count: int = NODES // 2) -> tuple[Array, Array]:
    """Offsets of shape (2, count), evenly spread in asinh until a long reach hurries the last."""
    share = (jnp.arange(count) + 0.5) / (count - 0.5)
    span = jnp.arcsinh(reach / scale)[:, None]
    even = jnp.minimum(span, 8.0)
    grown = jnp.exp(even * share + (span - even) * share**5)
    step = (even + 5 * (span - even) * share**4) / (count - 0.5)
    return 0.5 * scale * (grown - 1 / grown), 0.5 * scale * (grown + 1 / grown) * step


def _ascending(by_side: Array, left_sign: float = 1) -> Array:
    return jnp.concatenate([left_sign * by_side[..., 0, ::-1], by_side[..., 1, :]], axis=-1)


def _by_side(values: Array) -> Array:
    return values.reshape(*values.shape[:-1], 2, -1)


def _positions(centre: Array, offsets: Array) -> Array:
    return (centre + jnp.array([[-1.0], [1.0]]) * offsets).ravel()


def _placement(
    centre: Array, scale: Array, extent: Array, log_total: Array, log_error: Array
) -> Placement:
    # Stretching starts at a few scales, which keeps a normal peak near its best: even spacing.
    scale = 2 * scale
    limits = jnp.array([-1.0, 1.0]) * jnp.arcsinh(extent / scale)
    return Placement(centre, scale, limits, log_total, log_error, None)


def bracket(
    integrand: Integrand, scale: Array, reach: Array, tolerance: Tolerance, live: Array
) -> Placement:
    """Place a rule for the `live` terms, known to peak near zero and to end within `reach`."""
    offsets, widths = probe_offsets(scale, reach, NODES // 4)
    x = _positions(jnp.zeros(()), offsets)
    floors = jnp.broadcast_to(tolerance.log_floor[:, None], (len(tolerance.log_floor), x.size))
    size = _by_side(evaluate(integrand, x, floors).size)
    log_total = jnp.max(size + jnp.log(widths), axis=(1, 2))
    log_cut = tolerance.log_allowed(log_total) - _MARGIN
    extent = window(size, offsets, live[:, None, None], log_cut).max(axis=0)
    log_total = jnp.where(jnp.isfinite(log_total), log_total, 0.0)
    log_error = jnp.maximum(log_cut, jnp.max(size[..., -1] + jnp.log(reach), axis=1))
    return jax.lax.stop_gradient(_placement(jnp.zeros(()), scale, extent, log_total, log_error))


class _Peak(NamedTuple):
    """The density's highest probe. `headroom` bounds how much higher the true peak is."""

    centre: Array
    scale: Array
    gap: Array
    headroom: Array
    interior: Array
    rounding: Array
    swamped: Array
    rival: Array


def _find_peak(x: Array, size: Array, noise: Array, rounding: Array, scale: Array) -> _Peak:
    """Read the peak from probes in ascending order; untrusted ones have size NaN."""
    index = jnp.arange(NODES)
    # On a plateau, prefer the probe nearest the centre.
    score = size - 3 * noise - 1e-10 * jnp.abs(index - NODES / 2 + 0.25)
    best = jnp.argmax(jnp.where(jnp.isnan(score), -jnp.inf, score))
    padded = jnp.pad(jnp.stack([x, size]), ((0, 0), (2, 2)), constant_values=jnp.nan)
    near_x, near = jax.lax.dynamic_slice_in_dim(padded, best, 5, axis=1)
    at, top = near_x[2], near[2]
    left, right = near_x[1] - at, near_x[3] - at
    left_slope, right_slope = (near[1] - top) / left, (near[3] - top) / right
    curvature = 2 * (left_slope - right_slope) / (right - left)
    shift = jnp.clip(left_slope / curvature + left / 2, left / 2, right / 2)
    steepest = jnp.maximum(top - near[1], top - near[3])
    resolved = steepest < 3

    # A parabola is believed at any distance once it predicts a fourth probe.
    predicted = 0.5 * curvature * (shift**2 - (near_x - at - shift) ** 2)
    quadratic = jnp.any((jnp.abs(predicted + top - near) < 0.01 * (top - near))[::4])
    gap = jnp.minimum(-left, right)
    zoomed = jnp.clip(jax.lax.rsqrt(curvature), jnp.where(quadratic, 0.0, gap / 6), gap)

    # Curvature misleads on a plateau; the distance to a drop of 1/2 does not.
    drop = top - size
    distance = jnp.min(jnp.where(drop > 0.5, jnp.abs(x - at), jnp.inf))
    sampled = jnp.fmin(jax.lax.rsqrt(curvature), distance)
    sampled = jnp.where(jnp.isfinite(distance), sampled, scale)

    before, after = padded[1, 1:-3], padded[1, 3:-1]
    bump = jnp.minimum(size - before, size - after)
    hidden = (bump > 3 + 10 * noise) & (index != best)
    return _Peak(
        centre=at + jnp.where(jnp.isfinite(shift), shift, 0.0),
        scale=jnp.where(resolved, sampled, zoomed),
        gap=jnp.maximum(-left, right),
        headroom=jnp.where(resolved, 0.0, jnp.maximum(left_slope * right, right_slope * left)),
        interior=jnp.isfinite(steepest),
        rounding=rounding[best],
        swamped=(rounding[best] > 1e-3) & ~(steepest > 1e3 * rounding[best]),
        rival=jnp.max(jnp.where(hidden, size + 3 * bump, -jnp.inf)) - top,
    )


class Survey(NamedTuple):
    """The search along one line. `crude` is the integral as far as the probes tell it."""

    centre: Array
    scale: Array
    reach: Array
    wall: Array
    passes: Array
    done: Array
    placement: Placement
    crude: Terms
    needs_rule: Array

    @staticmethod
    def start(centre: Array, scale: Array, terms: int) -> "Survey":
        """A survey that has seen nothing."""
        zero, zeros, pairs = jnp.zeros(()), jnp.zeros(terms), jnp.zeros((terms, 2))
        tails = Tails(pairs, pairs, pairs, pairs, pairs, pairs.astype(jnp.int32))
        return Survey(
            centre=centre,
            scale=scale,
            reach=jnp.full(2, jnp.maximum(_REACH, 100 * scale)),
            wall=jnp.full(2, 1e300),
            passes=jnp.int32(0),
            done=jnp.array(False),
            placement=Placement(zero, zero, jnp.zeros(2), zeros - jnp.inf, zeros, tails),
            crude=Terms(zeros, zeros, zeros, zeros, zero, zeros.astype(jnp.int32)),
            needs_rule=jnp.array(False),
        )

    def nodes(self) -> tuple[Array, Array]:
        """The next probes, and the length of line that each stands for."""
        offsets, widths = probe_offsets(self.scale, self.reach)
        return _positions(self.centre, offsets), widths.ravel()

    def absorb(self, terms: Terms, tolerance: Tolerance, most_passes: int) -> "Survey":
        """Learn from the terms at `nodes()`."""
        offsets, widths = probe_offsets(self.scale, self.reach)
        probes = jax.tree.map(_by_side, terms)
        size = probes.size
        noise = jnp.where(probes.envelope > 0, probes.error / probes.envelope, 0.0)
        noise += 4 * EPS * jnp.where(jnp.isfinite(size), jnp.abs(size), 0.0)
        usable = jnp.isfinite(probes.log) & jnp.isfinite(probes.envelope) & (probes.tail == 0)
        middle = jnp.fmax(size[0, 0, 0], size[0, 1, 0])
        depth = jnp.fmax(jnp.abs(size[0] - middle), tolerance.log_floor[0] - size[0])
        usable &= usable[0] & (noise[0] < 0.05 + 0.02 * depth)
        count = leading_run(usable)
        trusted = jnp.arange(NODES // 2) < count[..., None]

        # From a start where nothing can be computed, any finite probe is a way out.
        stranded = count[0].min() == 0
        candidate = jnp.where(stranded, jnp.isfinite(size[0]) & (probes.tail[0] == 0), trusted[0])
        peak = _find_peak(
            _ascending(offsets, -1),
            _ascending(jnp.where(candidate, size[0], jnp.nan)),
            _ascending(noise[0]),
            _ascending(probes.rounding),
            self.scale,
        )
        tails = read_tails(probes, size, noise, offsets, count, self.scale)

        log_mass = jnp.where(trusted, size + jnp.log(widths), -jnp.inf)
        log_total = jnp.maximum(log_mass.max(axis=(1, 2)), tails.log_mass.max(axis=1))
        unit = jnp.where(jnp.isfinite(log_total), log_total, 0.0)
        mass = jnp.exp(log_mass - unit[:, None, None])
        tail_mass = jnp.exp(tails.log_mass - unit[:, None])
        envelope = mass.sum(axis=(1, 2)) + tail_mass.sum(axis=1)
        signed = jnp.where(mass > 0, mass * probes.factor / probes.envelope, 0.0).sum(axis=(1, 2))
        log_total = unit + jnp.log(envelope)

        clearance = jnp.min(jnp.where(envelope > 0, tolerance.log_floor - log_total, jnp.inf))
        headroom = peak.headroom + 3 * peak.rounding
        negligible = peak.interior & (headroom < 0.01 * (clearance - _MARGIN))
        log_cut = tolerance.log_allowed(log_total) - _MARGIN
        centred = (jnp.abs(peak.centre) < 3 * peak.scale) & (peak.scale < 20 * self.scale)
        found = peak.interior & (peak.headroom == 0) & centred | negligible
        moves = ~found & ~peak.swamped & (peak.interior | stranded & candidate.any())

        # An open tail is followed further, or up to the wall where values stop being usable.
        open_tail = ((tails.flags != 0) | (tails.log_error > log_cut[:, None])) & (count > 0)
        open_tail &= ~has(tails.flags, Tail.DIVERGES) | (count == NODES // 2)
        needed = jnp.min(jnp.where(open_tail, count, NODES // 2), axis=0)
        last = pick(offsets, needed - 1)
        wall = jnp.where(needed < NODES // 2, pick(offsets, needed), self.wall)
        follows = open_tail.any(axis=0) & (wall > 1.25 * last) & (last < 1e100 * self.scale)
        further = jnp.minimum(last * jnp.maximum(last / self.scale, 1e3), jnp.sqrt(last * wall))
        busy = moves | follows.any() & ~peak.swamped & ~negligible

        flags = tails.flags[:, 0] | tails.flags[:, 1] | _inner_divergence(probes, offsets, self)
        flags |= flag(peak.swamped & ~negligible, Tail.RISES_INTO_NOISE)
        lost = ~found | (peak.rival > log_cut[0] - log_total[0])
        flags = jnp.where(
            moves, Tail.UNCLEAR.value, flags | flag(lost & (flags == 0), Tail.UNCLEAR)
        )

        extent = window(size, offsets, trusted, log_cut)
        overhang = (tails.log_mass - log_cut[:, None]) / -tails.slope
        extent = jnp.where(overhang > 0, tails.offset + overhang, extent)
        extent = jnp.where(flags[:, None] == 0, extent, 0.0).max(axis=0)
        centre = self.centre + peak.centre
        shift = jnp.array([1.0, -1.0]) * peak.centre
        log_error = jnp.logaddexp(log_cut, tails.log_error.max(axis=1))
        placement = _placement(
            centre, peak.scale, jnp.maximum(extent + shift, peak.scale), unit, log_error
        )
        placement = jax.lax.stop_gradient(placement)
        tails = tails._replace(offset=jax.lax.stop_gradient(tails.offset + shift))
        scale = jnp.where(jnp.isfinite(peak.scale), peak.scale, self.scale)
        restart = jnp.fmax(jnp.maximum(_REACH, 100 * scale), 2 * peak.gap)
        search = jax.lax.stop_gradient(
            (
                jnp.where(moves, centre, self.centre),
                jnp.where(moves, scale, self.scale),
                jnp.where(moves, restart, jnp.where(follows, further, self.reach)),
                jnp.where(moves, 1e300, wall),
            )
        )
        crude = Terms(
            log=unit,
            factor=signed + (tail_mass * tails.sign).sum(axis=1),
            envelope=envelope,
            error=(_CRUDE_ERROR + headroom) * envelope,
            rounding=peak.rounding,
            tail=flags,
        )
        return Survey(
            *search,
            passes=self.passes + 1,
            done=~busy | (self.passes + 1 >= most_passes),
            placement=placement._replace(tails=tails),
            crude=crude,
            needs_rule=~negligible & (flags[0] == 0),
        )


def _inner_divergence(probes: Terms, offsets: Array, survey: Survey) -> Array:
    """Flags for probes that are themselves divergent integrals: by Tonelli, so is the whole.

    Far out, a peak may merely have left the range of float64, and a slope may be too small to
    tell from none. So the density must diverge near the centre, and another term must grow on a
    line where the density decays.
    """
    near = offsets < jnp.maximum(20.0, 10 * survey.scale)
    grows = has(probes.tail, Tail.GROWS) & (near | (probes.tail[0] == 0))
    central = jnp.arange(NODES // 2) == 0
    flags = jnp.where(grows | central, probes.tail, 0)
    return jax.lax.reduce(flags, jnp.int32(0), jax.lax.bitwise_or, (1, 2))
