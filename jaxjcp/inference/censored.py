"""One distribution whose measure holds the survival terms of its own censored data."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxjcp.inference.problem import Density, Problem
from jaxjcp.inference.target import CentredTarget, Target
from jaxjcp.model.censoring import Censoring, Survival
from jaxjcp.model.exponent import Exponent
from jaxjcp.model.state import State


class CensoredState(eqx.Module):
    """The hyperparameters, with the limits beside them."""

    sums: State
    censoring: Censoring

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the batch."""
        return self.sums.batch_shape

    @property
    def is_valid(self) -> Array:
        """Whether the hyperparameters and the limits are numbers."""
        return self.sums.is_valid & jnp.isfinite(self.censoring.weights).all(axis=-1)

    @property
    def alpha_rounding(self) -> Array:
        """That of the hyperparameters."""
        return self.sums.alpha_rounding


class Censored(Problem):
    """Its measure is the one before censoring, so no formula for a JCP applies to it."""

    limits: int = eqx.field(static=True, default=1)

    @property
    def is_jcp(self) -> bool:
        return False

    @property
    def bulk(self) -> int:
        return super().bulk + 2 * self.limits

    def _bound(self, state: CensoredState) -> Problem:
        return Problem(self.family, Survival(self.measure, state.censoring), self.in_chart)

    def exponent(self, state: Any) -> Exponent:
        return super().exponent(state.sums)

    def target(self, state: Any) -> Target:
        """Where the exact data have no centre, limits taken as observations give the axes."""
        problem, space = self._bound(state), self.family.space
        if not problem.is_centred:
            return problem.target(state.sums)
        imputed = space.summarize(state.censoring.limits, state.censoring.weights)
        return CentredTarget.of(problem, state.sums, state.sums.merge(imputed))

    def density(self, state: Any) -> tuple[Density, Array]:
        return self._bound(state).density(state.sums)

    def known_status(self, state: Any) -> tuple[Array, Array]:
        """Survival terms are at most one, so they keep a proper distribution proper."""
        status, settled = Problem(self.family, self.measure).known_status(state.sums)
        is_bare = (state.sums.beta == 0) & jnp.all(state.sums.alpha == 0)
        stays_improper = is_bare & self.family.space.needs_exact_data
        settled &= (status == 0) | jnp.all(state.censoring.weights == 0) | stays_improper
        invalid = super().known_status(state)[0]
        return jnp.maximum(invalid, jnp.where(settled, status, 0)), settled | (invalid != 0)
