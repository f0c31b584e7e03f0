"""Newton's method on an integral, whose derivatives are integrals too."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.problem import Answer, Problem
from jaxjcp.numerics.control import select
from jaxjcp.numerics.rule import MOST_DIMENSIONS

_MOST_STEPS = 40


class Trial(NamedTuple):
    """A point, its Newton step, and that step's size and error in standard deviations."""

    x: Array
    value: Array
    step: Array
    size: Array
    error: Array
    status: Array


def descend(trial: Callable[[Array], Trial], starts: Array, rtol: Array) -> Answer:
    """Damped Newton steps from the first start that works. A point that fails is an overshoot."""

    def attempt(state: tuple[Trial, Array, Array]) -> tuple[Trial, Array, Array]:
        best, length, steps = state
        x = jnp.where(best.status == 0, best.x + length * best.step, starts[steps])
        found = trial(jax.lax.stop_gradient(x))
        # Close to the least, integrals no longer tell values apart, but steps do.
        gains = (found.value < best.value) | (found.size < jnp.minimum(best.size, 0.1))
        better = (best.status != 0) | (found.status == 0) & gains
        length = jnp.where(better, jnp.minimum(2 * length, 1), length / 3)
        return select(better, found, best), length, steps + 1

    def unfinished(state: tuple[Trial, Array, Array]) -> Array:
        best, length, steps = state
        moving = (best.size > rtol**0.75) & (steps < _MOST_STEPS) & (length > 1e-4)
        return jnp.where(best.status == 0, moving, steps < len(starts))

    zero = jnp.zeros(())
    first = Trial(starts[0], zero, starts[0], zero, zero, jnp.int8(Status.INVALID.value))
    best = jax.lax.while_loop(unfinished, attempt, (first, jnp.ones(()), jnp.int32(0)))[0]
    return Answer(best.x + best.step, best.error + best.size**2, best.status)


def integrals_rtol(rtol: Array, problem: Problem) -> Array:
    """The tolerance of a trial's integrals."""
    return rtol / (3 if problem.dimension > MOST_DIMENSIONS else 10)
