"""Checks on what a built-in family declares, against what its log-partition function implies."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints
from scipy import special

from jaxjcp.model.coordinates import Params
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.parameterization import Parameterization
from jaxjcp.model.space import Member
from jaxjcp.numerics.importance import MOST_SAMPLED_DIMENSIONS
from jaxjcp.numerics.rule import MOST_DIMENSIONS
from jaxjcp.priors.jcp import JCP
from jaxjcp.testing.report import differ, show

_STRENGTHS = np.array([7.0, 30.0])
_SCORES = np.linspace(-6.2, 6.2, 256)


def check_formulas(family: ExponentialFamily, points: Params) -> list[str]:
    """Stable forms at a point, against automatic derivatives of φ."""
    space, coordinates = family.space, family.chart.coordinates
    law = family.distribution({name: x[0] for name, x in points.items()})
    x = law.sample(jax.random.key(0), (5,))
    prior = JCP.centered(family, {name: x[-1] for name, x in points.items()}, 1.5)
    posterior = prior.update(x[:3], axis=0).update(x[3:], axis=0)
    alpha = 1.5 * jax.grad(family.log_partition)(family.to_natural(points)[-1])
    alpha += family.statistic(x).sum(axis=0)

    def both(flat: Array) -> dict[str, Any]:
        theta, slopes = family.member(flat)["natural"], family.slopes(flat)
        hessian = jax.hessian(family.log_partition)(theta)
        information = slopes.T @ hessian @ slopes
        exponent = alpha @ theta - 6.5 * family.log_partition(theta)
        return {
            "mean": (space.mean(theta), jax.grad(family.log_partition)(theta)),
            "variance": (space.variance(theta), hessian),
            "half_log_det_variance": (
                space.half_log_det_variance(theta)[0],
                jnp.linalg.slogdet(hessian)[1] / 2,
            ),
            "orthogonal": (None, information),
            "exponent": (None, exponent + jnp.linalg.slogdet(information)[1] / 2),
        }

    pairs = jax.jit(jax.vmap(lambda params: both(coordinates.flatten(params))))(points)
    public = {
        "orthogonal": family.fisher_information(points),
        "exponent": posterior.log_kernel(points),
    }
    return [
        f"`{name}` gives {show(found)}, but the log-partition function implies {show(wanted)}."
        for name, (declared, wanted) in pairs.items()
        if differ(found := public.get(name, declared), wanted, 1e-9 * (1 + np.abs(wanted).max()))
    ]


def _flat(family: ExponentialFamily, values: Params) -> np.ndarray:
    parts = zip(family.names, family.chart.coordinates.shapes, strict=True)
    return np.concatenate([np.expand_dims(values[n], () if s else -1) for n, s in parts], axis=-1)


def _answers(prior: JCP, sampled: bool) -> tuple[dict[str, np.ndarray], Callable[[Any], Any]]:
    """A prior's answers, and a smooth step in each parameter, whose mean its quantiles give."""
    levels, weights = special.ndtr(_SCORES), np.exp(-(_SCORES**2) / 2)
    if sampled:
        levels, weights = np.linspace(1, 511, 256) / 512, np.ones(256)
    family, batch = prior.family, prior._batch()
    quantiles, moments = _flat(family, prior.quantile(levels)), batch.moments("std")
    centre, width = quantiles[128, 0], 2 * (quantiles[158, 0] - quantiles[98, 0])
    steps = special.erf((quantiles - centre) / width)
    return {
        "log normalizer": np.asarray(prior.log_normalizer()),
        "JMAP": _flat(family, prior.jmap()),
        "mean": _flat(family, moments.mean.value),
        "standard deviation": _flat(family, moments.second.value),
        "marginal law": np.tensordot(weights / weights.sum(), steps, 1),
    }, lambda flat: jax.lax.erf((flat - centre) / width)


def _twin(family: ExponentialFamily, member: Member) -> ExponentialFamily:
    """The family with only φ declared. Its one vector `v` is cut opposite a member's angles."""
    space, coordinates = family.space, family.chart.coordinates
    bounds = coordinates.bounds
    for name in space.angles:
        bounds[coordinates.names.index(name)] = member[name] + np.array([-np.pi, np.pi])
    domain = [constraints.interval(*pair) for pair in space.domain.bounds]
    return ExponentialFamily(family.log_partition, domain=domain).reparameterize(
        Parameterization(
            {"v": constraints.interval(*bounds.T)},
            lambda p: family.chart.to_natural(space, p["v"]),
            lambda theta: {"v": _unwrapped(family, theta, bounds)},
            {"v": (len(bounds),)},
        )
    )


def _unwrapped(family: ExponentialFamily, theta: Array, bounds: np.ndarray) -> Array:
    flat = family.chart.from_natural(family.space, theta)
    for place in map(family.names.index, family.space.angles):
        flat = flat.at[place].set(bounds[place, 0] + (flat[place] - bounds[place, 0]) % math.tau)
    return flat


def check_shortcuts(families: list[ExponentialFamily], points: Params) -> list[str]:
    """Two JCPs' answers in each of the family's parameterizations, against the generic route."""
    first, space, params = families[0], families[0].space, {n: x[0] for n, x in points.items()}
    size = first.chart.coordinates.dimension
    if size != space.free_dimension or size > MOST_SAMPLED_DIMENSIONS:
        return []
    prior, charts = JCP.centered(first, params, _STRENGTHS), space.charts()
    member = space.member(first.to_natural(params))
    families = [family for family in families if family.chart.name is not None]
    found = [_answers(prior._in(family), size > MOST_DIMENSIONS) for family in families]
    chart = charts["default" if charts["default"].coordinates.is_box else "natural"]
    base = eqx.tree_at(lambda family: family.chart, first, chart)

    def quantities(p: Params) -> dict[int, Array]:
        flats = [family.chart.read(space, base.member(p["v"])) for family in families]
        return {k: jnp.stack([flat, found[k][1](flat)]) for k, flat in enumerate(flats)}

    twin = JCP(_twin(base, member), prior.alpha, prior.beta)
    batch = twin._batch()
    generic = batch.moments("std", twin.family.chart.coordinates.trace(quantities))
    failures = []
    for k, family in enumerate(families):
        mean, std = generic.mean.value[k], generic.second.value[k][:, 0]
        rtol = 2e-2 if size > MOST_DIMENSIONS else 2e-8
        scale = np.fmax(np.abs(mean[:, 0]), np.where(np.isinf(std), 0.0, std))
        wanted = {
            "log normalizer": (generic.log_normalizer.value, rtol),
            "JMAP": (np.asarray(family.chart.read(space, member)), 1e-8 * (1 + scale)),
            "mean": (mean[:, 0], rtol * scale),
            "standard deviation": (std, rtol * std),
            "marginal law": (mean[:, 1], max(rtol, 1e-6)),
        }
        for name, (value, allowed) in wanted.items():
            answer = found[k][0][name]
            # The generic route may refuse a moment, but never all of them.
            told = ~np.isnan(value + 0 * np.nan_to_num(answer))
            if not told.any() or differ(
                np.where(told, answer, 0), np.where(told, value, 0), np.nan_to_num(allowed)
            ):
                failures.append(
                    f"In the parameterization {family.chart.name!r} at {show(params)}, the {name} "
                    f"is {show(answer)}, but by the generic route {show(value)}."
                )
    return failures
