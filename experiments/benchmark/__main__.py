"""Run the benchmark's rows, or those named on the command line."""

import sys

import jax
import pandas as pd

from experiments.benchmark import custom_family, first_answer, grid

_ROWS = {"grid": grid.run, "custom": custom_family.run, "first": first_answer.run}


def main() -> None:
    """Print the table, and fail if jaxjcp missed its tolerance."""
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}; times are per item")
    table = pd.DataFrame([_ROWS[name]() for name in sys.argv[1:] or _ROWS]).set_index("workload")
    table.insert(1, "ratio", table["peer_seconds"] / table["seconds"])
    print(table.to_string(float_format="{:.3g}".format))
    if not (table["error"] <= 1e-8).all():
        sys.exit("jaxjcp missed its tolerance of 1e-8.")


if __name__ == "__main__":
    main()
