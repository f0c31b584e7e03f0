"""The inverse Gaussian law."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.elementary import log_or_complement, positive
from jaxjcp.distributions.normal import log_phi, mills_ratio
from jaxjcp.distributions.scalar import LogTailLaw, Side

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


class InverseGaussian(LogTailLaw):
    """The density is √(lam / 2πx³) exp(-lam (x - mu)² / (2 mu² x)); mu = inf gives Lévy's law."""

    arg_constraints: ClassVar = {"mu": constraints.positive, "lam": constraints.positive}
    support = constraints.positive
    _may_be_infinite = ("mu",)

    def __init__(self, mu: Any, lam: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, mu=mu, lam=lam)

    def _scores(self, x: Array) -> tuple[Array, Array]:
        """s = √(lam / x), and z = s (x - mu) / mu."""
        levy = jnp.isinf(self.mu)
        mu, s = jnp.where(levy, 1.0, self.mu), jnp.sqrt(self.lam) / jnp.sqrt(x)
        return s, s * jnp.where(levy, -1.0, (x - mu) / mu)

    def _log_density(self, x: Array) -> Array:
        return log_phi(self._scores(x)[1]) + 0.5 * jnp.log(self.lam) - 1.5 * jnp.log(x)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        """With Mills' ratio R, the lower and upper tails are φ(z) (R(∓z) ± R(z + 2s))."""
        s, z = self._scores(x)
        above = z > -0.5
        points = jnp.stack([jnp.where(above, z, -z), s * (x / self.mu + 1)])
        ratios, slopes = mills_ratio(jnp.concatenate([points, z + s * (1 + _NODES)]))
        # Where the difference would cancel, it is the integral of the slope.
        close = s < 0.1 * jnp.maximum(z, 1)
        drop = jnp.where(
            close, jnp.log(s) + jnp.log(slopes[2:] @ _WEIGHTS), jnp.log(ratios[0] - ratios[1])
        )
        smaller = log_phi(z) + jnp.where(above, drop, jnp.log(ratios[0] + ratios[1]))
        return log_or_complement(jnp.where(jnp.isinf(z * z), -jnp.inf, smaller), above == upper)

    def _draw(self, key: Array) -> Array:
        """Michael, Schucany and Haas's two roots, in a form with no subtraction."""
        normal_key, choice_key = jax.random.split(key)
        w = jax.random.normal(normal_key) ** 2 / (2 * self.lam)
        root = 1 / (1 / self.mu + w + jnp.sqrt(w) * jnp.sqrt(w + 2 / self.mu))
        smaller = jax.random.uniform(choice_key) * (1 + root / self.mu) < 1
        return positive(jnp.where(smaller, root, self.mu * (self.mu / root)))

    @property
    def mean(self) -> Array:
        return jnp.broadcast_to(self.mu, self.batch_shape)

    @property
    def variance(self) -> Array:
        return self.mu**2 * (self.mu / self.lam)
