"""A battery of checks for any family, your own or built in."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jaxjcp.model.coordinates import ordinary_point
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.testing.maps import check_maps
from jaxjcp.testing.observation_law import check_law
from jaxjcp.testing.shortcuts import check_formulas, check_shortcuts

__all__ = ["check_family"]


def check_family(
    family: ExponentialFamily, params: Any = None, *, parameterizations: Iterable[str] | None = None
) -> None:
    """Raise an `AssertionError` that says what to fix, unless the family is consistent.

    - The density integrates to one, and φ's gradient and Hessian are the statistic's mean and
      covariance. This needs `statistic` and `log_base_measure`; `support` is the reals by default.
    - A `sampler`, `log_cdf` and `log_survival` agree with the density.
    - Each parameterization inverts.
    - Each formula and shortcut that a built-in family declares equals the generic route.

    Args:
        family: the family.
        params: where to check: one set of parameters or a batch. By default, two ordinary points.
        parameterizations: which of those on offer to check beside the present one. By default, all.
    """
    coordinates, chart = family.chart.coordinates, family.chart
    if params is None:
        ordinary = ordinary_point(chart.grid(family.space).dimension)
        spots = np.array([ordinary, 0.9 - 4 * ordinary])
        params = coordinates.unflatten(jax.vmap(lambda u: chart.at(family.space, u)[0])(spots))
    params, batch = coordinates.read(params)
    points: Any = {name: np.reshape(x, (-1, *x.shape[len(batch) :])) for name, x in params.items()}
    if parameterizations is None:
        parameterizations = () if family.is_curved else family.space.charts()
    others = [family.reparameterize(name) for name in parameterizations if name != chart.name]

    failures = [*check_law(family, points), *check_maps([family, *others])]
    if not failures and family.space.propriety is not None:
        failures += check_formulas(family, points) or check_shortcuts([family, *others], points)
    if failures:
        listed = "".join(f"\n- {failure}" for failure in failures)
        raise AssertionError(f"{family!r} failed {len(failures)} check(s):{listed}")
