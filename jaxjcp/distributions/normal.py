"""The normal law."""

import math
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpy.polynomial import Polynomial

from jaxjcp.distributions.elementary import log_or_complement
from jaxjcp.distributions.scalar import LogTailLaw, Side
from jaxjcp.numerics.special import HALF_LOG_TAU, polynomial


@cache
def _fraction() -> tuple[list[float], list[float]]:
    """1/(1 + 2y/(1 + 3y/(... 1 + 40y))) as a ratio of polynomials in y, with no negative term."""
    above = below = Polynomial([1.0])
    for level in range(40, 1, -1):
        above, below = below, below + Polynomial([0.0, level]) * above
    return list(map(float, above.coef)), list(map(float, below.coef))


def mills_ratio(t: Array) -> tuple[Array, Array]:
    """R = Φ(-t)/φ(t) and -R' = 1 - tR, for t above about -1; from 4 on, by Laplace's fraction."""
    direct = jax.lax.erfc(t / math.sqrt(2)) * jnp.exp(t * t / 2) * math.sqrt(math.pi / 2)
    r = 1 / jnp.where(t < 4, 4.0, t)
    above, below = (polynomial(part, r * r) for part in _fraction())
    rest = r * above / below
    ratio = jnp.where(t < 4, direct, 1 / (t + rest))
    return ratio, jnp.where(t < 4, 1 - t * ratio, rest * ratio)


def log_phi(z: Array) -> Array:
    """The log density of the standard normal law."""
    return -0.5 * z * z - HALF_LOG_TAU


class Normal(LogTailLaw, dist.Normal):
    """The normal law with mean `loc` and standard deviation `scale`."""

    def __init__(
        self, loc: Any = 0.0, scale: Any = 1.0, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(validate_args, loc=loc, scale=scale)

    def _log_density(self, x: Array) -> Array:
        return log_phi((x - self.loc) / self.scale) - jnp.log(self.scale)

    def _tail(self, x: Array, upper: Side) -> Array:
        return 0.5 * jax.lax.erfc(
            jnp.where(upper, x - self.loc, self.loc - x) / (self.scale * math.sqrt(2))
        )

    def _log_tail(self, x: Array, upper: Side) -> Array:
        z = (x - self.loc) / self.scale
        smaller = log_phi(z) + jnp.log(mills_ratio(jnp.where(z > 0, z, -z))[0])
        return log_or_complement(smaller, (z > 0) == upper)

    def _quantile(self, q: Array) -> Array:
        return dist.Normal.icdf(self, q)

    def _draw(self, key: Array) -> Array:
        return self.loc + self.scale * jax.random.normal(key)
