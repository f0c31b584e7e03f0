"""Running a function of one element over a batch: compiled once, in chunks, differentiably."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache, partial, wraps
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Jaxpr, primitives, subjaxprs

from jaxjcp.numerics.control import varying_like
from jaxjcp.numerics.traced import release

P = ParamSpec("P")
T = TypeVar("T")

_BLOCK = 32
"""Chunks in one compiled call. Its shapes are fixed, so a new batch size compiles nothing."""
FEW = 32
"""Up to this many elements run one at a time, in a program that is quick to compile."""

Kernel = Callable[[Any], Any]
"""A callable pytree: its leaves are what all elements share, and its argument is one element."""


def has_tracers(*trees: Any) -> bool:
    """Whether any of the values comes from a transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def at_once_if_concrete(fn: Callable[P, T]) -> Callable[P, T]:
    """Run a function outside any transformation that none of its arguments comes from."""

    @wraps(fn)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with nullcontext() if has_tracers(args, kwargs) else jax.core.eval_context():
            return fn(*args, **kwargs)

    return wrapped


def is_traced(*trees: Any) -> bool:
    """Whether this code runs under a transformation, or any of the values comes from one."""
    return has_tracers(trees, jax.device_put(0))


def array_module(*trees: Any) -> Any:
    """NumPy for concrete values, where each `jax.numpy` call would compile; else `jax.numpy`."""
    return jnp if is_traced(*trees) else np


def concurrently(tasks: Sequence[Callable[[], Any]], *inputs: Any) -> list[Any]:
    """The tasks' results, from threads unless their inputs are traced. XLA releases the GIL."""
    if len(tasks) < 2 or is_traced(inputs):
        return [task() for task in tasks]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda task: task(), tasks))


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


def _over_lanes(kernel: Kernel, chunk: Any) -> Any:
    if len(jax.tree.leaves(chunk)[0]) > 1:
        return jax.vmap(lambda element: kernel(element))(chunk)
    # Without `vmap`, tracing takes half as long and branches stay branches.
    return jax.tree.map(lambda x: x[None], kernel(jax.tree.map(lambda x: x[0], chunk)))


def _run_chunks(kernel: Kernel, chunks: Any, count: Array) -> Any:
    """The kernel on the first `count` chunks; leaves have shape (chunks, lanes, ...)."""
    run = jax.jit(partial(_over_lanes, kernel))
    length = len(jax.tree.leaves(chunks)[0])
    shapes = jax.eval_shape(run, jax.tree.map(lambda x: x[0], chunks))

    def fill(index: Array, results: Any) -> Any:
        result = run(jax.tree.map(lambda x: x[index], chunks))
        return jax.tree.map(
            lambda whole, part: jax.lax.dynamic_update_index_in_dim(whole, part, index, 0),
            results,
            result,
        )

    empty = jax.tree.map(lambda s: jnp.zeros((length, *s.shape), s.dtype), shapes)
    return jax.lax.fori_loop(0, count, fill, empty)


# A few elements wait mostly for the compiler, and many for the code that it makes. JAX 0.10 still
# has its older code generator, which is twice as quick.
_QUICK: dict[str, Any] = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):
    _QUICK["xla_cpu_use_fusion_emitters"] = False
_TUNED = {"xla_cpu_copy_insertion_use_region_analysis": True}
_run_few = jax.jit(_run_chunks, compiler_options=_QUICK)


@lru_cache(256)
def _has_arctangent(jaxpr: Jaxpr) -> bool:
    """JAX 0.10 gives wrong arctangents in vectors of 512 bits."""
    found = any(e.primitive in (primitives.atan_p, primitives.atan2_p) for e in jaxpr.eqns)
    return found or any(map(_has_arctangent, subjaxprs(jaxpr)))


