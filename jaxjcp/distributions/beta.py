"""The beta law."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from jaxjcp.distributions.dirichlet import Dirichlet
from jaxjcp.distributions.elementary import log_quotient
from jaxjcp.distributions.scalar import ScalarLaw, Side
from jaxjcp.numerics.incomplete_beta import beta_tail


class Beta(ScalarLaw, dist.Beta):
    """The density is proportional to x^(concentration1 - 1) (1 - x)^(concentration0 - 1)."""

    def __init__(
        self, concentration1: Any, concentration0: Any, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(
            validate_args, concentration1=concentration1, concentration0=concentration0
        )

    def _shares(self) -> Dirichlet:
        both = jnp.broadcast_arrays(self.concentration1, self.concentration0)
        return Dirichlet(jnp.stack(both, axis=-1), validate_args=False)

    def _log_density(self, x: Array) -> Array:
        return self._shares()._log_density(jnp.stack([x, 1 - x], axis=-1))

    def _tail(self, x: Array, upper: Side) -> Array:
        a, b = self.concentration1, self.concentration0
        return beta_tail(a, b, log_quotient(x, 1 - x, times=b, over=a), jnp.asarray(upper))[0]

    def _draw(self, key: Array) -> Array:
        return self._shares()._draw(key)[0]

    def entropy(self) -> Array:
        return self._shares().entropy()
