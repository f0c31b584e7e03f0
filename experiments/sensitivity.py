"""The paper's Table 5 as a dense map: the repair times under α₁ = α₂ = β(1 + ε)."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from experiments import paper
from experiments.figures import panels
from jaxjcp import JCP, datasets, studies

# A million points, among which are the table's.
_AXES = {"eps": np.logspace(-3, 1, 1001), "beta": np.logspace(-2, 3, 1001)}


def _prior(eps: Any, beta: Any) -> JCP:
    return JCP(paper.FAMILY, [beta * (1 + eps)] * 2, beta)


def _columns(posterior: xr.Dataset, prior: xr.Dataset) -> dict[str, xr.DataArray]:
    """The table's columns, in the paper's order."""
    kinds = {"E[{}|x]": posterior["mean"], "E[{}]": prior["mean"], "JMAP({})": posterior.jmap}
    return {
        heading.format(name): values.sel(parameter=name, drop=True)
        for name in ("lam", "psi")
        for heading, values in kinds.items()
    }


def _draw(maps: dict[str, xr.DataArray], points: dict[str, xr.DataArray]) -> None:
    with panels("sensitivity", 2, 4) as axes:
        for ax, (title, values) in zip(axes.flat, maps.items(), strict=True):
            mesh = ax.pcolormesh(values.beta, values.eps, values, norm="log")
            ax.figure.colorbar(mesh, ax=ax)
            ax.plot(points["beta"], points["eps"], "wo", mec="black", clip_on=False)
            ax.set(title=title, xlabel="β", ylabel="ε", xscale="log", yscale="log")
            ax.set_facecolor("lightgrey")
        ax.figure.suptitle("Repair times. Dots are the rows of Table 5, and grey is infinite.")


def main() -> None:
    """Print the table's nine points from the map, and draw all of it."""
    metrics = ["jmap", "mean", "sd", "log_evidence"]
    posterior = studies.sensitivity(_prior, datasets.repair_times(), metrics=metrics, **_AXES)
    prior = studies.sensitivity(_prior, [], metrics="mean", **_AXES)
    columns = _columns(posterior, prior)

    rows = [line.split() for line in paper.TABLE_5.strip().splitlines()]
    points = dict(zip(_AXES, map(xr.DataArray, np.array(rows)[:, :2].astype(float).T), strict=True))
    found = {name: values.sel(points, method="nearest").values for name, values in columns.items()}
    table = paper.compare(found, {f"eps={e} beta={b}": texts for e, b, *texts in rows})
    missing = sum(int(values.isnull().sum()) for values in columns.values())
    print(f"{int(posterior.proper.sum()):,} proper posteriors, with {missing} values missing.")
    print("Brackets hold the printed value, where it is not the exact one rounded or truncated.")
    print(pd.DataFrame.from_dict(table, orient="index").map(str).to_string())

    maps = list(columns.items())
    maps.insert(3, ("sd(lam|x)", posterior.sd.sel(parameter="lam")))
    _draw(dict(maps) | {"-log evidence": -posterior.log_evidence}, points)


if __name__ == "__main__":
    main()
