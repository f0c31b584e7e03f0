"""The von Mises law."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.counts import first_accepted
from jaxjcp.distributions.scalar import ScalarLaw, Side
from jaxjcp.numerics.bessel import angle_tail, log_i0e, resultant


def _wrapped(angle: Array) -> Array:
    return jnp.where(jnp.abs(angle) <= math.pi, angle, jnp.arctan2(jnp.sin(angle), jnp.cos(angle)))


class VonMises(ScalarLaw, dist.VonMises):
    """The density is proportional to exp(concentration cos(x - loc)), at any real angle.

    Draws lie in [-π, π], as in NumPyro. `cdf` and `icdf` cut the circle at loc ± π instead.
    """

    arg_constraints: ClassVar = {"loc": constraints.real, "concentration": constraints.nonnegative}

    def __init__(self, loc: Any, concentration: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, loc=loc, concentration=concentration)

    def _contains(self, x: Array) -> Array:
        return jnp.isfinite(x)

    def _ends(self) -> tuple[Array, Array]:
        return self.loc - math.pi, self.loc + math.pi

    def _log_density(self, x: Array) -> Array:
        fall = 2 * self.concentration * jnp.sin((x - self.loc) / 2) ** 2
        return -fall - log_i0e(self.concentration) - math.log(math.tau)

    def _tail(self, x: Array, upper: Side) -> Array:
        return angle_tail(self.concentration, x - self.loc, jnp.asarray(upper))[0]

    def _draw(self, key: Array) -> Array:
        concentration = jax.lax.stop_gradient(self.concentration)

        def propose(u: Array, v: Array) -> tuple[Array, Array]:
            # The density over this wrapped Cauchy's is proportional to (1 + 4y) exp(-2y).
            half = jnp.arctan(jnp.tan(math.pi * (u - 0.5)) / jnp.sqrt(1 + 4 * concentration))
            y = concentration * jnp.sin(half) ** 2
            return 2 * half, v > (0.5 + 2 * y) * jnp.exp(0.5 - 2 * y)

        return _wrapped(self.loc + first_accepted(key, propose))

    @property
    def mean(self) -> Array:
        return jnp.broadcast_to(_wrapped(self.loc), self.batch_shape)

    @property
    def variance(self) -> Array:
        """The circular variance, 1 - E cos(X - loc)."""
        return jnp.broadcast_to(resultant(self.concentration)[1], self.batch_shape)
