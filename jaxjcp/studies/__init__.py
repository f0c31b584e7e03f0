"""Hyperparameter grids and simulation studies. Both return an `xarray.Dataset`."""

from jaxjcp.studies.simulation import simulate

__all__ = ["simulate"]
