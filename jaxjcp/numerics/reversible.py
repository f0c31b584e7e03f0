"""Reverse-mode derivatives through loops of unknown length."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxjcp.numerics.control import varying_like


def _is_float(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


def reversible(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Give reverse-mode derivatives to a function with few inputs and loops of unknown length.

    Forward mode passes through such loops. Its Jacobian is a linear map that JAX can transpose.
    An output that is not finite has a NaN derivative, unless that would spoil finite neighbours.
    """

    @jax.custom_jvp
    def wrapped(*primals: Any) -> Any:
        # Under `vmap`, JAX needs this and the rule to batch the same outputs, constants included.
        inputs = [jnp.ravel(leaf)[:0] != 0 for leaf in jax.tree.leaves(primals)]
        return varying_like(fn(*primals), jnp.concatenate(inputs))

    def rule(primals: Any, tangents: Any) -> tuple[Any, Any]:
        leaves, structure = jax.tree.flatten(primals)
        moving = {
            i: t for i, t in enumerate(jax.tree.leaves(tangents)) if type(t) is not SymbolicZero
        }
        direction = jnp.concatenate([jnp.ravel(tangent) for tangent in moving.values()])
        splits = np.cumsum([leaves[i].size for i in moving])[:-1]

        def linearized(*primals: Any) -> tuple[Any, Any]:
            leaves = jax.tree.leaves(primals)

            def moved(*values: Array) -> Any:
                changed = dict(zip(moving, values, strict=True))
                return fn(
                    *jax.tree.unflatten(
                        structure, [changed.get(i, x) for i, x in enumerate(leaves)]
                    )
                )

            def along(unit: Array) -> tuple[Any, Any]:
                at = [leaves[i] for i in moving]
                parts = zip(jnp.split(unit, splits), at, strict=True)
                outputs, slopes = jax.jvp(moved, at, [p.reshape(x.shape) for p, x in parts])
                return outputs, [s for s in jax.tree.leaves(slopes) if _is_float(s)]

            return jax.vmap(along, out_axes=(0, -1))(jnp.eye(direction.size))

        copies, jacobians = reversible(linearized)(*primals)
        outputs = jax.tree.map(lambda stacked: stacked[0], copies)
        remaining = iter(jacobians)

        def tangent(output: Array) -> Any:
            if not _is_float(output):
                return np.zeros(output.shape, jax.dtypes.float0)
            finite = jnp.isfinite(output)
            spoilt = jnp.where(finite.any(), 0.0, jnp.nan)
            return jnp.sum(jnp.where(finite[..., None], next(remaining), spoilt) * direction, -1)

        return outputs, jax.tree.map(tangent, outputs)

    wrapped.defjvp(rule, symbolic_zeros=True)
    return wrapped
