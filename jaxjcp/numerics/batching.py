"""Running a function of one element over a batch: compiled once, in chunks, differentiably."""

import math
from collections.abc import Callable
from functools import partial
from threading import RLock
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.numerics.compiling import Tuned, quick
from jaxjcp.numerics.control import varying_like
from jaxjcp.numerics.devices import on_cpu, vector_width
from jaxjcp.numerics.reversible import reversible
from jaxjcp.numerics.threads import concurrently
from jaxjcp.numerics.traced import release
from jaxjcp.numerics.tracing import is_traced

_BLOCK = 32
"""Light chunks in one call on a CPU. Its shapes are fixed, so a new batch size compiles nothing."""
_ROOM = 1 << 21
"""The most numbers in one call's inputs, unless a single element has more."""
FEW = 32
"""Up to this many elements run one at a time, in a program that is quick to compile."""

_TRACING = RLock()
"""Tracing holds the GIL. If threads take turns at it, one compiles while the next is tracing."""

Kernel = Callable[[Any], Any]
"""A callable pytree: its leaves are what all elements share, and its argument is one element."""


def _over_lanes(kernel: Kernel, chunk: Any) -> Any:
    if len(jax.tree.leaves(chunk)[0]) > 1:
        return jax.vmap(lambda element: kernel(element))(chunk)
    # Without `vmap`, tracing takes half as long and branches stay branches.
    return jax.tree.map(lambda x: x[None], kernel(jax.tree.map(lambda x: x[0], chunk)))


def run_chunks(kernel: Kernel, chunks: Any, count: Array) -> Any:
    """The kernel on the first `count` chunks; leaves have shape (chunks, lanes, ...)."""
    run = jax.jit(partial(_over_lanes, kernel))
    length = len(jax.tree.leaves(chunks)[0])
    with _TRACING:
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


_run_light, _run_heavy, _run_many = quick(run_chunks), quick(run_chunks, level=1), Tuned(run_chunks)


@partial(jax.jit, static_argnums=1)
def _run_traced(kernel: Kernel, lanes: int, elements: Any) -> Any:
    size = len(jax.tree.leaves(elements)[0])
    run, count = partial(_over_lanes, kernel), -(-size // lanes)
    if count == 1:  # a loop would only lengthen the tracing
        results = run(elements)
    else:
        chunks = jax.lax.map(run, jax.tree.map(lambda x: chunked(jnp, x, count, lanes), elements))
        results = jax.tree.map(lambda x: x.reshape(count * lanes, *x.shape[2:])[:size], chunks)
    # Under `vmap`, JAX needs a kernel and its linearization to batch the same outputs.
    inputs = [jnp.ravel(leaf)[:0] != 0 for leaf in jax.tree.leaves((kernel, elements))]
    return varying_like(results, jnp.concatenate(inputs))


def chunked(xp: Any, rows: Any, count: int, lanes: int) -> Any:
    """Rows as `count` chunks. Copies of the last row fill them, so that no lane runs astray."""
    missing = count * lanes - len(rows)
    if missing:
        rows = xp.concatenate([rows, xp.repeat(rows[-1:], missing, axis=0)])
    return rows.reshape(count, lanes, *rows.shape[1:])


def _run_concrete(kernel: Kernel, lanes: int, elements: Any, size: int, heavy: bool) -> Any:
    room = max(1, _ROOM * size // max(1, sum(x.size for x in jax.tree.leaves(elements))))
    lanes = min(lanes, room)
    count = min(_BLOCK, room // lanes) if on_cpu() and not heavy else 1
    width = count * lanes

    def arguments(start: int) -> tuple[Kernel, Any, Any]:
        rows = min(size - start, width)
        block = jax.tree.map(lambda x: chunked(np, x[start:][:rows], count, lanes), elements)
        return kernel, block, np.int32(-(-rows // lanes))

    few = _run_heavy if heavy else _run_light
    compiled = _run_many.program(*arguments(0)) if size > FEW else few

    first, structure = jax.tree.flatten(compiled(*arguments(0)))
    results = [np.empty((size, *x.shape[2:]), x.dtype) for x in first]

    def fill(start: int) -> None:
        parts = jax.tree.leaves(compiled(*arguments(start))) if start else first
        for whole, part in zip(results, parts, strict=True):
            rows = np.asarray(part).reshape(width, *whole.shape[1:])
            whole[start : start + width] = rows[: size - start]

    # Chunks are too small for XLA to share among cores, so threads do.
    concurrently([partial(fill, start) for start in range(0, size, width)])
    return jax.tree.unflatten(structure, results)


def map_elements(
    kernel: Kernel, elements: Any, batch_shape: tuple[int, ...], lanes: float, heavy: bool = False
) -> Any:
    """Apply the kernel across leaves whose shapes begin with `batch_shape`.

    `lanes` elements would fill a CPU's cache. If `heavy`, even one is worth optimized code and a
    thread. Outside transformations the results are NumPy arrays.
    """
    size, traced = math.prod(batch_shape), is_traced(kernel, elements)
    kernel = release(kernel)
    xp = jnp if traced else np
    rows = jax.tree.map(
        lambda x: xp.asarray(x).reshape(size, *x.shape[len(batch_shape) :]), elements
    )
    together = vector_width(lanes) if size > FEW else 1

    def run(kernel: Kernel, rows: Any) -> Any:
        """Under `grad` alone, the derivative's kernel gets concrete values too."""
        if is_traced(kernel, rows):
            return _run_traced(kernel, min(together, size), rows)
        with jax.core.eval_context():
            return _run_concrete(kernel, together, jax.device_get(rows), size, heavy)

    if size == 0:
        shapes = jax.eval_shape(jax.vmap(lambda element: kernel(element)), rows)
        results = jax.tree.map(lambda s: xp.zeros(s.shape, s.dtype), shapes)
    elif traced:
        results = reversible(run)(kernel, rows)
    else:
        results = _run_concrete(kernel, together, rows, size, heavy)
    return jax.tree.map(lambda x: x.reshape(batch_shape + x.shape[1:]), results)
