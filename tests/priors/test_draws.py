import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxjcp import JCP, ExponentialFamily, ImproperError, Mixture, datasets
from jaxjcp import families as f
from tests import declared

KEY = jax.random.key(0)
SIX = datasets.repair_times()[::7][:6]
LEVELS = np.array([1e-4, 1e-3, 0.025, 0.5, 0.975, 0.999, 0.9999])


def assert_uniform(values):
    assert stats.kstest(np.ravel(values), "uniform").pvalue > 1e-3


def assert_follows(draws, reference):
    """Kolmogorov-Smirnov on the first draws, and the far tails' counts on all."""
    for values in reference.cdf({name: x[:1024] for name, x in draws.items()}).values():
        assert_uniform(values)
    for name, limits in reference.quantile(LEVELS).items():
        counts = np.sum(np.asarray(draws[name])[:, None] <= np.asarray(limits), axis=0)
        tail = stats.binom(len(draws[name]), LEVELS)
        assert np.minimum(tail.cdf(counts), tail.sf(counts - 1)).min() > 1e-4, name


@pytest.mark.parametrize("x", [datasets.repair_times(), SIX, SIX[:2]], ids=len)
def test_inverse_gaussian_draws_follow_the_cdf_into_heavy_tails(x):
    posterior = JCP.jeffreys(f.InverseGaussian()).update(x)
    assert_follows(posterior.sample(KEY, 200_000), posterior)


def test_draws_have_the_joint_law_of_the_normal_posterior():
    x = 1e9 + np.array([0.25, -0.5, 0.125, 1.0])
    draws = JCP.jeffreys(f.Normal()).update(x).sample(KEY, (100, 200))
    assert draws["loc"].shape == (100, 200)
    score = (draws["loc"] - x.mean()) / draws["scale"] * 2
    chi = x.var() * 4 / draws["scale"] ** 2
    assert_uniform(stats.norm.cdf(score))
    assert_uniform(stats.chi2(4).cdf(chi))
    assert abs(stats.spearmanr(np.abs(score).ravel(), chi.ravel()).statistic) < 0.03


@pytest.mark.parametrize("n", [2, 6])
@pytest.mark.slow
def test_a_declared_family_draws_as_the_built_in_one_integrates(n):
    draws = JCP.jeffreys(declared.gamma()).update(SIX[-n:]).sample(KEY, 40_000)
    exact = JCP.jeffreys(f.Gamma()).update(SIX[-n:])
    for values in exact.cdf({name: x[:1024] for name, x in draws.items()}).values():
        assert_uniform(values)
    if n == 6:
        products = np.asarray(draws["concentration"] * draws["rate"])
        expected = exact.covariance()[0, 1] + np.prod(list(exact.mean().values()))
        assert abs(products.mean() - expected) < 4 * stats.sem(products)


@pytest.mark.slow
def test_simulation_based_calibration():
    family, keys = f.InverseGaussian(), jax.random.split(KEY, 3)
    prior = JCP.centered(family, {"mu": 2.0, "lam": 3.0}, 3)
    truth = prior.sample(keys[0], 1000)
    draws = prior.update(family.distribution(truth).sample(keys[1], (4,))).sample(keys[2], 19)
    joint = [family.log_prob(params, 1.0) for params in (draws, truth)]
    for drawn, true in [joint, *((draws[name], truth[name]) for name in truth)]:
        ranks = np.bincount(np.sum(drawn < true, axis=0), minlength=20)
        assert stats.chisquare(ranks).pvalue > 1e-3


@pytest.mark.parametrize("size", [3, 5, 12])
@pytest.mark.slow
def test_more_parameters_draw_from_their_gamma_laws(size):
    counts = np.arange(2.0, 2 + size)
    family = ExponentialFamily(lambda theta: jnp.exp(theta).sum(), dimension=size)
    draws = JCP(family, counts, 2.0).sample(KEY, 1000)["theta"]
    assert_uniform(special.gammainc(counts + 0.5, 2 * np.exp(draws)))
    assert np.abs(np.corrcoef(draws.T) - np.eye(size)).max() < 0.15


def test_a_mixture_draws_from_each_component():
    coin = f.Bernoulli()
    draws = Mixture([JCP(coin, 4, 40), JCP(coin, 9, 10)], [0.8, 0.2]).sample(KEY, 20_000)["probs"]
    assert_uniform(0.8 * stats.beta(4.5, 36.5).cdf(draws) + 0.2 * stats.beta(9.5, 1.5).cdf(draws))


def test_batches_and_transformations():
    def draw(beta):
        return JCP(f.Poisson(), 3.0, beta).sample(KEY, 2000)["rate"]

    betas = np.array([2.0, 2.0, -1.0])
    draws = draw(betas)
    assert np.isnan(draws[:, 2]).all()
    assert_uniform(stats.gamma(3.5, scale=0.5).cdf(draws[:, :2]))
    assert abs(np.corrcoef(draws[:, :2].T)[0, 1]) < 0.08
    np.testing.assert_allclose(jax.jit(draw)(betas), draws, rtol=1e-12)
    np.testing.assert_allclose(jax.vmap(draw)(betas)[0], draw(2.0), rtol=1e-12)
    with pytest.raises(ImproperError):
        draw(-1.0)
    with pytest.raises(TypeError, match="no derivative"):
        jax.grad(lambda beta: draw(beta).sum())(2.0)
