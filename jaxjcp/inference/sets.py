"""Intervals and regions of highest density, for a whole batch."""

from typing import Any

import jax
import numpy as np

from jaxjcp.inference.intervals import BoundsKernel, IntervalKernel
from jaxjcp.inference.marginals import Tabulated
from jaxjcp.inference.problem import Answer
from jaxjcp.inference.questions import Batch
from jaxjcp.inference.regions import ThresholdKernel
from jaxjcp.model.inputs import broadcast_to
from jaxjcp.numerics.batching import map_elements
from jaxjcp.numerics.rule import MOST_DIMENSIONS
from jaxjcp.numerics.tracing import array_module

_MOST_LANES = 32


def _run(batch: Batch, kernel: type, arguments: tuple[Any, ...], *elements: Any) -> Any:
    """A kernel over the batch, whose shape the last of the elements may lengthen in front."""
    problem, _, start, lanes = batch.route(None)
    shape = np.broadcast_shapes(batch.shape, np.shape(elements[-1]))
    inputs = (
        *batch.expand((batch.state, start, *elements[:-1]), shape),
        broadcast_to(elements[-1], shape),
    )
    run = kernel(problem, batch.tolerance(True), *arguments)
    return map_elements(run, inputs, shape, min(lanes, _MOST_LANES), batch.is_heavy(start))


def _entries(batch: Batch) -> dict[int, jax.Array]:
    return {
        e: jax.device_put(np.int32(e)) for e in range(batch.problem.family.chart.coordinates.size)
    }


def _last_axis_first(answer: Answer) -> Answer:
    return answer.map(lambda x: array_module(x).moveaxis(x, -1, 0))


def intervals(batch: Batch, invariant: bool, prob: Any, normalizer: Answer) -> dict[int, Answer]:
    """Each entry's lower limit, upper limit and height, along a new first axis."""
    if not invariant and batch.problem.dimension > MOST_DIMENSIONS:
        raise ValueError(
            f"HPD intervals need exact marginal densities, which stop at {MOST_DIMENSIONS} "
            'parameters. Use kind="jhpd" or kind="equal-tailed".'
        )
    batch, answers = batch.aligned().started(), {}
    for entry, index in _entries(batch).items():
        answer, log_mass = _run(batch, IntervalKernel, (index, invariant), prob)
        answers[entry] = Tabulated(_last_axis_first(answer), log_mass).checked(normalizer)
    return answers


def threshold(batch: Batch, invariant: bool, prob: Any, normalizer: Answer) -> Answer:
    """The height above which the mass is `prob`, less the exponent's offset."""
    if batch.problem.dimension == 1:
        return intervals(batch, invariant, prob, normalizer)[0].map(lambda x: x[2])
    return _run(batch.unfolded(), ThresholdKernel, (invariant,), normalizer, prob)


def bounds(batch: Batch, invariant: bool, level: Any) -> dict[int, Answer]:
    """Each entry's least and greatest value above a height, along a new first axis."""
    batch = batch.aligned().started()
    return {
        entry: _last_axis_first(_run(batch, BoundsKernel, (index, invariant), level))
        for entry, index in _entries(batch).items()
    }
