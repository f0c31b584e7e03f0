"""The Laplace law."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from jaxjcp.distributions.scalar import ScalarLaw, Side


class Laplace(ScalarLaw, dist.Laplace):
    """The density is exp(-|x - loc| / scale) / (2 scale)."""

    def __init__(
        self, loc: Any = 0.0, scale: Any = 1.0, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(validate_args, loc=loc, scale=scale)

    def _log_density(self, x: Array) -> Array:
        return -jnp.abs(x - self.loc) / self.scale - jnp.log(2 * self.scale)

    def _tail(self, x: Array, upper: Side) -> Array:
        z = jnp.where(upper, self.loc - x, x - self.loc) / self.scale
        return jnp.where(z < 0, jnp.exp(z) / 2, 1 - jnp.exp(-z) / 2)

    def _quantile(self, q: Array) -> Array:
        return self.loc + self.scale * jnp.where(q < 0.5, jnp.log(2 * q), -jnp.log(2 * (1 - q)))

    def _draw(self, key: Array) -> Array:
        return self.loc + self.scale * jax.random.laplace(key)
