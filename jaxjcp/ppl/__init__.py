"""Priors inside NumPyro models, and draws for ArviZ."""

from jaxjcp.ppl.sites import distribution, sample
from jaxjcp.ppl.trees import to_arviz

__all__ = ["distribution", "sample", "to_arviz"]
