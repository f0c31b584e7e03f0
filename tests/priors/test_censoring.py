import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from jaxjcp import JCP, ExponentialFamily, ImproperError, Mixture, datasets
from jaxjcp import families as f
from tests import declared

TIMES = datasets.repair_times()
LIMITS = np.where(np.arange(len(TIMES)) % 2, 3.0, 5.0)
X, CENSORED = np.minimum(TIMES, LIMITS), TIMES > LIMITS
DATA = stats.CensoredData.right_censored(X, CENSORED)


def tight(func, x0, args=(), disp=0):
    return optimize.fmin(func, x0, args, xtol=1e-10, ftol=1e-13, disp=disp)


@pytest.mark.slow
def test_the_inverse_gaussian_against_scipy_and_a_plain_grid():
    posterior = JCP.jeffreys(f.InverseGaussian()).update(X, censored=CENSORED)
    shape, _, scale = stats.invgauss.fit(DATA, floc=0, optimizer=tight)
    assert_allclose(list(posterior.jmap().values()), [shape * scale, scale], rtol=1e-6)

    # In r = 1/√mu, Jeffreys' measure is dr dlam/√lam.
    (r, v), (lam, w) = (special.roots_legendre(n) for n in (120, 80))
    r, lam = 0.65 * (r[:, None] + 1), 3 * (lam + 1)
    law = stats.invgauss((1 / (r**2 * lam))[..., None], scale=lam[:, None])
    log = law.logpdf(X[~CENSORED]).sum(axis=-1) + law.logsf(X[CENSORED]).sum(axis=-1)
    mass = np.exp(log - log.max()) * v[:, None] * w / np.sqrt(lam)
    means = posterior.mean()
    assert_allclose(means["lam"], np.sum(mass * lam) / mass.sum(), rtol=1e-8)
    assert means["mu"] == np.inf


@pytest.mark.parametrize(
    ("family", "fit"),
    [
        (f.Exponential(), lambda: 1 / stats.expon.fit(DATA, floc=0, optimizer=tight)[1]),
        (f.Weibull(1.3), lambda: stats.weibull_min.fit(DATA, fc=1.3, floc=0, optimizer=tight)[2]),
        (f.Rayleigh(), lambda: stats.rayleigh.fit(DATA, floc=0, optimizer=tight)[1]),
        (f.Pareto(0.1), lambda: stats.pareto.fit(DATA, floc=0, fscale=0.1, optimizer=tight)[0]),
    ],
    ids=["exponential", "weibull", "rayleigh", "pareto"],
)
def test_conjugate_censoring_gives_scipys_fit(family, fit):
    posterior = JCP.jeffreys(family).update(X, censored=CENSORED)
    assert posterior.censoring is None
    assert_allclose(*posterior.jmap().values(), fit(), rtol=1e-6)


def test_a_censored_count_exceeds_its_limit():
    prior = JCP(f.Geometric(), 2, 1)
    exact = 1 - np.exp(prior.predictive().log_prob(np.arange(4))).sum()
    assert_allclose(np.exp(prior.log_evidence(3, censored=True)), exact, rtol=1e-9)


@pytest.mark.slow
def test_survival_terms_give_the_conjugate_answer():
    prior, deaths = JCP(declared.exponential(), 2.0, 1.5), np.sum(~CENSORED)
    law = stats.gamma(1.5 + deaths, scale=1 / (2 + X.sum()))
    posterior = prior.update(X[:20], censored=CENSORED[:20]).update(X[20:], censored=CENSORED[20:])
    assert_allclose(posterior.quantile(0.1)["theta"], -law.isf(0.1), rtol=1e-8)
    draws = posterior.sample(jax.random.key(0), 2000)["theta"][:, 0]
    assert stats.kstest(-draws, law.cdf).pvalue > 1e-3
    evidence = special.gammaln(1.5 + deaths) - (1.5 + deaths) * np.log(2 + X.sum())
    evidence -= special.gammaln(1.5) - 1.5 * np.log(2)
    assert_allclose(prior.log_evidence(X, censored=CENSORED), evidence, atol=1e-8)

    slopes = jax.grad(lambda x: prior.update(x, censored=CENSORED).mean()["theta"][0])(X)
    assert_allclose(slopes, (1.5 + deaths) / (2 + X.sum()) ** 2, rtol=1e-7)


def test_groups_and_mixtures_carry_their_own_limits():
    groups, pairs = np.arange(len(X)) % 3, [(2.0, 1.5), (9.0, 1.0)]
    own, conjugate = (
        Mixture([JCP(family, *pair) for pair in pairs], [0.5, 0.5]).update(
            X, censored=CENSORED & (groups > 0), groups=groups
        )
        for family in (declared.exponential(), f.Exponential())
    )
    assert_allclose(own.weights, conjugate.weights, atol=1e-8)
    assert_allclose(-own.mean()["theta"][:, 0], conjugate.mean()["rate"], rtol=1e-8)


@pytest.mark.parametrize(
    "family",
    [f.Exponential(), declared.exponential(), f.InverseGaussian(), f.Laplace(0.0)],
    ids=repr,
)
@pytest.mark.slow
def test_data_that_are_all_censored_leave_jeffreys_prior_improper(family):
    posterior = JCP.jeffreys(family).update([3.0, 5.0], censored=True)
    assert not posterior.is_proper()
    assert posterior.log_normalizer() == np.inf


def test_limits_alone_can_make_it_proper():
    """With lam known, Jeffreys' mass is infinite only towards mu = 0, where nothing survives."""
    posterior = JCP.jeffreys(f.InverseGaussian(lam=1.0)).update([3.0, 5.0], censored=True)
    exact = integrate.quad(
        lambda r: 2 * stats.invgauss(r**-2).sf([3, 5]).prod(), 0, 4, epsrel=1e-11
    )
    assert_allclose(posterior.log_normalizer(), np.log(exact[0]), atol=1e-8)
    with pytest.raises(ImproperError, match="censored"):
        JCP.jeffreys(f.Exponential()).update([3.0], censored=[True]).mean()


@pytest.mark.parametrize(
    ("family", "censored", "message"),
    [
        (f.Exponential(), [0, 2], r"censored\[1\] = 2"),
        (f.Exponential(), [0, None], r"censored\[1\] = nan"),
        (f.Exponential(), [0, 1, 1], "one entry per observation"),
        (f.VonMises(), [0, 1], "ordered"),
        (f.Binomial(2), [1, 1], r"x\[1\] = 2.0 must be below the greatest"),
        (ExponentialFamily(jnp.exp, lambda x: x, dimension=1), [0, 1], "log_survival"),
    ],
)
def test_bad_flags_and_families_are_refused(family, censored, message):
    with pytest.raises(ValueError, match=message):
        JCP.jeffreys(family).update([1.0, 2.0], censored=censored)
