"""Telling concrete values from those of a transformation."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def has_tracers(*trees: Any) -> bool:
    """Whether any of the values comes from a transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def at_once_if_concrete[**P, T](fn: Callable[P, T]) -> Callable[P, T]:
    """Run a function outside any transformation that none of its arguments comes from."""

    @wraps(fn)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with nullcontext() if has_tracers(args, kwargs) else jax.core.eval_context():
            return fn(*args, **kwargs)

    return wrapped


def is_traced(*trees: Any) -> bool:
    """Whether this code runs under a transformation, or any of the values comes from one."""
    # The cheapest operation that `jit` traces even on a constant.
    return has_tracers(trees, jax.lax.stop_gradient(np.zeros(())))


def array_module(*trees: Any) -> Any:
    """NumPy for concrete values, where each `jax.numpy` call would compile; else `jax.numpy`."""
    return jnp if is_traced(*trees) else np
