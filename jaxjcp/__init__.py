"""Exact, invariant Bayesian analysis of exponential families with Jeffreys conjugate priors.

Importing this package switches on `jax_enable_x64`.
"""

import jax

from jaxjcp import datasets, distributions, families, losses, measures, plots, ppl, studies
from jaxjcp.analysis.comparison import compare
from jaxjcp.analysis.contrast import probability_greater
from jaxjcp.analysis.empirical import empirical_bayes
from jaxjcp.analysis.robust import robustify
from jaxjcp.errors import ImproperError, NumericalError, Status
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.groups import Group
from jaxjcp.model.parameterization import Parameterization
from jaxjcp.priors.conjugate import ConjugatePrior
from jaxjcp.priors.entropy import maximum_entropy
from jaxjcp.priors.jcp import JCP
from jaxjcp.priors.mixture import Mixture, jmix
from jaxjcp.storage.files import load, save

jax.config.update("jax_enable_x64", True)

__all__ = [
    "JCP",
    "ConjugatePrior",
    "ExponentialFamily",
    "Group",
    "ImproperError",
    "Mixture",
    "NumericalError",
    "Parameterization",
    "Status",
    "compare",
    "datasets",
    "distributions",
    "empirical_bayes",
    "families",
    "jmix",
    "load",
    "losses",
    "maximum_entropy",
    "measures",
    "plots",
    "ppl",
    "probability_greater",
    "robustify",
    "save",
    "studies",
]
