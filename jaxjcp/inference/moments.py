"""The normalizer, means and covariances, as integrals on the one rule."""

from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, Problem, code, excess, judged, retry
from jaxjcp.inference.start import Start
from jaxjcp.model.shortcut import Shortcut
from jaxjcp.model.state import State
from jaxjcp.numerics.control import select
from jaxjcp.numerics.rule import MOST_PASSES, Frame, integrate, run_placed
from jaxjcp.numerics.survey import Placement, Tolerance, bracket
from jaxjcp.numerics.terms import EPS, Integrand, Tail, Terms, flag, has, point_terms
from jaxjcp.numerics.traced import Traced
from jaxjcp.numerics.trapezoid import Trapezoid

Order = Literal["normalizer", "mean", "std", "covariance"]
_SAFETY = 0.4
"""A ratio of integrals adds their errors, so each gets this share of the tolerance."""


class Moments(NamedTuple):
    """The log normalizer less the state's offset, means, and standard deviations or covariances."""

    log_normalizer: Answer
    mean: Answer
    second: Answer


def place_shortcut(
    shortcut: Shortcut, integrand: Integrand, products: list[tuple[int, ...]], tolerance: Tolerance
) -> tuple[Placement, Array]:
    """A shortcut's nodes for the moments of these products, and which of those are finite."""
    rates = jnp.array([shortcut.decay(entries) for entries in products])
    live = jnp.all(rates > 0, axis=1) & (shortcut.status == 0)
    depth = 50 - jnp.log(tolerance.rtol * tolerance.share)
    slowest = jnp.min(jnp.where(live[:, None], rates, jnp.inf), axis=0)
    reach = shortcut.shoulder + depth * (shortcut.scale / 2 + 1 / slowest)
    return bracket(integrand, shortcut.scale, reach, tolerance, live), live


