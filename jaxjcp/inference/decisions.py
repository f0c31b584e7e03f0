"""The estimate of least expected loss, and the hyperparameters of greatest entropy.

Both are Newton's method on an integral, whose derivatives are integrals too.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.moments import integrated_moments
from jaxjcp.inference.problem import Answer, Problem, code, judged
from jaxjcp.inference.products import Products
from jaxjcp.inference.start import Start, StartKernel
from jaxjcp.model.losses import divergence
from jaxjcp.model.state import State
from jaxjcp.numerics.control import select
from jaxjcp.numerics.linalg import inverse, times
from jaxjcp.numerics.newton import climbing_curvature
from jaxjcp.numerics.rule import MOST_DIMENSIONS
from jaxjcp.numerics.traced import Traced

_MOST_STEPS = 40


class _Trial(NamedTuple):
    """A point, its Newton step, and that step's size and error in standard deviations."""

    x: Array
    value: Array
    step: Array
    size: Array
    error: Array
    status: Array


def _descend(trial: Callable[[Array], _Trial], starts: Array, rtol: Array) -> Answer:
    """Damped Newton steps from the first start that works. A point that fails is an overshoot."""

    def attempt(state: tuple[_Trial, Array, Array]) -> tuple[_Trial, Array, Array]:
        best, length, steps = state
        x = jnp.where(best.status == 0, best.x + length * best.step, starts[steps])
        found = trial(jax.lax.stop_gradient(x))
        # Close to the least, integrals no longer tell values apart, but steps do.
        gains = (found.value < best.value) | (found.size < jnp.minimum(best.size, 0.1))
        better = (best.status != 0) | (found.status == 0) & gains
        length = jnp.where(better, jnp.minimum(2 * length, 1), length / 3)
        return select(better, found, best), length, steps + 1

    def unfinished(state: tuple[_Trial, Array, Array]) -> Array:
        best, length, steps = state
        moving = (best.size > rtol**0.75) & (steps < _MOST_STEPS) & (length > 1e-4)
        return jnp.where(best.status == 0, moving, steps < len(starts))

    zero = jnp.zeros(())
    first = _Trial(starts[0], zero, starts[0], zero, zero, jnp.int8(Status.INVALID.value))
    best = jax.lax.while_loop(unfinished, attempt, (first, jnp.ones(()), jnp.int32(0)))[0]
    return Answer(best.x + best.step, best.error + best.size**2, best.status)


def _share_of(rtol: Array, problem: Problem) -> Array:
    return rtol / (3 if problem.dimension > MOST_DIMENSIONS else 10)


class LossKernel(eqx.Module):
    """The Bayes estimate of one distribution. Without a `loss`, it is Kullback and Leibler's."""

    problem: Problem
    loss: Traced | None
    rtol: Array

    def __call__(self, element: tuple[State, Start]) -> Answer:
        """An infinite expected loss is DIVERGENT, with no value."""
        target, start = self.problem.target(element[0]), element[1]
        family, size = self.problem.family, self.problem.dimension
        coordinates, lower = family.chart.coordinates, np.tril_indices(size)

        def place(z: Array) -> Array:
            return start.frame.centre + times(start.frame.root, z)

        def loss(z: Array, u: Array) -> Array:
            if self.loss is None:
                return divergence(family.space, target.theta(u), target.theta(place(z)))
            both = (coordinates.unflatten(target.params(v)) for v in (u, place(z)))
            return self.loss(tuple(both)).reshape(())

        def trial(z: Array) -> _Trial:
            def terms(u: Array) -> Array:
                slope = jax.jacfwd(loss)
                return jnp.concatenate(
                    [loss(z, u)[None], slope(z, u), jax.jacfwd(slope)(z, u)[lower]]
                )

            products = Products(1 + size + len(lower[0]), "mean")
            rtol = _share_of(self.rtol, self.problem)
            means, errors, statuses = integrated_moments(target, start, terms, products, rtol).mean
            gradient, bends = means[1 : 1 + size], means[1 + size :]
            hessian = bends[Products(size, "covariance").places]
            step = -times(inverse(climbing_curvature(hessian, gradient, z)), gradient)
            # A loss that is level or only straight here has shown no least.
            curved = jnp.isfinite(inverse(hessian)).all()
            rest = code((statuses[1:] != 0).any() | ~jnp.isfinite(step).all(), Status.INACCURATE)
            status = jnp.where(statuses[0] == 0, rest, statuses[0])
            error = jnp.where(curved, 2 * errors[1 : 1 + size].max(), jnp.inf)
            return _Trial(z, means[0], step, jnp.abs(step).max(), error, status)

        z, error, status = _descend(trial, jnp.zeros((1, size)), self.rtol)
        flat = jnp.where(status == 0, target.params(place(z)), jnp.nan)
        answer = judged(flat, jnp.full_like(flat, error), self.rtol, jnp.full(len(flat), status))
        return answer.map(coordinates.unflatten)


class EntropyKernel(eqx.Module):
    """(α, β), as one vector, for which E[θ] and E[φ] are as given.

    They minimize the convex log Z(α, β) - α·E[θ] + β E[φ]. It is taken in a = α - βm and β, for
    m = ∇φ(E[θ]), which pair with θ and with the height of φ above its tangent there.
    """

    problem: Problem
    rtol: Array

    def __call__(self, element: tuple[Array, Array]) -> Answer:
        """Constraints that Jensen's inequality rules out are INVALID."""
        (centre, mean_partition), problem = element, self.problem
        space, size = problem.family.space, problem.family.dimension
        mean, partition = space.mean(centre), space.log_partition(centre)
        gap, products = mean_partition - partition, Products(size + 1, "covariance")

        def trial(x: Array) -> _Trial:
            state = space.state_type.from_hyperparameters(x[:-1] + x[-1] * mean, x[-1])
            target = problem.target(state)
            start = StartKernel(problem, problem.dimension > MOST_DIMENSIONS)(state)

            def terms(u: Array) -> Array:
                theta = target.theta(u)
                return jnp.append(theta - centre, gap - divergence(space, centre, theta))

            rtol = _share_of(self.rtol, problem)
            normalizer, slope, bend = integrated_moments(target, start, terms, products, rtol)
            step = -times(inverse(bend.value[products.places]), slope.value)
            value = normalizer.value + target.exponent.offset - state.alpha @ centre
            failed = ~jnp.isfinite(step).all() | (normalizer.status != 0)
            decrement = jnp.sqrt(-step @ slope.value)
            value += state.beta * mean_partition
            return _Trial(
                x, value, step, decrement, 2 * slope.error.max(), code(failed, Status.NO_MODE)
            )

        feasible = space.domain.contains(centre) & (gap > 0) & (gap < jnp.inf)
        # A normal prior would have this β. A larger one is likelier to be proper.
        normal = jnp.where(feasible, problem.dimension / (2 * gap), jnp.nan)
        strengths = jnp.append((2 + normal) * np.array([1.0, 5, 25]), normal)
        strengths = jnp.where(gap > 100, jnp.roll(strengths, 1), strengths)
        starts = jnp.outer(strengths, np.eye(size + 1)[-1])
        x, error, status = _descend(trial, starts, self.rtol)
        status = jnp.maximum(status, code(error > jnp.sqrt(self.rtol), Status.NO_MODE))
        status = jnp.maximum(status, code(~feasible, Status.INVALID))
        return judged(jnp.append(x[:-1] + x[-1] * mean, x[-1]), error, self.rtol, status)
