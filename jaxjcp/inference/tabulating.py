"""Marginal distribution functions and quantiles, asked of a whole batch."""

import math
from functools import partial
from typing import Any, Literal

import jax
import numpy as np

from jaxjcp.inference.marginals import Points, Tabulated
from jaxjcp.inference.problem import Answer
from jaxjcp.inference.questions import Batch
from jaxjcp.inference.sharing import shared
from jaxjcp.model.shortcut import ClosedForm
from jaxjcp.numerics.batching import map_elements
from jaxjcp.numerics.threads import concurrently
from jaxjcp.numerics.traced import Traced
from jaxjcp.numerics.tracing import array_module, has_tracers

_LANES = 8
"""Few, since lanes wait for each other and quantiles differ widely in cost."""
_EVEN_LANES = 128


def marginals(
    batch: Batch,
    question: Literal["cdf", "quantile"],
    points: dict[int, tuple[Any, Any]],
    of: Traced | None = None,
) -> dict[int, Tabulated]:
    """Answers for entries of the parameters or `of`, each at its own `Points` values and sides.

    Those broadcast with the batch. Their extra leading axes share one integration.
    """
    kind, (problem, shortcut, start, lanes) = batch.marginal_route(of)
    is_even = shortcut is ClosedForm or (shortcut is not None and question == "cdf")
    lanes = min(lanes, _EVEN_LANES if is_even else _LANES)
    lanes, rtol = lanes if of is None else 1, batch.tolerance(start is not None, of is not None)
    is_heavy = batch.is_heavy(start)
    places = batch.problem.family.chart.coordinates.places

    def marginal(entry: int) -> Tabulated:
        values, upper = points[entry]
        full = np.broadcast_shapes(values.shape, batch.shape)
        shape = full[len(full) - len(batch.shape) :]
        count = math.prod(full[: len(full) - len(shape)])
        padding = [(0, 0)] * len(shape) + [(0, max(4, 1 << (count - 1).bit_length()) - count)]
        xp = array_module(values)
        padded = (
            xp.pad(xp.moveaxis(xp.broadcast_to(x, full).reshape(count, *shape), 0, -1), padding)
            for x in (values, upper)
        )
        inputs = batch.expand((batch.state, start), shape)
        formula, index = (entry, 0) if shortcut else (None, entry)
        if shortcut is ClosedForm:
            formula, index = places[entry]
        kernel = kind(
            problem,
            rtol,
            jax.device_put(np.int32(index)),
            jax.device_put(np.int32(count)),
            formula,
            question,
            of,
        )
        answer, log_mass = map_elements(kernel, (*inputs, Points(*padded)), shape, lanes, is_heavy)
        last_first = (len(shape), *range(len(shape)))
        answer = answer.map(lambda x: x[..., :count].transpose(last_first).reshape(full))
        return Tabulated(answer, log_mass)

    tasks = [partial(marginal, entry) for entry in points]
    # A shortcut compiles a program per formula. Entries that share one should compile it once.
    apart = shortcut is not None and len(points) <= 2
    answers = concurrently(tasks, batch, points) if apart else [task() for task in tasks]
    return dict(zip(points, answers, strict=True))


def checked_marginals(
    batch: Batch,
    question: Literal["cdf", "quantile"],
    points: dict[int, tuple[Any, Any]],
    of: Traced | None = None,
) -> dict[int, Answer]:
    """`marginals`, each held against the normalizer."""
    axes = len(batch.shape)
    is_alike = all(math.prod(np.shape(x)[-axes:]) == 1 for both in points.values() for x in both)
    is_alike &= question == "quantile" and of is None and not has_tracers(points)
    if is_alike and batch.problem.shortcut_type is not ClosedForm and batch.can_share:
        return _shared_quantiles(batch, points)
    batch, normalizer = batch.with_start(), None
    if of is not None or not batch.problem.shortcut_type:
        normalizer = batch.normalizer()
    return {e: m.checked(normalizer) for e, m in marginals(batch, question, points, of).items()}


def _shared_quantiles(batch: Batch, points: dict[int, tuple[Any, Any]]) -> dict[int, Answer]:
    """Quantiles at levels that the whole batch has in common."""
    axes = len(batch.shape)
    flat = jax.tree.map(lambda x: np.reshape(x, (*np.shape(x)[:-axes], 1)), points)

    def ask(others: Batch) -> list[Answer]:
        answers = checked_marginals(others, "quantile", flat)
        return [answers[entry].map(lambda x: np.moveaxis(x, -1, 0)) for entry in points]

    def levels_first(x: np.ndarray) -> np.ndarray:
        return np.moveaxis(x, range(axes), range(-axes, 0))

    return {e: a.map(levels_first) for e, a in zip(points, shared(batch, ask), strict=True)}
