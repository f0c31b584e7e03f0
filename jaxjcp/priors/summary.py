"""The table of a batch's estimates."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer
from jaxjcp.inference.questions import Batch
from jaxjcp.priors.reporting import LABELS

if TYPE_CHECKING:
    import pandas as pd


def summary_table(batch: Batch, prob: float) -> "pd.DataFrame":
    """A row per batch element and entry of the parameters."""
    import pandas as pd  # noqa: PLC0415 - only tables need it, and it slows every program's start

    coordinates = batch.problem.family.chart.coordinates
    size = int(np.prod(batch.shape))

    def columns(params: Any) -> np.ndarray:
        pairs = zip(coordinates.names, coordinates.shapes, strict=True)
        return np.hstack([params[n].reshape(size, np.prod(shape, dtype=int)) for n, shape in pairs])

    moments = batch.moments("std")
    leading = (3,) + (1,) * len(batch.shape)
    tails = np.reshape([0.5, (1 - prob) / 2, (1 - prob) / 2], leading)
    points = dict.fromkeys(
        range(coordinates.size), (tails, np.reshape([False, False, True], leading))
    )
    entries = batch.marginals("quantile", points, moments.log_normalizer).values()
    quantiles = Answer(*(np.stack(parts, axis=-1) for parts in zip(*entries, strict=True)))
    answers = {"jmap": batch.mode(invariant=True).map(columns)}
    for level, name in enumerate(("median", "lower", "upper")):
        answers[name] = Answer(*(x[level].reshape(size, coordinates.size) for x in quantiles))
    answers |= {"mean": moments.mean.map(columns), "sd": moments.second.map(columns)}

    worst = np.max([answer.status for answer in answers.values()], axis=0)
    status = LABELS[np.where(worst == Status.DIVERGENT, Status.OK, worst)]
    axes = ["batch"] if len(batch.shape) == 1 else [f"batch_{i}" for i in range(len(batch.shape))]
    index = pd.MultiIndex.from_product(
        [*map(range, batch.shape), coordinates.labels], names=[*axes, "parameter"]
    )
    table = {name: answer.value.ravel() for name, answer in answers.items()}
    return pd.DataFrame(
        {**table, "status": status.ravel()}, index if batch.shape else index.get_level_values(0)
    )
