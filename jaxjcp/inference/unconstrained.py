"""One distribution over the unconstrained form of its parameters, where general samplers work."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.inference.problem import Problem
from jaxjcp.model.space import Member
from jaxjcp.numerics.importance import is_sound


class Unconstrained(NamedTuple):
    """u is that of the chart, except that an angle is its distribution's centre + π tanh(u/π)."""

    problem: Problem
    state: Any

    @property
    def _angles(self) -> list[tuple[int, Array]]:
        """Each angle's place and centre."""
        family = self.problem.family
        names = [name for name in family.space.angles if name in family.names]
        if not names or not self.problem.is_centred:
            return []
        centre = self.problem.target(self.state).at(jnp.zeros(self.problem.dimension))[1]
        return [(family.names.index(name), centre[name]) for name in names]

    def at(self, u: Array) -> tuple[Array, Member]:
        """The flat parameters and the member."""
        chart, space = self.problem.family.chart, self.problem.family.space
        for place, centre in self._angles:
            u = u.at[place].set(centre + jnp.pi * jnp.tanh(u[place] / jnp.pi))
        flat, theta = chart.at(space, u)
        return flat, chart.member(space, flat, theta) | {"natural": theta}

    def locate(self, flat: Array) -> Array:
        """The u of a flat vector in the problem's `grid`."""
        u = self.problem.grid.unconstrain(flat)
        for place, centre in self._angles:
            turn = jnp.arctan2(jnp.sin(u[place] - centre), jnp.cos(u[place] - centre))
            u = u.at[place].set(jnp.pi * jnp.arctanh(turn / jnp.pi))
        return u


def constrain(problem: Problem, element: tuple[Any, Array]) -> Array:
    """The flat parameters at u."""
    return Unconstrained(problem, element[0]).at(element[1])[0]


def unconstrain(problem: Problem, element: tuple[Any, Array]) -> Array:
    """The inverse of `constrain`."""
    return Unconstrained(problem, element[0]).locate(element[1])


def log_density(problem: Problem, element: tuple[Any, Array, Array, Array]) -> Array:
    """The log density of u, given the normalizer; or if `bare`, the log kernel.

    Far out, where it cannot be computed, it is -inf. A sampler then turns back.
    """
    state, u, normalizer, bare = element
    density, offset = problem.density(state)
    value, rounding = density(Unconstrained(problem, state).at, u)
    value = jnp.where(is_sound(*jax.lax.stop_gradient((value, rounding))), value, -jnp.inf)
    return value + jnp.where(bare, offset, -normalizer)
