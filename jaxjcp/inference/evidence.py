"""How much data raise a prior's normalizer, where the exponents' offsets would cancel."""

import jax.numpy as jnp

from jaxjcp.inference.problem import Estimate, Problem
from jaxjcp.model.exponent import Centred
from jaxjcp.model.state import State
from jaxjcp.numerics.control import select
from jaxjcp.numerics.terms import EPS


def offset_gain(problem: Problem, states: tuple[State, State, State]) -> Estimate:
    """The posterior's offset less those of the prior and the data, and its error.

    The three exponents add, so that is also what `at` gains at any one member.
    """
    prior, data, posterior = map(problem.family.space.exponent, states)
    sizes = jnp.abs(prior.offset) + jnp.abs(data.offset) + jnp.abs(posterior.offset)
    direct = posterior.offset - prior.offset - data.offset, EPS * sizes
    if not isinstance(posterior, Centred):
        return direct
    member = posterior.member(jnp.zeros_like(posterior.scales))
    (a, b, c), roundings = zip(*(e.at(member) for e in (prior, data, posterior)), strict=True)
    compared = a + b - c, roundings[0] + roundings[1] + roundings[2]
    return select(compared[1] < direct[1], compared, direct)
