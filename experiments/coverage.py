"""JMAP against MAP, and JHPD against HPD, for the inverse Gaussian under Jeffreys' prior.

At μ = λ = 1 every parameter is 1, so each parameterization sees the same samples.
"""

import argparse
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import xarray as xr
from jax import Array

from experiments.figures import panels
from jaxjcp import JCP, families, studies

_CHARTS = ("default", "drift", "cv")
_SIZES = [3, 5, 10, 30]
_DRAWS, _OUTSIDE = 199, 10
"""A 95% region leaves out 10 of the 200 points that the draws and the truth make."""


def _inside_by_rank(posterior: JCP, truth: dict[str, Array], invariant: bool) -> Array:
    """Whether the truth is in the 95% region, by its rank in height among exact draws.

    This blurs the region's edge slightly, but is far quicker than the exact metrics.
    """
    digits = jax.lax.bitcast_convert_type(posterior.alpha[0], jnp.uint32)[0]
    draws = posterior.sample(jax.random.fold_in(jax.random.key(1), digits), _DRAWS)
    points = jax.tree.map(jnp.append, draws, truth)
    heights = posterior.log_kernel(points)
    if invariant:
        heights -= jnp.log(jnp.linalg.det(posterior.family.fisher_information(points))) / 2
    is_inside = jnp.sum(heights[:-1] < heights[-1]) >= _OUTSIDE
    return jnp.where(jnp.isnan(heights).any(), jnp.nan, is_inside)


def _study(chart: str, replicates: int, exact: bool) -> xr.Dataset:
    family = families.InverseGaussian().reparameterize(chart)
    by_rank = {"jhpd": partial(_inside_by_rank, invariant=True)}
    by_rank["hpd"] = partial(_inside_by_rank, invariant=False)
    regions: list[Any] = ["jhpd_coverage", "hpd_coverage"] if exact else [by_rank]
    # The density of psi has a pole at zero, so that there is no MAP to seek.
    modes = ["median_bias"] if "psi" in family.names else ["median_bias", "map_median_bias"]
    study = studies.simulate(
        jax.random.key(0),
        JCP.jeffreys(family),
        dict.fromkeys(family.names, 1.0),
        _SIZES,
        replicates,
        metrics=[*modes, "coverage", *regions],
        rtol=1e-6,
    )
    return study.rename({k: k.replace("hpd_coverage", "hpd") for k in study})


def _table(study: xr.Dataset) -> str:
    """Figures with their standard errors. Those with a parameter have a column for each."""
    table = study[["improper", "failed"]].reset_coords(drop=True).to_dataframe()
    for name, title in {"median_bias": "JMAP", "map_median_bias": "MAP", "coverage": "ET"}.items():
        for parameter in study.parameter.values if name in study else ():
            table[f"{title} {parameter}"] = _cells(study.sel(parameter=parameter), name)
    table["JHPD"], table["HPD"] = _cells(study, "jhpd"), _cells(study, "hpd")
    return table.to_string()


def _cells(study: xr.Dataset, name: str) -> list[str]:
    pairs = zip(study[name].values, study[f"{name}_mcse"].values, strict=True)
    return [f"{value:.3f} ({error:.3f})" for value, error in pairs]


def _draw(results: dict[str, xr.Dataset]) -> None:
    def line(ax: Any, study: xr.Dataset, name: str, label: str) -> None:
        ax.errorbar(study.n, study[name], 2 * study[f"{name}_mcse"], marker="o", label=label)

    with panels("coverage", 1, 3) as (modes, regions, intervals):
        first = next(iter(results.values()))
        line(modes, first.sel(parameter="mu"), "median_bias", "JMAP, in all")
        line(regions, first, "jhpd", "JHPD, in all")
        for names, study in results.items():
            line(regions, study, "hpd", f"HPD in {names}")
            if "map_median_bias" in study:
                line(modes, study.sel(parameter="mu"), "map_median_bias", f"MAP in {names}")
        for name in first.parameter.values:
            line(intervals, first.sel(parameter=name), "coverage", name)
        titles = "Median bias for mu", "Coverage of 95% regions", "Coverage of 95% intervals"
        for ax, title, aim in zip(
            (modes, regions, intervals), titles, (0, 0.95, 0.95), strict=True
        ):
            ax.axhline(aim, color="grey", linestyle=":")
            ax.set(title=title, xlabel="n", xscale="log")
            ax.set_xticks(_SIZES, map(str, _SIZES))
            ax.minorticks_off()
            ax.legend()


def main() -> None:
    """Print a table for each parameterization, and draw them together."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=5000)
    parser.add_argument("--exact", action="store_true", help="integrate each region; slow")
    options, results = parser.parse_args(), {}
    print("Median bias of the JMAP and MAP, and coverage of 95% equal-tailed (ET) intervals and")
    print(f"joint regions, from {options.replicates:,} samples. Standard errors are in brackets.")
    for chart in _CHARTS:
        study = _study(chart, options.replicates, options.exact)
        names = f"({', '.join(study.parameter.values)})"
        results[names] = study
        print(f"\n{names}\n{_table(study)}", flush=True)
    _draw(results)


if __name__ == "__main__":
    main()
