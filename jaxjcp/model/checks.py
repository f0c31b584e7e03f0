"""Spot checks on a user's functions, so that a mistake is named where it is made."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.model.coordinates import ordinary_point
from jaxjcp.model.parameterization import Chart
from jaxjcp.model.space import NaturalSpace
from jaxjcp.numerics.compiling import jit_by_size
from jaxjcp.numerics.traced import release
from jaxjcp.numerics.tracing import is_traced


def _spots(dimension: int) -> np.ndarray:
    """Unconstrained points from near zero out to ±4."""
    count = 48 if dimension <= 20 else 4
    directions = np.random.default_rng(0).uniform(-1, 1, (count, dimension))
    return ordinary_point(dimension) + np.linspace(0, 4, count)[:, None] * directions


def _on_host(values: Any) -> Any:
    return jax.tree.map(np.asarray, values)


@jit_by_size
def _partition_at(space: NaturalSpace, spots: Array) -> tuple[Array, Array, Array]:
    theta = jax.vmap(space.domain.constrain)(spots)
    return theta, jax.vmap(space.log_partition)(theta), jax.vmap(space.variance)(theta)


def check_log_partition(space: NaturalSpace) -> None:
    """φ must be finite and strictly convex on its domain."""
    if is_traced(space):
        return
    theta, values, hessians = _on_host(_partition_at(release(space), _spots(space.domain.size)))
    finite = np.isfinite(values)
    overflows = np.any(np.abs(values[finite]) > 1e10)
    for spot in np.flatnonzero(~finite & ~(overflows & np.isposinf(values))):
        raise ValueError(
            f"log_partition is not finite on its domain: it is {values[spot]} at "
            f"theta = {theta[spot]}. Correct the function, or narrow `domain`."
        )
    usable = np.isfinite(hessians).all(axis=(1, 2))
    theta, hessians = theta[usable], hessians[usable]
    spread = np.sqrt(np.abs(np.diagonal(hessians, axis1=1, axis2=2))) + 1e-7 * np.sqrt(
        np.abs(values[usable, None]) + 1e-200
    )
    least = np.linalg.eigvalsh(hessians / spread[:, None] / spread[:, :, None])[:, 0]
    for spot in np.flatnonzero(least < -0.1 * np.abs(least).max(initial=0).clip(1e-5, 1e-1)):
        raise ValueError(
            f"log_partition is not convex: at theta = {theta[spot]} its Hessian is "
            f"{hessians[spot].tolist()}. Check its signs, and that it is a function of the "
            "natural parameter."
        )
    if not np.any(least > 1e-12):
        raise ValueError(
            "log_partition is not strictly convex: its Hessian is singular or not finite. "
            "If one entry of the statistic follows from the others, leave it out."
        )


@jit_by_size
def _chart_at(space: NaturalSpace, chart: Chart, spots: Array) -> tuple[Array, ...]:
    flat, theta = jax.vmap(lambda u: chart.at(space, u))(spots)
    inside = jax.vmap(space.contains)(theta)
    if getattr(chart, "backward", None) is None:
        return flat, theta, inside, flat
    return flat, theta, inside, jax.vmap(lambda t: chart.from_natural(space, t))(theta)


def check_chart(space: NaturalSpace, chart: Chart) -> None:
    """Parameters must map into θ's domain, and a declared inverse must bring them back."""
    if is_traced(space, chart):
        return
    spots = _spots(chart.coordinates.dimension) / 2
    flat, theta, inside, back = _on_host(_chart_at(*release((space, chart)), jnp.asarray(spots)))

    def named(row: np.ndarray) -> dict[str, Any]:
        return {name: value.tolist() for name, value in chart.coordinates.unflatten(row).items()}

    for spot in np.flatnonzero(~inside):
        raise ValueError(
            f"to_natural maps {named(flat[spot])} to theta = {theta[spot]}, which is outside the "
            "family's domain. Correct the map, or narrow the parameters' constraints."
        )
    for spot in np.flatnonzero(~np.isclose(back, flat, rtol=1e-5, atol=1e-8).all(axis=1)):
        raise ValueError(
            f"from_natural does not invert to_natural: {named(flat[spot])} comes back as "
            f"{named(back[spot])}."
        )
