"""Figures, which need matplotlib. Each takes `ax=` and returns the axes."""

from jaxjcp.plots.datasets import sensitivity, study
from jaxjcp.plots.joint import regions
from jaxjcp.plots.observations import calibration, predictive
from jaxjcp.plots.parameters import forest, marginal

__all__ = ["calibration", "forest", "marginal", "predictive", "regions", "sensitivity", "study"]
