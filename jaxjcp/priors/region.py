"""Joint regions of highest density."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxjcp.inference.problem import Answer
from jaxjcp.inference.questions import Batch
from jaxjcp.inference.sets import bounds
from jaxjcp.priors.reporting import deliver, gather


class Region(eqx.Module):
    """The parameters at which a distribution's density is at least a threshold, or a batch of such.

    For a JHPD region that is the density divided by |I|^½, and the region is the same set of laws
    in every parameterization. An element without a region has a NaN threshold and contains nothing.
    """

    batch: Batch
    normalizer: Answer
    log_threshold: Array
    """The least `log_prob` in the region; for a JHPD, less ½ log det `fisher_information`."""
    invariant: bool = eqx.field(static=True)

    def contains(self, params: Any) -> Array:
        """Whether each set of parameters is in the region."""
        return self._margin(params) >= 0

    def _margin(self, params: Any) -> Array:
        """How far the log density is above the threshold."""
        coordinates = self.batch.problem.family.chart.coordinates
        values, shape = coordinates.read(params, region=self.log_threshold.shape)
        heights = self.batch._replace(rtol=jnp.float64(0.5)).density(
            values, shape, self.normalizer, self.invariant, limits=True
        )
        return jnp.asarray(heights.value) - self.log_threshold

    @property
    def bounds(self) -> dict[str, tuple[Array, Array]]:
        """`{name: (least, greatest)}` over the region. A thin sliver beside a pole is left out."""
        answers = bounds(self.batch, self.invariant, self.log_threshold + self.normalizer.value)
        limits = deliver(self.batch, gather(self.batch, answers), "region's bounds")
        return {
            name: (limits[name][0], limits[name][1]) for name in self.batch.problem.family.names
        }

    def __repr__(self) -> str:
        return f"Region({'JHPD' if self.invariant else 'HPD'}, log_threshold={self.log_threshold})"
