"""Exact, invariant Bayesian analysis of exponential families with Jeffreys conjugate priors.

Importing this package switches on `jax_enable_x64`.
"""

import jax

from jaxjcp import datasets, distributions, families
from jaxjcp.errors import ImproperError, NumericalError, Status
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.parameterization import Parameterization
from jaxjcp.priors.jcp import JCP

jax.config.update("jax_enable_x64", True)

__all__ = [
    "JCP",
    "ExponentialFamily",
    "ImproperError",
    "NumericalError",
    "Parameterization",
    "Status",
    "datasets",
    "distributions",
    "families",
]
