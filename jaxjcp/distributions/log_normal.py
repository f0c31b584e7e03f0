"""The log-normal law."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import transforms

from jaxjcp.distributions.elementary import positive
from jaxjcp.distributions.normal import Normal
from jaxjcp.distributions.scalar import LogTailLaw, Side


class LogNormal(LogTailLaw, dist.LogNormal):
    """The law of e^Y, for Y ~ Normal(loc, scale)."""

    def __init__(
        self, loc: Any = 0.0, scale: Any = 1.0, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(validate_args, loc=loc, scale=scale)

    @property
    def base_dist(self) -> Normal:
        return Normal(self.loc, self.scale, validate_args=False)

    @property
    def transforms(self) -> list[transforms.Transform]:
        return [transforms.ExpTransform()]

    def _log_density(self, x: Array) -> Array:
        return self.base_dist._log_density(jnp.log(x)) - jnp.log(x)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return self.base_dist._log_tail(jnp.log(x), upper)

    def _quantile(self, q: Array) -> Array:
        return jnp.exp(self.base_dist._quantile(q))

    def _draw(self, key: Array) -> Array:
        return positive(jnp.exp(self.base_dist._draw(key)))

    @property
    def variance(self) -> Array:
        return -jnp.expm1(-(self.scale**2)) * jnp.exp(2 * (self.loc + self.scale**2))
