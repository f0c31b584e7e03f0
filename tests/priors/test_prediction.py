import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from jaxjcp import JCP, ImproperError, Mixture, NumericalError, datasets
from jaxjcp import families as f
from tests import declared

KEY = jax.random.key(0)
REPAIRS = JCP.jeffreys(f.InverseGaussian()).update(datasets.repair_times())


@pytest.mark.slow
def test_the_ten_percent_life():
    def life(params):
        return REPAIRS.family.distribution(params).icdf(0.1)

    draws = jax.device_get(REPAIRS.sample(KEY, 40_000))
    lives = stats.invgauss(draws["mu"] / draws["lam"], scale=draws["lam"])
    limits = REPAIRS.interval(of=life)
    assert_allclose(limits, [0.332, 0.659], atol=1.5e-3)
    assert_allclose([np.mean(lives.cdf(x) > 0.1) for x in limits], [0.025, 0.975], atol=3e-3)


@pytest.mark.slow
def test_functions_of_a_gamma_variable():
    posterior, law = JCP(f.Poisson(), [[3.0], [40.0]], 2.0), stats.gamma([3.5, 40.5], scale=0.5)

    def of(params):
        return {"falling": -jnp.log(params["rate"]), "step": params["rate"] > 2}

    levels = np.array([0.025, 0.5, 0.9])
    found, spread = posterior.quantile(levels, of), np.log(law.ppf(0.75) / law.ppf(0.25))
    assert np.all(np.abs(found["falling"] + np.log(law.isf(levels[:, None]))) < 0.01 * spread)
    assert found["step"].tolist() == [[0, 1], [0, 1], [1, 1]]
    found = posterior.cdf({"falling": -np.log([1.0, 19.0]), "step": 0.0}, of)
    assert_allclose(found["falling"], law.sf([1.0, 19.0]), atol=2e-3)
    assert_allclose(found["step"], law.cdf(2), atol=2e-3)


def test_a_quantile_too_far_out_for_sampling_is_refused():
    posterior = JCP(f.Poisson(), 0.0, 1.0)
    with pytest.raises(NumericalError, match="log"):
        posterior.quantile(0.999, lambda params: 1 / params["rate"])


def test_a_function_of_a_mixture():
    mixture = Mixture([JCP(f.Poisson(), 3, 2), JCP(f.Poisson(), 90, 3)], [0.7, 0.3])
    x = np.array([1.0, 10.0, 31.0])
    exact = 0.7 * special.gammainc(3.5, 2 * x) + 0.3 * special.gammainc(90.5, 3 * x)
    assert_allclose(mixture.cdf(x**2, lambda p: p["rate"] ** 2), exact, atol=3e-3)


@pytest.mark.slow
def test_the_next_repair_time():
    law = REPAIRS.predictive()
    limits = law.icdf(np.array([0.025, 0.975]))
    assert_allclose(limits, [0.270, 21.1], rtol=2.5e-3)
    nodes, weights = np.polynomial.legendre.leggauss(32)
    width = np.log(limits[1] / limits[0]) / 2
    x = limits[0] * np.exp(width * (nodes + 1))
    assert_allclose(width * weights @ (x * np.exp(law.log_prob(x))), 0.95, rtol=1e-8)
    assert law.log_prob(-1.0) == -np.inf
    shares = np.mean(law.sample(KEY, (40_000,))[:, None] < limits, axis=0)
    assert_allclose(shares, [0.025, 0.975], atol=3e-3)


@pytest.mark.parametrize("shift", [0.0, 1e9])
def test_the_normal_predicts_by_students_law(shift):
    x = np.array([0.25, -0.5, 0.125, 1.0])
    law = JCP.jeffreys(f.Normal()).update(shift + x).predictive()
    exact, points = stats.t(4, x.mean(), x.std() * np.sqrt(5 / 4)), np.array([-8.0, 0.5, 3.0])
    assert_allclose(law.log_prob(shift + points), exact.logpdf(points), atol=1e-8)
    assert_allclose(law.cdf(shift + points), exact.cdf(points), atol=1e-8 + 1e-16 * shift)
    levels = np.array([0, 1e-9, 0.3, 0.99, 1])
    assert_allclose(law.icdf(levels), shift + exact.ppf(levels), rtol=1e-8)


def test_the_log_normal_predicts_by_students_law_and_an_improper_element_is_nan():
    y = np.array([[0.25, -0.5, 0.125, 1.0], [1, 1, 1, 1]]).T
    exact = stats.t(4, y[:, 0].mean(), y[:, 0].std() * np.sqrt(5 / 4))
    law = JCP.jeffreys(f.LogNormal()).update(np.exp(y)).predictive()
    found = law.cdf(np.array([-1, 0, 2, np.inf])[:, None])
    assert_allclose(found, np.c_[[0, 0, exact.cdf(np.log(2)), 1], np.full(4, np.nan)], atol=1e-10)
    levels = np.array([0, 0.01, 0.9, 1])
    assert_allclose(law.icdf(levels[:, None])[:, 0], np.exp(exact.ppf(levels)), rtol=1e-8)

    def limit(scale):
        return JCP.jeffreys(f.LogNormal()).update(scale * np.exp(y[:, 0])).predictive().icdf(0.9)

    assert_allclose(jax.grad(limit)(2.0), np.exp(exact.ppf(0.9)), rtol=1e-8)


