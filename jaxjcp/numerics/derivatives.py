"""Jacobians and Hessians. Small ones are built entry by entry, which vectorizes far better."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.numerics.linalg import WRITTEN_OUT, Matrix

Function = Callable[[Array], Array]


def _along(fn: Function, axis: int) -> Function:
    return lambda x: jax.jvp(fn, (x,), (jnp.asarray(np.eye(len(x))[axis]),))[1]


def jacobian(fn: Function, x: Array) -> Array:
    """The derivatives of `fn`, with the coordinate of x as the last axis."""
    if len(x) > WRITTEN_OUT:
        return jax.jacfwd(fn)(x)
    return jnp.stack([_along(fn, i)(x) for i in range(len(x))], axis=-1)


def hessian(fn: Function, x: Array) -> Matrix:
    """The second derivatives of a scalar function."""
    size = len(x)
    if size > WRITTEN_OUT:
        return jax.hessian(fn)(x)
    lower = [[_along(_along(fn, i), j)(x) for j in range(i + 1)] for i in range(size)]
    return [[lower[max(i, j)][min(i, j)] for j in range(size)] for i in range(size)]