class MomentKernel(eqx.Module):
    """The moments of one distribution, up to `order`, of its parameters or of a function `of`."""

    problem: Problem
    of: Traced | None
    rtol: Array
    order: Order = eqx.field(static=True)

    @property
    def uses_shortcut(self) -> bool:
        """A shortcut knows the parameters' moments, but not those of any function."""
        return self.problem.has_shortcut and self.of is None

    @property
    def _count(self) -> int:
        if self.order == "normalizer":
            return 0
        if self.of is None:
            return self.problem.family.chart.coordinates.size
        return sum(leaf.size for leaf in jax.tree.leaves(self.of.shapes))

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        entries = range(self._count if self.order in ("std", "covariance") else 0)
        return [
            (i, j) for i in entries for j in range(i + 1) if i == j or self.order == "covariance"
        ]

    @property
    def _products(self) -> list[tuple[int, ...]]:
        """The entries that each term multiplies the density by."""
        return [(), *((i,) for i in range(self._count)), *self._pairs]

    def __call__(self, element: tuple[State, Start | None]) -> Moments:
        """Each output is its own array, so that one that is infinite spoils no other's gradient."""
        state, start = element
        moments = self._by_shortcut(state) if start is None else self._by_chart(state, start)
        if self.order == "covariance":
            places = np.zeros((self._count, self._count), int)
            for place, (i, j) in enumerate(self._pairs):
                places[i, j] = places[j, i] = place
            second = moments.second.map(lambda x: x[places])
        else:
            second = moments.second.map(self._unflatten)
        return Moments(moments.log_normalizer, moments.mean.map(self._unflatten), second)

    def _unflatten(self, flat: Array) -> Any:
        if not flat.size:
            return None
        if self.of is None:
            return self.problem.family.chart.coordinates.unflatten(flat)
        shapes, structure = jax.tree.flatten(self.of.shapes)
        parts = jnp.split(flat, np.cumsum([shape.size for shape in shapes])[:-1])
        return structure.unflatten(p.reshape(s.shape) for p, s in zip(parts, shapes, strict=True))

    def _by_shortcut(self, state: State) -> Moments:
        shortcut = self.problem.family.shortcut(state)
        about_one = shortcut.concentrated & bool(self._pairs)

        def integrand(u: Array, _: Array) -> Terms:
            log_density = shortcut.log_density(u)
            means = [shortcut.log_mean(i, u) for i in range(self._count)]
            sizes, deviations = means, [jnp.ones(())] * self._count
            if self._pairs:
                # exp(mean) - 1 as deviation × exp(size), which neither overflows nor cancels.
                sizes = [jnp.where(about_one & (m < 0), 0.0, m) for m in means]
                gaps = [jnp.expm1(jnp.where(m < 0, m, -m)) * jnp.where(m < 0, 1, -1) for m in means]
                deviations = [jnp.where(about_one, gap, 1.0) for gap in gaps]
            logs = [log_density + sum(sizes[i] for i in entries) for entries in self._products]
            factors = [jnp.ones(()), *deviations] + [
                deviations[i] * deviations[j]
                + jnp.exp(means[i] - sizes[i] + means[j] - sizes[j])
                * shortcut.relative_covariance(i, j, u)
                for i, j in self._pairs
            ]
            return point_terms(jnp.array(logs), jnp.array(factors))

        terms = len(self._products)
        # A variance's subtraction can magnify errors a few times.
        rtol = self.rtol * (_SAFETY / 16 if self._pairs else _SAFETY)
        tolerance = Tolerance(rtol, jnp.full(terms, -jnp.inf), jnp.ones(()))
        placement, live = place_shortcut(shortcut, integrand, self._products, tolerance)
        rule = run_placed(
            integrand, Trapezoid.start(terms, MOST_PASSES[1]), placement, tolerance, live
        )
        tail = flag(~live, Tail.GROWS | Tail.POSITIVE)
        integrals = rule.result(placement, jnp.zeros(()), tail)
        integrals = integrals._replace(log=integrals.log + shortcut.log_peak)
        centre = jnp.where(about_one, jnp.ones(self._count), 0.0)
        status = self.problem.known_status(state)[0]
        return self._from_integrals(state, integrals, status, centre, shortcut.units[: self._count])

    def _values(self, u: Array) -> Array:
        flat = self.problem.params(u)
        if self.of is None:
            return flat[: self._count]
        outputs = self.of(self.problem.family.chart.coordinates.unflatten(flat))
        return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(outputs)])

    def _by_chart(self, state: State, start: Start) -> Moments:
        """Survey with each coordinate outermost, integrate, and on failure try the other orders.

        A divergence may show in one order only, and a line that one order cannot resolve is often
        easy in another.
        """
        dimension, terms = self.problem.grid.dimension, len(self._products)
        known, settled = self.problem.known_status(state)

        def factors(values: Array, centre: Array) -> Array:
            one = jnp.ones(())
            deviations = [values[i] - centre[i] for i in range(self._count)]
            return jnp.array(
                [one, *deviations, *(deviations[i] * deviations[j] for i, j in self._pairs)]
            )

        def attempt(number: Array, previous: _Attempt) -> tuple[_Attempt, Array]:
            order = jnp.roll(jnp.eye(dimension), dimension - 1 - number, axis=0)

            def fn(v: Array) -> Terms:
                u = jnp.stack(
                    [sum(order[i, j] * v[j] for j in range(dimension)) for i in range(dimension)]
                )
                log, rounding = self.problem.log_density(state, u)
                values = self._values(u)
                terms = point_terms(log, factors(values, previous.centre), rounding)
                # A deviation keeps the rounding of the value that it was taken from.
                blur = factors(
                    jnp.abs(values - previous.centre) + EPS * jnp.abs(values), 0 * values
                )
                return terms._replace(error=terms.error + jnp.maximum(blur - terms.envelope, 0.0))

            refine = number >= dimension - 1
            frame = start.frame.in_basis(order.T)
            integrals = integrate(fn, frame, previous.log_size, previous.rtol, refine)

            # What any order has shown stands: that a term diverges, or else that it decays.
            diverged = has(previous.tail, Tail.DIVERGES)
            tail = jnp.where(diverged, previous.tail, integrals.tail)
            noisy = previous.tail & Tail.RISES_INTO_NOISE.value
            tail = jnp.where((tail != 0) & ~diverged, tail | noisy, tail)
            status = jnp.where(settled, known, _propriety(tail[0], state.is_tied))
            # An order that found mass which this one lacks has seen another mode.
            found = integrals.size
            missing = (previous.found > found[0] + 0.3) | (integrals.tail[0] != 0)
            error = jnp.where(missing | (integrals.tail != 0), jnp.inf, integrals.error)
            moments = self._from_integrals(
                state, integrals._replace(tail=tail, error=error), status, previous.centre, 1.0
            )
            moments = _better(moments, previous.moments)
            answers = list(moments)
            sound = integrals.tail == 0
            shift = integrals.factor * jnp.exp(integrals.log - found[0])
            shift = jnp.where(sound & sound[0], shift, 0.0)[1 : 1 + self._count]
            tighter = jnp.clip(2 * excess(answers, self.rtol), 1.0, 30.0)
            following = _Attempt(
                moments=moments,
                centre=previous.centre + jnp.where(jnp.isfinite(shift), shift, 0.0),
                log_size=jnp.where(sound & sound[0], found, -jnp.inf),
                found=jnp.fmax(previous.found, jnp.where(sound[0], found[0], -jnp.inf)),
                rtol=jnp.where(
                    refine & jnp.isfinite(tighter), previous.rtol / tighter, previous.rtol
                ),
                tail=tail,
            )
            worst = jnp.concatenate([jnp.ravel(answer.status) for answer in answers])
            unanswered = (worst == Status.INACCURATE.value) | (worst == Status.UNDECIDED.value)
            frozen = jax.lax.stop_gradient(following)._replace(moments=moments)
            return frozen, unanswered.any() & ~(settled & (known != 0))

        frame = jax.lax.stop_gradient(start.frame)
        centre = self._values(frame.centre)
        spread = factors(self._values(frame.centre + frame.root.sum(axis=1)), centre)
        nothing = Answer(jnp.nan, jnp.inf, jnp.int8(Status.INVALID.value + 1))
        first = _Attempt(
            moments=Moments(
                *(
                    nothing.map(lambda x, n=n: jnp.full(n, x))
                    for n in ((), self._count, len(self._pairs))
                )
            ),
            centre=jnp.where(jnp.isfinite(centre), centre, 0.0),
            log_size=start.log_guess + jnp.log(jnp.abs(spread)),
            found=jnp.float64(-jnp.inf),
            rtol=self.rtol * _SAFETY / dimension,
            tail=jnp.zeros(terms, jnp.int32),
        )
        return retry(attempt, jax.lax.stop_gradient(first), 2 * dimension).moments

    def _from_integrals(
        self, state: State, integrals: Terms, status: Array, centre: Array, units: Array | float
    ) -> Moments:
        """Answers from the integrals of the products of deviations from `centre`."""
        log, factor, envelope, error, rounding, tail = integrals
        count, units = self._count, jnp.broadcast_to(units, (self._count,))
        log_normalizer = log[0] + jnp.log(factor[0])
        density_error = error[0] / factor[0]
        # Rounding in a huge log normalizer is the inputs' own conditioning.
        allowed = self.rtol + 16 * EPS * jnp.abs(log_normalizer)
        normalizer = judged(log_normalizer, density_error, allowed, status)
        improper = status == Status.IMPROPER.value
        normalizer = normalizer._replace(value=jnp.where(improper, jnp.inf, normalizer.value))

        weight = jnp.exp(log - log[0]) / factor[0]
        value, size = factor * weight, envelope * weight
        error = error * weight + jnp.abs(value) * density_error
        diverges = has(tail, Tail.DIVERGES)
        outcome = jnp.where(diverges, Status.DIVERGENT.value, code(tail != 0, Status.UNDECIDED))
        outcome = jnp.where(status == 0, outcome, status).astype(jnp.int8)
        positive, negative = has(tail, Tail.POSITIVE), has(tail, Tail.NEGATIVE)
        infinity = jnp.where(positive == negative, jnp.nan, jnp.where(positive, jnp.inf, -jnp.inf))

        singles = slice(1, 1 + count)
        shift, shift_error, lost = value[singles], error[singles], diverges[singles]
        mean = jnp.where(lost, infinity[singles], centre + shift)
        mean_error = _relative(
            shift_error, jnp.maximum(jnp.abs(mean), size[singles] - jnp.abs(shift))
        )
        means = judged(mean * units, mean_error, self.rtol, outcome[singles])

        i, j = np.array(self._pairs, int).reshape(-1, 2).T
        doubles = slice(1 + count, None)
        covariance = value[doubles] - shift[i] * shift[j]
        spread = (
            error[doubles] + jnp.abs(shift[i]) * shift_error[j] + jnp.abs(shift[j]) * shift_error[i]
        )
        variances = jnp.where(diverges[doubles], 0.0, covariance)[np.flatnonzero(i == j)]
        scale = jnp.fmax(jnp.abs(covariance), jnp.sqrt(variances[i] * variances[j]))
        unbounded = diverges[doubles] | lost[i] | lost[j]
        limit = jnp.where(i == j, jnp.inf, jnp.where(lost[i] | lost[j], jnp.nan, infinity[doubles]))
        outcomes = jnp.maximum(outcome[doubles], jnp.maximum(outcome[1 + i], outcome[1 + j]))
        outcomes = jnp.where(unbounded & (status == 0), jnp.int8(Status.DIVERGENT.value), outcomes)
        if self.order == "std":
            second = jnp.where(unbounded, limit, jnp.sqrt(covariance)) * jnp.abs(units[i])
            spread /= 2
        else:
            second = jnp.where(unbounded, limit, covariance) * units[i] * units[j]
        return Moments(
            normalizer, means, judged(second, _relative(spread, scale), self.rtol, outcomes)
        )


class _Attempt(NamedTuple):
    """The best answers so far, and what earlier orders of integration have taught."""

    moments: Moments
    centre: Array
    log_size: Array
    found: Array
    rtol: Array
    tail: Array


def _relative(error: Array, scale: Array) -> Array:
    return jnp.where(error == 0, 0.0, error / scale)


def _propriety(tail: Array, tied: Array) -> Array:
    """Growth that rounding cuts short is real if the data are known to be tied."""
    improper = has(tail, Tail.DIVERGES) | has(tail, Tail.RISES_INTO_NOISE) & tied
    return jnp.maximum(code(improper, Status.IMPROPER), code(tail != 0, Status.UNDECIDED))


def _better(new: Moments, old: Moments) -> Moments:
    """For each value, the answer that says more. Divergence overrules a finite value."""

    def choose(new: Answer, old: Answer) -> Answer:
        conclusive = (new.status == Status.DIVERGENT.value) | (new.status == Status.IMPROPER.value)
        closer = (new.status == old.status) & ~(old.error < new.error)
        return select(conclusive | (new.status < old.status) | closer, new, old)

    return Moments(*map(choose, new, old))
