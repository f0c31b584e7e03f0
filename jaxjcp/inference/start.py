"""A normal approximation at the JMAP, from which searches start."""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.inference.problem import Problem
from jaxjcp.inference.target import CentredTarget, Target
from jaxjcp.model.coordinates import ordinary_point
from jaxjcp.model.state import State
from jaxjcp.numerics.control import select, update_where
from jaxjcp.numerics.derivatives import jacobian
from jaxjcp.numerics.importance import adapt
from jaxjcp.numerics.linalg import cholesky, inverse, times
from jaxjcp.numerics.newton import Local, ascend
from jaxjcp.numerics.optimize import fixed_starts
from jaxjcp.numerics.proposal import Proposal
from jaxjcp.numerics.rule import Frame
from jaxjcp.numerics.terms import EPS

_APART = 8.0
"""Standard deviations within which the rule's probes are dense enough to meet a second peak."""


class Start(NamedTuple):
    """Where the climb ended, a frame to integrate in, and a guess at the log normalizer."""

    top: Array
    frame: Frame
    log_guess: Array
    alone: Array
    """False if a second peak holds mass too far away for the rule to be sure of finding it."""
    proposal: Proposal | None = None
    peaks: Array | None = None
    """Other places where the density is known to be high."""


class StartKernel(eqx.Module):
    """The start of one distribution. For sampling, it has a proposal `adapted` to the density."""

    problem: Problem
    adapted: bool = eqx.field(static=True)

    def __call__(self, state: State) -> Start:
        problem, state = jax.lax.stop_gradient((self.problem, state))
        target = problem.target(state)
        start = self.guess(target)
        if not self.adapted:
            return start
        proposal, log_mass = adapt(target.log_density, start.frame)
        return start._replace(frame=proposal.frame, log_guess=log_mass, proposal=proposal)

    def guess(self, target: Target) -> Start:
        """The start before any adapting."""
        return first_guess(target)


def first_guess(target: Target) -> Start:
    """A start from the exponent alone."""
    return _at_centre(target) if isinstance(target, CentredTarget) else _climbed(target)


def _at_centre(target: CentredTarget) -> Start:
    scales = jnp.minimum(target.axes.scales, 2.0)
    zero = jnp.zeros_like(scales)
    log_guess = target.log_density(zero)[0] + jnp.log(scales * jnp.sqrt(2 * jnp.pi)).sum()
    log_guess = jnp.where(jnp.isnan(log_guess), -jnp.inf, log_guess)
    return Start(zero, Frame(zero, jnp.diag(scales)), log_guess, jnp.array(True))


def _natural_top(target: Target) -> tuple[Array, Array]:
    """The θ that maximizes the exponent, and whether it is interior. If not, it is on the way."""
    space, state = target.problem.family.space, target.state

    def by_newton(_: tuple[Array, Array] | None) -> tuple[Array, Array]:
        ascent = space.maximize(state.alpha, state.beta)
        return ascent.x, space.is_interior(ascent)

    if space.propriety is None:
        return by_newton(None)
    theta = space.top(state).member["natural"]
    found = space.domain.contains(theta)
    return update_where(~found, by_newton, (theta, found))


def _climbed(target: Target) -> Start:
    """Climb the kernel: in θ, or on a curved family by Fisher scoring."""
    family, state, size = target.problem.family, target.state, target.problem.dimension
    default = Frame(jnp.asarray(ordinary_point(size)), jnp.eye(size))

    def information(u: Array) -> Array:
        weight = jnp.where(state.beta > 0, state.beta, 1.0)
        return weight * family.information(target.theta(u), jacobian(target.theta, u))

    def local(u: Array) -> Local:
        slopes = jacobian(target.theta, u).T
        gradient = times(slopes, state.alpha - state.beta * family.space.mean(target.theta(u)))
        rounding = 1e4 * EPS * times(jnp.abs(slopes), jnp.abs(state.alpha))
        return Local(*target.log_kernel(u), gradient, rounding, information(u))

    if family.is_curved:
        ascents = jax.lax.map(partial(ascend, local), default.centre + fixed_starts(size))
        ascent = jax.tree.map(lambda x: x[jnp.argmax(ascents.value)], ascents)
        top = ascent.x
        apart = ascents.x - top
        distant = jnp.sum((apart @ information(top)) * apart, axis=1) > _APART**2
        alone = ~jnp.any(distant & (ascents.decrement < 1e-2) & (ascents.value > ascent.value - 25))
        found = (ascent.decrement < 1e-2) & jnp.all(
            jnp.abs(ascent.step) < 1e-3 * (1 + jnp.abs(top))
        )
    else:
        theta, interior = _natural_top(target)
        top, reached = family.chart.locate(family.space, theta)
        alone, found = jnp.array(True), reached & interior

    frame = Frame(top, cholesky(inverse(information(top))))
    height, rounding = target.log_kernel(top)
    # The Jeffreys factor cancels the determinant in Laplace's formula.
    log_guess = height + size / 2 * jnp.log(2 * jnp.pi / state.beta)
    # A top that rounding made, as on tied data, is no place to start.
    found &= jnp.isfinite(frame.root).all() & (rounding < 1e-3) & (state.beta > 0)
    if not target.problem.is_jcp:
        log_guess += jnp.nan_to_num(
            target.height(top, invariant=True)[0] - height, nan=-jnp.inf, neginf=-jnp.inf
        )
    return Start(top, select(found, frame, default), jnp.where(found, log_guess, -jnp.inf), alone)