class Tuned:
    """A function compiled to run quickly, in the widest vectors that give right answers."""

    def __init__(self, fn: Callable[..., Any], static_argnums: tuple[int, ...] = ()) -> None:
        self._narrow, self._wide = (
            jax.jit(fn, static_argnums=static_argnums, compiler_options=_TUNED | options)
            for options in ({}, {"xla_cpu_prefer_vector_width": 512})
        )

    def program(self, *arguments: Any) -> Callable[..., Any]:
        """The function for arguments like these."""
        is_unsafe = _has_arctangent(self._wide.trace(*arguments).jaxpr.jaxpr)
        return self._narrow if is_unsafe else self._wide

    def __call__(self, *arguments: Any) -> Any:
        return self.program(*arguments)(*arguments)


_run_many = Tuned(_run_chunks)


@partial(jax.jit, static_argnums=1)
def _run_traced(kernel: Kernel, lanes: int, elements: Any) -> Any:
    size = len(jax.tree.leaves(elements)[0])
    run = partial(_over_lanes, partial(reversible(lambda fn, element: fn(element)), kernel))
    count = -(-size // lanes)
    if count == 1:
        # A scan would cost `reversible` its rule, and with it reverse mode over reverse mode.
        return run(elements)
    results = jax.lax.map(run, jax.tree.map(lambda x: _chunked(jnp, x, count, lanes), elements))
    return jax.tree.map(lambda x: x.reshape(count * lanes, *x.shape[2:])[:size], results)


def _chunked(xp: Any, rows: Any, count: int, lanes: int) -> Any:
    """Rows as `count` chunks. Copies of the last row fill them, so that no lane runs astray."""
    missing = count * lanes - len(rows)
    if missing:
        rows = xp.concatenate([rows, xp.repeat(rows[-1:], missing, axis=0)])
    return rows.reshape(count, lanes, *rows.shape[1:])


def _run_concrete(kernel: Kernel, lanes: int, elements: Any, size: int, tuned: bool) -> Any:
    def arguments(start: int) -> tuple[Kernel, Any, Any]:
        rows = min(size - start, _BLOCK * lanes)
        block = jax.tree.map(lambda x: _chunked(np, x[start:][:rows], _BLOCK, lanes), elements)
        return kernel, block, np.int32(-(-rows // lanes))

    compiled = _run_many.program(*arguments(0)) if tuned else _run_few

    def run(start: int) -> Any:
        result, rows = compiled(*arguments(start)), size - start
        return jax.tree.map(
            lambda x: np.asarray(x).reshape(_BLOCK * lanes, *x.shape[2:])[:rows], result
        )

    # The first block compiles. Chunks are too small for XLA to share among cores, so threads do.
    starts = range(_BLOCK * lanes, size, _BLOCK * lanes)
    blocks = [run(0), *concurrently([partial(run, start) for start in starts])]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)


def map_elements(
    kernel: Kernel, elements: Any, batch_shape: tuple[int, ...], lanes: int, heavy: bool = False
) -> Any:
    """Apply the kernel across leaves whose shapes begin with `batch_shape`.

    `lanes` elements are vectorized together. If `heavy`, even one takes longer than compiling does.
    Outside transformations the results are NumPy arrays.
    """
    size, traced = math.prod(batch_shape), is_traced(kernel, elements)
    kernel = release(kernel)
    xp = jnp if traced else np
    rows = jax.tree.map(
        lambda x: xp.asarray(x).reshape(size, *x.shape[len(batch_shape) :]), elements
    )
    lanes = lanes if size > FEW else 1
    if size == 0:
        shapes = jax.eval_shape(jax.vmap(lambda element: kernel(element)), rows)
        results = jax.tree.map(lambda s: xp.zeros(s.shape, s.dtype), shapes)
    elif traced:
        results = _run_traced(kernel, min(lanes, size), rows)
    else:
        results = _run_concrete(kernel, lanes, rows, size, heavy or size > FEW)
    return jax.tree.map(lambda x: x.reshape(batch_shape + x.shape[1:]), results)
