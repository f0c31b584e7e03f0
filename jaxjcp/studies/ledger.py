"""The figures of the finished cells, and the tallies of the one that is under way."""

import math
from typing import NamedTuple

import numpy as np

from jaxjcp.errors import Status
from jaxjcp.studies.metrics import Metric
from jaxjcp.studies.tallies import Share, Tally, values_kept

_COUNTS = ("improper", "failed")


class Entry(NamedTuple):
    """One tally, the column that feeds it, and where its figure goes in the metric's row."""

    metric: str
    place: tuple[int, ...]
    column: int
    tally: Tally


def variable_names(metrics: dict[str, Metric]) -> list[str]:
    """The dataset's variables."""
    each = [name + suffix for name in metrics for suffix in ("", "_mcse", "_count")]
    return ["proper", "proper_mcse", *_COUNTS, *each]


def ledger_bytes(cells: int, replicates: int, figures: int) -> int:
    """The memory for the results and one cell's tallies."""
    return 8 * (cells * (4 + 3 * figures) + figures * values_kept(replicates))


class Ledger:
    """Takes a row of values per replicate, in order. Column 0 is the posterior's status."""

    def __init__(
        self, metrics: dict[str, Metric], columns: dict[str, np.ndarray], cells: int, planned: int
    ) -> None:
        self._metrics, self._columns, self._planned = metrics, columns, planned
        self.done = 0
        self.variables = {name: np.zeros(cells) for name in ("proper", "proper_mcse")}
        self.variables |= {name: np.zeros(cells, np.int64) for name in _COUNTS}
        for name, metric in metrics.items():
            shape = (cells, *columns[metric.source].shape)
            self.variables |= {name + end: np.full(shape, np.nan) for end in ("", "_mcse")}
            self.variables[f"{name}_count"] = np.zeros(shape, np.int64)
        self._open_cell()

    def _open_cell(self) -> None:
        self._proper = Share(self._planned)
        self._entries = [
            Entry(name, place, int(column), metric.tally(self._planned))
            for name, metric in self._metrics.items()
            for place, column in np.ndenumerate(self._columns[metric.source])
        ]

    def _close_cell(self, cell: int) -> None:
        variables = self.variables
        variables["proper"][cell], variables["proper_mcse"][cell] = self._proper.figure()
        for name, place, _, tally in self._entries:
            at = (cell, *place)
            figure = tally.figure() if tally.count else (math.nan, math.nan)
            variables[name][at], variables[f"{name}_mcse"][at] = figure
            variables[f"{name}_count"][at] = tally.count
        self._open_cell()

    def _add_to_cell(self, cell: int, values: np.ndarray) -> None:
        proper, improper = values[0] <= Status.INACCURATE, values[0] == Status.IMPROPER
        answered = proper & ~np.isnan(values)
        self._proper.add(proper)
        self.variables["improper"][cell] += np.count_nonzero(improper)
        self.variables["failed"][cell] += np.count_nonzero(~improper & ~answered.all(axis=0))
        for _, _, column, tally in self._entries:
            if len(kept := values[column][answered[column]]):
                tally.add(kept)

    def add(self, rows: np.ndarray) -> None:
        """Count the next replicates."""
        while len(rows):
            cell, counted = divmod(self.done, self._planned)
            taken, rows = np.split(rows, [self._planned - counted])
            self._add_to_cell(cell, np.ascontiguousarray(taken.T))
            self.done += len(taken)
            if self.done % self._planned == 0:
                self._close_cell(cell)

    def _tallies(self) -> dict[str, Tally]:
        named = {"/".join([e.metric, *map(str, e.place)]): e.tally for e in self._entries}
        return {"proper": self._proper} | named

    def state(self) -> dict[str, np.ndarray]:
        """Everything, as arrays by name."""
        arrays = {f"variables/{name}": values for name, values in self.variables.items()}
        for name, tally in self._tallies().items():
            arrays |= {f"tallies/{name}/{k}": np.asarray(x) for k, x in vars(tally).items()}
        return arrays | {"done": np.asarray(self.done)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Go on from an earlier `state`."""
        self.done = int(state["done"])
        self.variables = {name: state[f"variables/{name}"] for name in self.variables}
        for name, tally in self._tallies().items():
            for field in vars(tally):
                value = state[f"tallies/{name}/{field}"]
                setattr(tally, field, value if value.ndim else value.item())
