"""The Weibull law."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.elementary import log_at_zero, log_quotient
from jaxjcp.distributions.hazard import HazardLaw
from jaxjcp.numerics.special import polynomial


class Weibull(HazardLaw, dist.Weibull):
    """The law with P(X > x) = exp(-(x / scale)^concentration)."""

    support = constraints.nonnegative

    def __init__(
        self, scale: Any, concentration: Any, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(validate_args, scale=scale, concentration=concentration)

    def _log_density(self, x: Array) -> Array:
        safe = jnp.where(x == 0, self.scale, x)
        log_hazard = self._log_hazard(safe)
        inner = log_quotient(self.concentration, safe) + log_hazard - jnp.exp(log_hazard)
        return jnp.where(x == 0, log_at_zero(self.concentration, 1 / self.scale, x), inner)

    def _log_hazard(self, x: Array) -> Array:
        return self.concentration * log_quotient(x, self.scale)

    def _at_hazard(self, hazard: Array) -> Array:
        return self.scale * hazard ** (1 / self.concentration)

    @property
    def variance(self) -> Array:
        # log Γ(1 + 2t) - 2 log Γ(1 + t) cancels for small t, where its series takes over.
        t = 1 / self.concentration
        terms = [jax.scipy.special.zeta(float(n), 1.0) * (2**n - 2) / n for n in range(2, 12)]
        direct = jax.lax.lgamma(1 + 2 * t) - 2 * jax.lax.lgamma(1 + t)
        return self.mean**2 * jnp.expm1(jnp.where(t < 0.02, t * t * polynomial(terms, -t), direct))
