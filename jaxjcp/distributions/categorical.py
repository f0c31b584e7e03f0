"""The categorical law."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from jaxjcp.distributions.scalar import CountLaw


class Categorical(CountLaw, dist.CategoricalProbs):
    """Class k = 0, 1, ... with chance probs[k], which may be 0."""

    def __init__(self, probs: Any, *, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, probs=probs)

    def _classes(self) -> Array:
        return jnp.arange(self.probs.shape[-1])

    def _log_density(self, x: Array) -> Array:
        probs = jnp.broadcast_to(self.probs, x.shape + self.probs.shape[-1:])
        chosen = jnp.take_along_axis(probs, x[..., None].astype(int), axis=-1)[..., 0]
        return jnp.log(chosen / self.probs.sum(-1))

    def _top(self) -> Array:
        return jnp.where(self.probs > 0, self._classes(), 0).max()

    def _cdf(self, x: Array) -> Array:
        below = jnp.where(self._classes() <= x, self.probs, 0.0).sum()
        above = jnp.where(self._classes() > x, self.probs, 0.0).sum()
        return below / (below + above)

    def _draw(self, key: Array) -> Array:
        return jax.random.categorical(key, jnp.log(self.probs)).astype(float)
