"""One parameter's marginal distribution function and quantiles."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxjcp.errors import Status
from jaxjcp.inference.closed import closed_marginal
from jaxjcp.inference.functions import function_marginal
from jaxjcp.inference.level_sets import LevelSets
from jaxjcp.inference.problem import (
    Answer,
    Estimate,
    Marginal,
    Problem,
    code,
    excess,
    judged,
    retry,
)
from jaxjcp.inference.reduced import reduced_marginal
from jaxjcp.inference.start import Start
from jaxjcp.model.shortcut import ClosedForm
from jaxjcp.model.state import State
from jaxjcp.numerics.placement import Tolerance
from jaxjcp.numerics.rule import MOST_DIMENSIONS
from jaxjcp.numerics.traced import Traced
from jaxjcp.numerics.tracing import array_module


class Points(NamedTuple):
    """Where to evaluate. For quantiles, a value is a tail's probability. `upper` is the side."""

    values: Array
    upper: Array


class Tabulated(NamedTuple):
    """A marginal's answers, and the log of the mass that it found, if not on a shortcut."""

    answer: Answer
    log_mass: Estimate | None

    def checked(self, normalizer: Answer | None) -> Answer:
        """The answers, where the distribution is proper and the marginal has missed none of it."""
        if self.log_mass is None or normalizer is None:
            return self.answer
        xp: Any = array_module(self, normalizer)
        value, error, status = self.answer
        log_mass, doubt = self.log_mass
        unknown = normalizer.status > Status.INACCURATE.value
        expected = xp.where(normalizer.status == 0, normalizer.value, xp.nan)
        whole = xp.abs(log_mass - expected) < 2 * (normalizer.error + doubt)
        missed = xp.maximum(status, Status.INACCURATE.value * ~whole)
        return Answer(
            value * xp.where(whole, 1.0, xp.nan),
            xp.where(
                whole, error, xp.fmax(error, xp.where(xp.isnan(expected), normalizer.error, 1.0))
            ),
            xp.where(unknown, normalizer.status, missed),
        )


def each_entry(kernel: Any, entries: Array, element: tuple[Any, ...]) -> Any:
    """A kernel with each `entry` in turn. The element's last part has a first axis of entries.

    A loop in Python would put a copy of the kernel for each entry into a user's `jit`.
    """
    *common, own = element
    return jax.lax.map(lambda x: replace(kernel, entry=x[0])((*common, x[1])), (entries, own))


def apart(tables: Tabulated, shape: tuple[int, ...]) -> list[Tabulated]:
    """Each entry's own table, from answers with axes (*batch, entry, point), in this shape.

    An entry that is all NaN gets NaN derivatives, which its neighbours had hidden.
    """
    xp = array_module(tables)

    def own(answer: Answer, log_mass: Estimate | None) -> Tabulated:
        value = answer.value * xp.where(xp.isnan(answer.value).all(axis=0), xp.nan, 1.0)
        return Tabulated(answer._replace(value=value).map(lambda x: x.reshape(shape)), log_mass)

    points_first = tables.answer.map(lambda x: xp.moveaxis(x, -1, 0))
    leaves, structure = jax.tree.flatten((points_first, tables.log_mass))
    columns = (xp.moveaxis(leaf, -1, 0) for leaf in leaves)
    return [own(*jax.tree.unflatten(structure, each)) for each in zip(*columns, strict=True)]


class MarginalKernel(eqx.Module):
    """The CDF or the quantiles of one entry of the parameters, for one distribution.

    A shortcut has several formulas. One is compiled in, and `entry` counts among those it serves.
    Only the first `count` points matter, so that few lengths need compiling.
    """

    problem: Problem
    rtol: Array
    entry: Array
    count: ArrayLike
    formula: int | None = eqx.field(static=True)
    question: Literal["cdf", "quantile"] = eqx.field(static=True)
    of: Traced | None = None
    """A function of the parameters, whose entries then take their place."""

    def __call__(self, element: tuple[State, Start | None, Points]) -> Tabulated:
        """A tolerance that proves too loose, as in a heavy tail, is tightened once."""
        state, start, points = element
        share = jnp.ones(())
        if self.question == "quantile":
            share = jnp.min(jnp.where(points.values > 0, points.values, 0.5))
        status = self.problem.known_status(state)[0]
        outcome = jnp.maximum(status, code(jnp.isnan(points.values), Status.INVALID))
        zeros = jnp.zeros_like(points.values)

        def attempt(_: Array, earlier: tuple[Tabulated, Array]) -> tuple[Any, Array]:
            rtol = earlier[1]
            tolerance = Tolerance(rtol, jnp.full(1, -jnp.inf), jax.lax.stop_gradient(share))
            marginal = self.marginal(state, start, tolerance, points)

            def fill(index: Array, results: Estimate) -> Estimate:
                point = jnp.where(status == 0, points.values[index], jnp.nan)
                value, error = getattr(marginal, self.question)(point, points.upper[index])
                put = jax.lax.dynamic_update_index_in_dim
                return put(results[0], value, index, 0), put(results[1], error, index, 0)

            value, error = jax.lax.fori_loop(0, self.count, fill, (zeros, zeros))
            answer = judged(value, error, self.rtol, outcome)
            shortfall = excess([answer], self.rtol)
            following = Tabulated(answer, marginal.log_mass), rtol / (4 * shortfall)
            return following, (shortfall > 1) & (shortfall < 1e4)

        log_mass = None if start is None else (zeros[0], zeros[0])
        sampled = start is not None and (self.of or self.problem.dimension > MOST_DIMENSIONS)
        nothing = Tabulated(Answer.nothing(zeros.shape), log_mass)
        first = (nothing, jax.lax.stop_gradient(self.rtol * (0.8 if sampled else 0.1)))
        # Nothing magnifies these errors. Outside a loop, XLA also shares work between entries.
        if start is None and (self.question == "cdf" or self.problem.shortcut_type is ClosedForm):
            return attempt(share, first)[0][0]
        return retry(attempt, first, 2)[0]

    def marginal(
        self, state: State, start: Start | None, tolerance: Tolerance, points: Points
    ) -> Marginal:
        """The entry's law."""
        if start is not None and self.of is not None:
            target, of = self.problem.target(state), self.of

            def excess(marginal: Marginal) -> Array:
                errors = jax.vmap(getattr(marginal, self.question))(*points)[1]
                counted = (jnp.arange(len(errors)) < self.count) & (
                    self.problem.known_status(state)[0] == 0
                )
                return jnp.where(counted, errors, 0.0).max() / tolerance.rtol

            return function_marginal(
                target, start, lambda u: target.values(of, u)[self.entry], excess
            )
        if start is not None:
            sets = LevelSets(self.problem.target(state), start, self.entry)
            return sets.marginal(sets.table(tolerance))
        assert self.formula is not None
        shortcut = self.problem.shortcut(state)
        if isinstance(shortcut, ClosedForm):
            return closed_marginal(shortcut.laws[self.formula], self.entry)
        return reduced_marginal(
            shortcut, self.problem.known_status(state)[0], self.formula, tolerance
        )
