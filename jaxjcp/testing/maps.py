"""Checks on a family's parameterizations."""

from collections.abc import Iterator

import jax
import numpy as np

from jaxjcp.model.coordinates import ordinary_point
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.numerics.compiling import jit_by_size
from jaxjcp.numerics.traced import release
from jaxjcp.testing.report import differ, show


@jit_by_size
def _round_trip(family: ExponentialFamily, spots: jax.Array) -> tuple[jax.Array, ...]:
    def trip(u: jax.Array) -> tuple[jax.Array, ...]:
        chart, space = family.chart, family.space
        flat, theta = chart.at(space, u)
        return flat, theta, chart.to_natural(space, flat), chart.from_natural(space, theta)

    return jax.vmap(trip)(spots)


def check_maps(families: list[ExponentialFamily]) -> Iterator[str]:
    """Each map to θ must be one-to-one, and its inverse must undo it."""
    for family in families:
        coordinates, size = family.chart.coordinates, family.chart.grid(family.space).dimension
        spots = ordinary_point(size) + np.random.default_rng(0).uniform(-2, 2, (8, size))
        for flat, theta, again, back in zip(*_round_trip(release(family), spots), strict=True):
            if differ(back, flat, 1e-6 * (1e-2 + abs(flat))) or differ(
                again, theta, 1e-6 * (1e-2 + abs(theta))
            ):
                yield (
                    f"The parameterization by {', '.join(family.names)} does not invert: "
                    f"{show(coordinates.unflatten(flat))} maps to theta = {show(again)}, which "
                    f"comes back as {show(coordinates.unflatten(back))}. Make `to_natural` "
                    "one-to-one on the parameters' constraints, and `from_natural` its inverse."
                )
                break
