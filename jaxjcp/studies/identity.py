"""What tells one study from another, in terms that do not depend on how priors are stored."""

import hashlib
from typing import Any

import jax
import numpy as np

from jaxjcp.model.coordinates import ordinary_point
from jaxjcp.numerics.traced import Traced
from jaxjcp.studies.design import Design

Arrays = dict[str, np.ndarray]

COMPUTED = ("the prior",)
"""Arrays that machines may round differently."""


def _digest(tree: Any) -> str:
    """A hash of the users' functions in a pytree, as JAX lowers them."""
    hashed = hashlib.blake2b(digest_size=8)
    for node in jax.tree.leaves(tree, lambda x: isinstance(x, Traced)):
        if isinstance(node, Traced):
            hashed.update(node.program.text.encode())
            for constant in node.constants:
                hashed.update(constant.value.tobytes())
    return hashed.hexdigest()


def _probes(design: Design, truth: Any) -> np.ndarray:
    """Each prior's log kernel at points around a truth."""
    prior, family = design.prior, design.prior.family
    coordinates = family.chart.coordinates
    moves = ordinary_point(4 * coordinates.dimension).reshape(4, -1) * np.c_[[-2, -1, 1, 3]]
    flat = jax.jit(jax.vmap(lambda u: coordinates.constrain(coordinates.unconstrain(truth) + u)))(
        moves
    )
    params = coordinates.unflatten(
        np.expand_dims(flat, tuple(range(1, 1 + len(prior.batch_shape))))
    )
    return np.ravel(prior.log_kernel(params))


def identify(design: Design, truths: np.ndarray, own: Any, **settings: Any) -> Arrays:
    """Arrays by the name that a refusal gives them."""
    family = design.prior.family
    constants = getattr(family.space, "constants", {})
    fixed = [np.ravel(constants[name].value) for name in sorted(constants)]
    named = {
        "the family": [type(family).__name__, *design.coords["parameter"]],
        "key": design.key,
        "replicates": design.replicates,
        "n": design.n,
        "truth": truths,
        **settings,
        "the family's fixed values": np.concatenate([np.empty(0), *fixed]),
        "the prior's batch shape": np.array(design.prior.batch_shape, int),
        "the prior": _probes(design, truths[0]),
        "your own functions, or JAX's lowering of them": _digest((design.prior, own)),
    }
    return {name: np.asarray(value) for name, value in named.items()}