@pytest.mark.slow
def test_counts_are_predicted_by_a_mixture_of_negative_binomials():
    law = Mixture([JCP(f.Poisson(), 3, 2), JCP(f.Poisson(), 90, 3)], [0.7, 0.3]).predictive()
    k, levels = np.arange(100), np.array([0.01, 0.5, 0.8, 0.999])
    exact = 0.7 * stats.nbinom(3.5, 2 / 3).pmf(k) + 0.3 * stats.nbinom(90.5, 3 / 4).pmf(k)
    assert_allclose(np.exp(law.log_prob(k)), exact, rtol=1e-9)
    assert_allclose(law.cdf(k[::9]), exact.cumsum()[::9], atol=1e-8)
    assert law.icdf(levels).tolist() == np.searchsorted(exact.cumsum(), levels).tolist()


def test_an_angle_is_predicted_around_its_centre():
    law = JCP.jeffreys(f.VonMises(concentration=2.0)).update([2.9, -3.0, 2.5]).predictive()
    low, high = law.icdf(np.array([0.1, 0.9]))
    mass = integrate.fixed_quad(lambda x: np.exp(law.log_prob(x)), float(low), float(high), n=24)
    assert_allclose(mass[0], 0.8, rtol=1e-8)


def test_the_evidence_and_its_gradient():
    prior, x = JCP(f.Poisson(), 2, 1), np.array([3, 0, 2, 5])
    assert_allclose(prior.log_evidence(x), -8.940707656532774, rtol=1e-10)

    def total(beta):
        return JCP(f.Poisson(), 2, beta).log_evidence(np.tile(x[:, None], 40)).sum()

    assert_allclose(jax.grad(total)(1.0), 40 * (2.5 - 12.5 / 5), atol=1e-9)
    assert_allclose(jax.grad(total)(2.0), 40 * (2.5 / 2 - 12.5 / 6), rtol=1e-9)
    with pytest.raises(ImproperError):
        JCP.jeffreys(f.Poisson()).log_evidence(x)


def test_a_declared_family_has_the_built_in_evidence_and_names_what_it_lacks():
    x, centre = [0.4, 2.0, 1.1], {"concentration": 2.0, "rate": 1.5}
    own, built_in = (JCP.centered(family, centre, 4) for family in (declared.gamma(), f.Gamma()))
    assert_allclose(own.log_evidence(x), built_in.log_evidence(x), atol=2e-8)
    with pytest.raises(ValueError, match="log_cdf"):
        own.predictive().cdf(1.0)
    with pytest.raises(ValueError, match="sampler"):
        own.predictive().sample(KEY)


@pytest.mark.parametrize("weights", [[1.0, 0, 1, 1, 1], [0.0, 0, 0, 0, 0]])
def test_the_evidence_has_its_slope_in_a_weight_of_zero(weights):
    x, prior = np.arange(1.0, 6), JCP(f.Poisson(), 2, 2)
    slopes = jax.grad(lambda w: prior.log_evidence(x, weights=w))(jnp.array(weights))
    shape, rate = 2.5 + x @ weights, 2 + sum(weights)
    exact = x * (special.digamma(shape) - np.log(rate)) - shape / rate - special.gammaln(x + 1)
    assert_allclose(slopes, exact, rtol=1e-9)


def test_the_far_tails_of_an_integrated_predictive():
    law = JCP.jeffreys(f.Normal(scale=3.0)).update([1, 2.5, 0.25, 4, -1]).predictive()
    points = np.array([-500.0, -100, -20, 1, 30, 100, 500])
    assert_allclose(law.cdf(points), stats.norm(1.35, 3 * 1.2**0.5).cdf(points), atol=1e-8)


def test_the_evidence_of_samples_longer_than_a_block():
    x = np.random.default_rng(0).multinomial(5, [0.2, 0.3, 0.5], (10_001, 2))
    prior = JCP(f.Multinomial(3, 5), [1.0, 2.0], 1.0)
    shapes = np.array([1.5, 2.5, 2.5])

    def log_beta(a):
        return special.gammaln(a).sum(-1) - special.gammaln(a.sum(-1))

    orderings = (special.gammaln(6) - special.gammaln(x + 1).sum(-1)).sum(0)
    exact = orderings + log_beta(shapes + x.sum(0)) - log_beta(shapes)
    assert_allclose(prior.log_evidence(x), exact, rtol=0, atol=1e-8)
