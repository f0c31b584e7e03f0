"""A family as JSON: how to build it if it is built in, and how to recognize it in any case."""

import inspect
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp import families
from jaxjcp.families.kinds.built_in import BuiltIn
from jaxjcp.model.coordinates import ordinary_point
from jaxjcp.model.declared import Declared, DeclaredLaw
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.numerics.compiling import jit_by_size
from jaxjcp.numerics.traced import release
from jaxjcp.storage.values import Json, read_array, write_array

_OBSERVATIONS = np.array([-0.6, 0.0, 0.3, 1.0, 2.0, 37.0, 1e3, 1e6])


def _recipe(family: ExponentialFamily) -> Json | None:
    """The class, its arguments and the parameterization's name."""
    space, kind = family.space, type(family)
    if not isinstance(space, BuiltIn) or getattr(families, kind.__name__, None) is not kind:
        return None
    known = {name: constant.value for name, constant in space.constants.items()} | {"k": space.size}
    names = [name for name in inspect.signature(kind).parameters if name in known]
    arguments = {name: write_array(known[name]) for name in names}
    return {"name": kind.__name__, "arguments": arguments, "parameterization": family.chart.name}


@jit_by_size
def _probes(family: ExponentialFamily) -> dict[str, Array]:
    """What the family's functions give at a few fixed points."""
    space, size = family.space, family.chart.coordinates.dimension
    spots = ordinary_point(4 * size).reshape(4, size) * np.c_[[-3, -1, 1, 5]]
    flat, theta = jax.vmap(lambda u: family.chart.at(space, u))(spots)
    probes = {"parameterization": jnp.hstack([flat, theta])}
    if isinstance(space, Declared):
        probes["log_partition"] = jax.vmap(space.log_partition)(theta)
        ramp = np.arange(1, 1 + math.prod(family.event_shape)).reshape(family.event_shape)
        x, observations = jnp.asarray(np.multiply.outer(_OBSERVATIONS, ramp)), space.observations
        if observations.statistic_fn is not None:
            probes["statistic"] = observations.statistic(x)
        if observations.log_base_measure_fn is not None:
            probes["log_base_measure"] = observations.log_base_measure(x)
        if space.log_cdf is not None or space.log_survival is not None:
            # Either function gives the other, to the rounding of a probability.
            probes["cdf"] = DeclaredLaw(space, theta[:, None]).cdf(x)
    return probes


def write_family(family: ExponentialFamily) -> Json:
    """No code is written."""
    probes = {name: write_array(x) for name, x in _probes(release(family)).items()}
    return {
        "description": repr(family),
        "parameters": list(family.names),
        "built_in": _recipe(family),
        "probes": probes,
    }


def built_in_family(entry: Json) -> ExponentialFamily | None:
    """The family, unless a part of it is the user's."""
    recipe = entry["built_in"]
    if recipe is None or recipe["parameterization"] is None:
        return None
    if recipe["name"] not in families.__all__:
        raise ValueError(f"there is no built-in family {recipe['name']!r}")
    arguments = {name: read_array(x)[()] for name, x in recipe["arguments"].items()}
    family = getattr(families, recipe["name"])(**arguments)
    is_default = recipe["parameterization"] == family.chart.name
    return family if is_default else family.reparameterize(recipe["parameterization"])


def difference(entry: Json, family: ExponentialFamily) -> str | None:
    """In what the family is not the one that was written, if anything."""
    if entry["built_in"] != _recipe(family):
        return "kind, fixed values or parameterization"
    if entry["parameters"] != list(family.names):
        return "parameters' names"
    ours: dict[str, Any] = _probes(release(family))
    for name, probe in entry["probes"].items():
        theirs = read_array(probe)
        if name not in ours or ours[name].shape != theirs.shape:
            return name
        if not np.allclose(ours[name], theirs, rtol=1e-10, atol=1e-13, equal_nan=True):
            return name
    return None
