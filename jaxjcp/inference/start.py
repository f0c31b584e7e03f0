"""A normal approximation at the JMAP, from which searches start."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.inference.problem import Problem
from jaxjcp.model.coordinates import ordinary_point
from jaxjcp.model.state import State
from jaxjcp.numerics.control import select
from jaxjcp.numerics.derivatives import jacobian
from jaxjcp.numerics.linalg import cholesky, inverse, times
from jaxjcp.numerics.newton import Local, ascend
from jaxjcp.numerics.optimize import fixed_starts
from jaxjcp.numerics.rule import Frame
from jaxjcp.numerics.terms import EPS

_APART = 8.0
"""Standard deviations within which the rule's probes are dense enough to meet a second peak."""


class Start(NamedTuple):
    """Where the climb ended, a frame to integrate in, and Laplace's guess at the log normalizer."""

    top: Array
    frame: Frame
    log_guess: Array
    alone: Array
    """False if a second peak holds mass too far away for the rule to be sure of finding it."""


def _default_frame(dimension: int) -> Frame:
    """The frame for a distribution of which nothing is known."""
    return Frame(jnp.asarray(ordinary_point(dimension)), jnp.eye(dimension))


def find_start(problem: Problem, state: State) -> Start:
    """Climb the kernel: by Newton's method in θ, or on a curved family by Fisher scoring."""
    problem, state = jax.lax.stop_gradient((problem, state))
    family, default = problem.family, _default_frame(problem.grid.dimension)

    def information(u: Array) -> Array:
        weight = jnp.where(state.beta > 0, state.beta, 1.0)
        return weight * family.information(problem.theta(u), jacobian(problem.theta, u))

    def local(u: Array) -> Local:
        slopes = jacobian(problem.theta, u).T
        gradient = times(slopes, state.alpha - state.beta * family.space.mean(problem.theta(u)))
        rounding = 1e4 * EPS * times(jnp.abs(slopes), jnp.abs(state.alpha))
        return Local(*problem.log_kernel(state, u), gradient, rounding, information(u))

    if family.is_curved:
        ascents = jax.lax.map(
            partial(ascend, local), default.centre + fixed_starts(len(default.centre))
        )
        ascent = jax.tree.map(lambda x: x[jnp.argmax(ascents.value)], ascents)
        top = ascent.x
        apart = ascents.x - top
        distant = jnp.sum((apart @ information(top)) * apart, axis=1) > _APART**2
        alone = ~jnp.any(distant & (ascents.decrement < 1e-2) & (ascents.value > ascent.value - 25))
        found = (ascent.decrement < 1e-2) & jnp.all(
            jnp.abs(ascent.step) < 1e-3 * (1 + jnp.abs(top))
        )
    else:
        ascent = family.space.maximize(state.alpha, state.beta)
        top, reached = family.chart.locate(family.space, ascent.x)
        alone = jnp.array(True)
        found = reached & family.space.is_interior(ascent)

    frame = Frame(top, cholesky(inverse(information(top))))
    # The Jeffreys factor cancels the determinant in Laplace's formula.
    log_guess = ascent.value - state.offset + len(top) / 2 * jnp.log(2 * jnp.pi / state.beta)
    # A top that rounding made, as on tied data, is no place to start.
    found &= jnp.isfinite(frame.root).all() & (problem.log_kernel(state, top)[1] < 1e-3)
    found &= state.beta > 0
    return Start(top, select(found, frame, default), jnp.where(found, log_guess, -jnp.inf), alone)
