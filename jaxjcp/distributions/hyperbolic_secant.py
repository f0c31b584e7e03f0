"""The exponentially tilted hyperbolic secant law."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.elementary import log_power
from jaxjcp.distributions.scalar import ScalarLaw, Side
from jaxjcp.numerics.incomplete_beta import beta_tail


class HyperbolicSecant(ScalarLaw):
    """The density is exp(tilt x) cos(tilt) / (2 cosh(πx/2)), for |tilt| < π/2."""

    arg_constraints: ClassVar = {"tilt": constraints.open_interval(-math.pi / 2, math.pi / 2)}
    support = constraints.real

    def __init__(self, tilt: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, tilt=tilt)

    def _shapes(self) -> tuple[Array, Array]:
        """1/2 ± tilt/π without the cancellation. πX is the logit of a beta with these shapes."""
        cos, sin = jnp.cos(self.tilt), jnp.sin(self.tilt)
        return jnp.arctan2(cos, -sin) / math.pi, jnp.arctan2(cos, sin) / math.pi

    def _log_density(self, x: Array) -> Array:
        a, b = self._shapes()
        return jnp.log(jnp.cos(self.tilt)) + log_power(a, math.pi * x) + log_power(b, -math.pi * x)

    def _tail(self, x: Array, upper: Side) -> Array:
        a, b = self._shapes()
        return beta_tail(a, b, math.pi * x - jnp.log(a / b), jnp.asarray(upper))[0]

    def _draw(self, key: Array) -> Array:
        first, second = jax.random.loggamma(key, jnp.stack(self._shapes()))
        return (first - second) / math.pi

    @property
    def mean(self) -> Array:
        return jnp.tan(self.tilt)

    @property
    def variance(self) -> Array:
        return 1 / jnp.cos(self.tilt) ** 2
