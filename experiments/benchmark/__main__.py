"""Run the benchmark's rows, or those named on the command line."""

import sys

import jax
import pandas as pd

from experiments.benchmark import (
    custom_family,
    draws,
    first_answer,
    floors,
    grid,
    growth,
    jmap,
    single,
    study,
)

_ROWS = {
    "grid": lambda: [grid.run()],
    "custom": lambda: [custom_family.run()],
    "jmap": jmap.run,
    "draws": lambda: [draws.run()],
    "study": lambda: [study.run()],
    "first": lambda: [first_answer.run()],
}
_TABLES = {"single": single.run, "growth": growth.run, "floors": floors.run}


def _show(table: pd.DataFrame) -> None:
    print(table.to_string(float_format="{:.3g}".format), flush=True)


def main() -> None:
    """Print the tables, and fail if jaxjcp missed its tolerance."""
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}; times are per item")
    names = sys.argv[1:] or [*_ROWS, *_TABLES]
    if rows := [row for name in names if name not in _TABLES for row in _ROWS[name]()]:
        table = pd.DataFrame(rows).set_index("workload")
        table.insert(1, "ratio", table["peer_seconds"] / table["seconds"])
        _show(table)
    for name in filter(_TABLES.__contains__, names):
        _show(_TABLES[name]())
    if not all(row.error is None or row.error <= 1e-8 for row in rows):
        sys.exit("jaxjcp missed its tolerance of 1e-8.")


if __name__ == "__main__":
    main()
