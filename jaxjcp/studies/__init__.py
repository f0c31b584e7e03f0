"""Hyperparameter grids and simulation studies. Both return an `xarray.Dataset`."""

from jaxjcp.studies.grids import sensitivity
from jaxjcp.studies.simulation import simulate

__all__ = ["sensitivity", "simulate"]
