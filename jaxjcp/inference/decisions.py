"""The estimate of least expected loss."""

from collections.abc import Callable
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.errors import Status
from jaxjcp.inference.descent import Trial, descend, integrals_rtol
from jaxjcp.inference.moments import integrated_moments
from jaxjcp.inference.problem import Answer, Problem, code, judged
from jaxjcp.inference.products import Products
from jaxjcp.inference.start import Start
from jaxjcp.inference.target import Target
from jaxjcp.model.losses import divergence
from jaxjcp.model.state import State
from jaxjcp.numerics.derivatives import jacobian
from jaxjcp.numerics.linalg import inverse, times
from jaxjcp.numerics.newton import climbing_curvature
from jaxjcp.numerics.terms import EPS
from jaxjcp.numerics.traced import Traced

_Expansion = Callable[[Array], Answer]
"""Maps an estimate's z to the expected loss, its gradient and its Hessian's lower triangle."""


def _expanded(fn: Callable[[Array], Array], z: Array) -> Array:
    slope = jax.jacfwd(fn)
    return jnp.concatenate([fn(z)[None], slope(z), jax.jacfwd(slope)(z)[np.tril_indices(len(z))]])


class LossKernel(eqx.Module):
    """The Bayes estimate of one distribution. Without a `loss`, it is Kullback and Leibler's.

    An estimate is placed by z, in the standard deviations of the start.
    """

    problem: Problem
    loss: Traced | None
    rtol: Array

    def __call__(self, element: tuple[State, Start]) -> Answer:
        """An infinite expected loss is DIVERGENT, with no value."""
        target, start = self.problem.target(element[0]), element[1]
        family, size = self.problem.family, self.problem.dimension
        is_linear = self.loss is None and not family.is_curved
        expansion = (self._from_one_integral if is_linear else self._integrated)(target, start)

        def trial(z: Array) -> Trial:
            means, errors, statuses = expansion(z)
            gradient, bends = means[1 : 1 + size], means[1 + size :]
            hessian = bends[Products(size, "covariance").places]
            step = -times(inverse(climbing_curvature(hessian, gradient, z)), gradient)
            # A loss that is level or only straight here has shown no least.
            curved = jnp.isfinite(inverse(hessian)).all()
            rest = code((statuses[1:] != 0).any() | ~jnp.isfinite(step).all(), Status.INACCURATE)
            status = jnp.where(statuses[0] == 0, rest, statuses[0])
            error = jnp.where(curved, 2 * errors[1 : 1 + size].max(), jnp.inf)
            return Trial(z, means[0], step, jnp.abs(step).max(), error, status)

        z, error, status = descend(trial, jnp.zeros((1, size)), self.rtol)
        flat = jnp.where(status == 0, target.params(start.frame.at(z)), jnp.nan)
        answer = judged(flat, jnp.full_like(flat, error), self.rtol, jnp.full(len(flat), status))
        return answer.map(family.chart.coordinates.unflatten)

    def _means(self, target: Target, start: Start, terms: Callable[[Array], Array]) -> Answer:
        products = Products(len(jax.eval_shape(terms, start.frame.centre)), "mean")
        rtol = integrals_rtol(self.rtol, self.problem)
        return integrated_moments(target, start, terms, products, rtol).mean

    def _integrated(self, target: Target, start: Start) -> _Expansion:
        family = self.problem.family

        def loss(u: Array, z: Array) -> Array:
            both = u, start.frame.at(z)
            if self.loss is None:
                return divergence(family.space, *map(target.theta, both))
            params = (family.chart.coordinates.unflatten(target.params(v)) for v in both)
            return self.loss(tuple(params)).reshape(())

        return lambda z: self._means(target, start, lambda u: _expanded(partial(loss, u), z))

    def _from_one_integral(self, target: Target, start: Start) -> _Expansion:
        """E KL(θ ‖ e) = E KL(θ ‖ c) + KL(c ‖ e) - (e - c)·E[∇φ(θ) - ∇φ(c)], for any c."""
        space, zero = self.problem.family.space, jnp.zeros(self.problem.dimension)

        def natural(z: Array) -> Array:
            return target.theta(start.frame.at(z))

        centre, slopes = natural(zero), jacobian(natural, zero)

        def terms(u: Array) -> Array:
            """Taken along z, so that the tolerance holds in every direction."""
            theta = target.theta(u)
            pull = times(slopes.T, space.mean(theta) - space.mean(centre))
            return jnp.append(divergence(space, theta, centre), pull)

        means, errors, statuses = self._means(target, start, terms)
        pull = jnp.linalg.solve(slopes.T, means[1:])

        def expected(z: Array) -> Array:
            return means[0] + divergence(space, centre, natural(z)) - (natural(z) - centre) @ pull

        def expansion(z: Array) -> Answer:
            values = _expanded(expected, z)
            bends = values[1 + len(z) :][np.diag(Products(len(z), "covariance").places)]
            sizes = times(jnp.abs(jacobian(natural, z).T), jnp.abs(space.mean(natural(z))))
            rounding = EPS / 2 * sizes / jnp.abs(bends)
            return Answer(values, errors + jnp.append(0, rounding), statuses)

        return expansion
