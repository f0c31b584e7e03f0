"""Every built-in family, with parameters to check it at and its law in SciPy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from jaxjcp import families as f

DESIGN = np.array([[1, -1.5], [1, 0.2], [1, 0.7], [1, 2.0], [1, 0.2], [1, -0.4]])


class Entry(NamedTuple):
    build: Callable
    params: dict
    law: object
    """SciPy's, frozen at the same parameters."""
    others: tuple | None = ()
    """Parameterizations to check beside the default. Each kind of posterior has all once."""


def variants(name, params, law, **others):
    """A family of two parameters, and each way to fix one."""
    entries = {name: Entry(getattr(f, name), params, law, others.get("both", ()))}
    for known, value in params.items():
        free = {key: x for key, x in params.items() if key != known}
        entries[f"{name}-{known}"] = Entry(
            lambda fixed={known: value}: getattr(f, name)(**fixed), free, law, others.get(known, ())
        )
    return entries


class Secant:
    """SciPy has only the untilted law."""

    def logpdf(self, x):
        return stats.hypsecant.logpdf(x, scale=2 / np.pi) + 0.6 * x + np.log(np.cos(0.6))


SHARES, COEFFICIENTS = np.array([0.2, 0.5, 0.3]), np.array([0.3, -0.8])
NORMAL, GAMMA = {"loc": 0.7, "scale": 1.6}, {"concentration": 2.5, "rate": 0.8}

REGISTRY = {
    **variants(
        "InverseGaussian",
        {"mu": 1.3, "lam": 2.5},
        stats.invgauss(1.3 / 2.5, scale=2.5),
        both=None,
        lam=None,
        mu=("shape", "cv"),
    ),
    **variants(
        "Normal",
        NORMAL,
        stats.norm(0.7, 1.6),
        both=None,
        loc=("variance", "precision"),
        scale=("natural", "mean"),
    ),
    **variants("LogNormal", NORMAL, stats.lognorm(1.6, scale=np.exp(0.7))),
    **variants("Gamma", GAMMA, stats.gamma(2.5, scale=1 / 0.8), both=None, rate=None),
    **variants("InverseGamma", GAMMA, stats.invgamma(2.5, scale=0.8)),
    **variants(
        "Beta",
        {"concentration1": 2.5, "concentration0": 1.4},
        stats.beta(2.5, 1.4),
        both=("mean",),
        concentration0=("mean",),
    ),
    **variants(
        "VonMises",
        {"loc": 2.8, "concentration": 1.7},
        stats.vonmises(1.7, 2.8),
        both=None,
        loc=None,
    ),
    "CurvedNormal": Entry(f.CurvedNormal, {"theta": 1.4}, stats.norm(1.4, 1.4)),
    "Exponential": Entry(f.Exponential, {"rate": 0.4}, stats.expon(scale=2.5), None),
    "Rayleigh": Entry(f.Rayleigh, {"scale": 1.7}, stats.rayleigh(scale=1.7)),
    "Pareto": Entry(lambda: f.Pareto(2.0), {"alpha": 1.5}, stats.pareto(1.5, scale=2.0)),
    "Weibull": Entry(lambda: f.Weibull(1.7), {"scale": 3.0}, stats.weibull_min(1.7, scale=3.0)),
    "Laplace": Entry(lambda: f.Laplace(-1.0), {"scale": 0.6}, stats.laplace(-1.0, 0.6)),
    "HyperbolicSecant": Entry(f.HyperbolicSecant, {"tilt": 0.6}, Secant(), ("mean",)),
    "Poisson": Entry(f.Poisson, {"rate": 3.2}, stats.poisson(3.2), None),
    "Bernoulli": Entry(f.Bernoulli, {"probs": 0.3}, stats.bernoulli(0.3)),
    "Binomial": Entry(lambda: f.Binomial(9), {"probs": 0.3}, stats.binom(9, 0.3), None),
    "Geometric": Entry(f.Geometric, {"probs": 0.3}, stats.geom(0.3, loc=-1), ("natural", "mean")),
    "NegativeBinomial": Entry(
        lambda: f.NegativeBinomial(2.5), {"probs": 0.3}, stats.nbinom(2.5, 0.7), None
    ),
    "Categorical": Entry(
        lambda: f.Categorical(3), {"probs": SHARES}, stats.rv_discrete(values=(range(3), SHARES))
    ),
    "Multinomial": Entry(
        lambda: f.Multinomial(3, 6), {"probs": SHARES}, stats.multinomial(6, SHARES), None
    ),
    "Dirichlet": Entry(
        lambda: f.Dirichlet(4),
        {"concentration": np.array([2.0, 1.5, 4, 3])},
        stats.dirichlet([2, 1.5, 4, 3]),
    ),
    "LogisticRegression": Entry(
        lambda: f.LogisticRegression(DESIGN),
        {"coefficients": COEFFICIENTS},
        stats.bernoulli(special.expit(DESIGN @ COEFFICIENTS)),
    ),
    "PoissonRegression": Entry(
        lambda: f.PoissonRegression(DESIGN),
        {"coefficients": COEFFICIENTS},
        stats.poisson(np.exp(DESIGN @ COEFFICIENTS)),
    ),
}
