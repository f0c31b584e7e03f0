"""NumPyro distributions that stay right in float64 at extreme parameters and in the far tails."""

from jaxjcp.distributions.bernoulli import Bernoulli
from jaxjcp.distributions.beta import Beta
from jaxjcp.distributions.binomial import Binomial
from jaxjcp.distributions.categorical import Categorical
from jaxjcp.distributions.dirichlet import Dirichlet
from jaxjcp.distributions.exponential import Exponential
from jaxjcp.distributions.gamma import Gamma
from jaxjcp.distributions.generalized_inverse_normal import GeneralizedInverseNormal
from jaxjcp.distributions.geometric import Geometric
from jaxjcp.distributions.hyperbolic_secant import HyperbolicSecant
from jaxjcp.distributions.inverse_gamma import InverseGamma
from jaxjcp.distributions.inverse_gaussian import InverseGaussian
from jaxjcp.distributions.laplace import Laplace
from jaxjcp.distributions.log_normal import LogNormal
from jaxjcp.distributions.multinomial import Multinomial
from jaxjcp.distributions.negative_binomial import NegativeBinomial
from jaxjcp.distributions.normal import Normal
from jaxjcp.distributions.pareto import Pareto
from jaxjcp.distributions.poisson import Poisson
from jaxjcp.distributions.von_mises import VonMises
from jaxjcp.distributions.weibull import Weibull

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Dirichlet",
    "Exponential",
    "Gamma",
    "GeneralizedInverseNormal",
    "Geometric",
    "HyperbolicSecant",
    "InverseGamma",
    "InverseGaussian",
    "Laplace",
    "LogNormal",
    "Multinomial",
    "NegativeBinomial",
    "Normal",
    "Pareto",
    "Poisson",
    "VonMises",
    "Weibull",
]
