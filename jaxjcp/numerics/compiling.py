"""Trading the time that compiling takes against that of the code that it makes."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import equinox as eqx
import jax
from jax.extend.core import Jaxpr, primitives, subjaxprs

from jaxjcp.numerics.devices import on_cpu
from jaxjcp.numerics.tracing import is_traced

_SMALL = 512

# A few elements wait mostly for the compiler, and many for the code that it makes.
_QUICK: dict[str, Any] = {
    "xla_cpu_parallel_codegen_split_count": 1,
    # Each copies every loop's body, again and again, to look for a trip count.
    "xla_disable_hlo_passes": "while-loop-invariant-code-motion,simplify-while-loops",
}
_TUNED = {
    "xla_cpu_copy_insertion_use_region_analysis": True,
    # Higher levels take a third longer, and give no quicker code.
    "xla_backend_optimization_level": 1,
}


class _WithOptions:
    """`jax.jit` with options on a CPU. XLA does not support these low levels on a GPU."""

    def __init__(
        self, fn: Callable[..., Any], static_argnums: tuple[int, ...], options: dict[str, Any]
    ) -> None:
        self.plain = jax.jit(fn, static_argnums=static_argnums)
        self._for_cpu = jax.jit(fn, static_argnums=static_argnums, compiler_options=options)

    def __call__(self, *arguments: Any) -> Any:
        return (self._for_cpu if on_cpu() else self.plain)(*arguments)


@lru_cache(256)
def _has_arctangent(jaxpr: Jaxpr) -> bool:
    """XLA has given wrong arctangents in vectors of 512 bits."""
    found = any(e.primitive in (primitives.atan_p, primitives.atan2_p) for e in jaxpr.eqns)
    return found or any(map(_has_arctangent, subjaxprs(jaxpr)))


class Tuned:
    """A function compiled to run quickly, in the widest vectors that give right answers."""

    def __init__(self, fn: Callable[..., Any], static_argnums: tuple[int, ...] = ()) -> None:
        self._narrow, self._wide = (
            _WithOptions(fn, static_argnums, _TUNED | options)
            for options in ({}, {"xla_cpu_prefer_vector_width": 512})
        )

    def program(self, *arguments: Any) -> Callable[..., Any]:
        """The function for arguments like these."""
        is_unsafe = _has_arctangent(self._wide.plain.trace(*arguments).jaxpr.jaxpr)
        return self._narrow if is_unsafe else self._wide

    def __call__(self, *arguments: Any) -> Any:
        return self.program(*arguments)(*arguments)


def quick(
    fn: Callable[..., Any], static_argnums: tuple[int, ...] = (), level: int = 0
) -> Callable[..., Any]:
    """A function compiled to be ready quickly. It cannot run under a transformation.

    Optimization at `level` 1 takes half as long again, and gives code three times as quick.
    """
    return _WithOptions(fn, static_argnums, _QUICK | {"xla_backend_optimization_level": level})


def jit_by_size(fn: Callable[..., Any], static_argnums: tuple[int, ...] = ()) -> Callable[..., Any]:
    """`jax.jit` for a cheap function, which on small arrays compiles for longer than it runs."""
    small, usual = quick(fn, static_argnums), jax.jit(fn, static_argnums=static_argnums)

    @wraps(fn)
    def wrapped(*args: Any) -> Any:
        is_small = all(x.size <= _SMALL for x in jax.tree.leaves(args) if eqx.is_array(x))
        return (small if is_small and not is_traced(args) else usual)(*args)

    return wrapped
