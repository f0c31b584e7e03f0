"""Built-in exponential families."""

from jaxjcp.families.beta import Beta
from jaxjcp.families.binomial import Bernoulli, Binomial
from jaxjcp.families.categorical import Categorical
from jaxjcp.families.curved_normal import CurvedNormal
from jaxjcp.families.dirichlet import Dirichlet
from jaxjcp.families.exponential import Exponential
from jaxjcp.families.gamma import Gamma
from jaxjcp.families.geometric import Geometric
from jaxjcp.families.hyperbolic_secant import HyperbolicSecant
from jaxjcp.families.inverse_gamma import InverseGamma
from jaxjcp.families.inverse_gaussian import InverseGaussian
from jaxjcp.families.laplace import Laplace
from jaxjcp.families.log_normal import LogNormal
from jaxjcp.families.logistic_regression import LogisticRegression
from jaxjcp.families.multinomial import Multinomial
from jaxjcp.families.negative_binomial import NegativeBinomial
from jaxjcp.families.normal import Normal
from jaxjcp.families.pareto import Pareto
from jaxjcp.families.poisson import Poisson
from jaxjcp.families.poisson_regression import PoissonRegression
from jaxjcp.families.rayleigh import Rayleigh
from jaxjcp.families.von_mises import VonMises
from jaxjcp.families.weibull import Weibull

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "CurvedNormal",
    "Dirichlet",
    "Exponential",
    "Gamma",
    "Geometric",
    "HyperbolicSecant",
    "InverseGamma",
    "InverseGaussian",
    "Laplace",
    "LogNormal",
    "LogisticRegression",
    "Multinomial",
    "NegativeBinomial",
    "Normal",
    "Pareto",
    "Poisson",
    "PoissonRegression",
    "Rayleigh",
    "VonMises",
    "Weibull",
]
