"""The Pareto law."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints, transforms

from jaxjcp.distributions.elementary import log_quotient
from jaxjcp.distributions.exponential import Exponential
from jaxjcp.distributions.hazard import HazardLaw


class Pareto(HazardLaw, dist.Pareto):
    """The law with P(X > x) = (scale / x)^alpha from `scale` on."""

    def __init__(self, scale: Any, alpha: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, scale=scale, alpha=alpha)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def base_dist(self) -> Exponential:
        return Exponential(jnp.broadcast_to(self.alpha, self.batch_shape), validate_args=False)

    @property
    def transforms(self) -> list[transforms.Transform]:
        return [transforms.ExpTransform(), transforms.AffineTransform(0.0, self.scale)]

    def _log_density(self, x: Array) -> Array:
        return log_quotient(self.alpha, x) - self.alpha * log_quotient(x, self.scale)

    def _log_hazard(self, x: Array) -> Array:
        return jnp.log(self.alpha * log_quotient(x, self.scale))

    def _at_hazard(self, hazard: Array) -> Array:
        return self.scale * jnp.exp(hazard / self.alpha)
