"""Laws given by a cumulative hazard H, so that H(X) is a standard exponential variable."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxjcp.distributions.elementary import log_or_complement, positive
from jaxjcp.distributions.scalar import LogTailLaw, Side


class HazardLaw(LogTailLaw):
    """A law with P(X > x) = exp(-H(x))."""

    def _log_hazard(self, x: Array) -> Array:
        """log H(x)."""
        raise NotImplementedError

    def _at_hazard(self, hazard: Array) -> Array:
        """The inverse of H."""
        raise NotImplementedError

    def _log_tail(self, x: Array, upper: Side) -> Array:
        log_hazard = self._log_hazard(x)
        tail = log_or_complement(-jnp.exp(log_hazard), upper)
        return jnp.where(jnp.logical_not(upper) & (log_hazard < -40), log_hazard, tail)

    def _quantile(self, q: Array) -> Array:
        return self._at_hazard(-jnp.log1p(-q))

    def _draw(self, key: Array) -> Array:
        return positive(self._at_hazard(jax.random.exponential(key)))
