import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, autoguide
from scipy import special, stats

from jaxjcp import JCP, ImproperError, Mixture, datasets, ppl
from jaxjcp import families as f
from tests import declared

KEY = jax.random.key(0)
TIMES = datasets.repair_times()
X, CENSORED = np.minimum(TIMES, 5), TIMES > 5
LEVELS = np.array([0.1, 0.5, 0.9])


def nuts(model, draws=2000):
    chain = MCMC(NUTS(model), num_warmup=400, num_samples=draws, progress_bar=False)
    chain.run(KEY)
    return jax.device_get(chain.get_samples())


def assert_quantiles(draws, exact):
    for level, limit in zip(LEVELS, np.ravel(exact), strict=True):
        below = (np.ravel(draws) < limit).astype(float)
        error = np.sqrt(level * (1 - level) / effective_sample_size(below[None]))
        assert abs(below.mean() - level) < 4 * error


def lifetimes(family, x, censored=None):
    def model():
        law = family.distribution(ppl.sample("life", JCP.jeffreys(family)))
        law = law if censored is None else dist.RightCensoredDistribution(law, censored)
        numpyro.sample("x", law, obs=x)

    return model


@pytest.mark.parametrize("parameterization", ["default", "drift"])
def test_nuts_agrees_with_the_exact_posterior(parameterization):
    family = f.InverseGaussian().reparameterize(parameterization)
    draws = nuts(lifetimes(family, TIMES))
    for name, exact in JCP.jeffreys(family).update(TIMES).quantile(LEVELS).items():
        assert_quantiles(draws[f"life_{name}"], exact)


def test_a_declared_family_inside_a_censored_wrapper():
    draws = nuts(lifetimes(declared.exponential(), X, CENSORED))["life_theta"]
    assert_quantiles(-draws, stats.gamma(np.sum(~CENSORED), scale=1 / X.sum()).ppf(LEVELS))


def test_svi_runs_on_an_improper_prior_which_cannot_be_drawn_from():
    model = lifetimes(f.Exponential(), TIMES)
    guide = autoguide.AutoNormal(model)
    optimizer = numpyro.optim.Adam(lambda step: 0.1 * 0.998**step, b2=0.9)
    fit = SVI(model, guide, optimizer, Trace_ELBO(8)).run(KEY, 2000, progress_bar=False)
    assert_allclose(guide.median(fit.params)["life_rate"], 1 / TIMES.mean(), rtol=0.03)
    with pytest.raises(ImproperError, match="cannot be drawn"):
        Predictive(model, num_samples=2)(KEY)


def test_predictive_draws_in_a_plate_are_independent():
    def model():
        with numpyro.plate("units", 2):
            ppl.sample("unit", JCP(f.Poisson(), 3, 2))

    rates = Predictive(model, num_samples=2000)(KEY)["unit_rate"]
    assert stats.kstest(rates.ravel(), stats.gamma(3.5, scale=0.5).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(rates.T)[0, 1]) < 0.08


ANGLES = JCP.jeffreys(f.VonMises(concentration=1.0)).update([3.0, -2.9])
COINS = Mixture([JCP(f.Bernoulli(), 4, 20), JCP.jeffreys(f.Bernoulli())], [0.8, 0.2])


@pytest.mark.parametrize(
    "prior", [ANGLES, COINS, JCP(f.Poisson(), 3, 2).reparameterize("mean")], ids=repr
)
def test_the_unconstrained_density_is_normalized_and_matches_its_draws(prior):
    law, u = ppl.distribution(prior), np.linspace(-50, 50, 5001)
    mass = np.exp(law.log_prob(u[:, None])) * 0.02
    assert_allclose(mass.sum(), 1, rtol=1e-7)
    draws = law.sample(KEY, (2000,))[:, 0]
    assert stats.kstest(draws, lambda x: np.interp(x, u + 0.01, mass.cumsum())).pvalue > 1e-3


@pytest.mark.parametrize("integrated", [False, True])
@pytest.mark.slow
def test_a_hierarchical_model_recovers_its_hyperparameters(integrated):
    rng, family, size = np.random.default_rng(0), f.Poisson(), 40
    groups = np.repeat(np.arange(size), 4)
    counts = rng.poisson(rng.gamma(6.5, 1 / 2, size)[groups])

    def model():
        logs = numpyro.sample("logs", dist.Normal(1, 1).expand([2]).to_event())
        prior = JCP.centered(family, {"rate": jnp.exp(logs[0])}, jnp.exp(logs[1]))
        if integrated:
            numpyro.factor("counts", prior.log_evidence(counts, groups=groups).sum())
            return
        with numpyro.plate("groups", size):
            rates = ppl.sample("group", prior)["rate"]
        numpyro.sample("counts", family.distribution({"rate": rates[groups]}), obs=counts)

    grid = np.linspace(-2, 4, 601)
    shape, rate = 0.5 + np.exp(grid[:, None, None] + grid[:, None]), np.exp(grid[:, None])
    totals = np.bincount(groups, counts)
    log = special.gammaln(shape + totals) - special.gammaln(shape) + shape * np.log(rate)
    log = np.sum(log - (shape + totals) * np.log(rate + 4), axis=-1)
    mass = special.softmax(log - (grid[:, None] - 1) ** 2 / 2 - (grid - 1) ** 2 / 2)
    draws = nuts(model)["logs"]
    for k, truth in enumerate(np.log([3, 2])):
        assert_quantiles(draws[:, k], np.interp(LEVELS, mass.sum(1 - k).cumsum(), grid + 0.005))
        assert abs(draws[:, k].mean() - truth) < 3 * draws[:, k].std()


def test_arviz_trees_hold_each_observations_log_likelihood():
    groups = np.where(np.arange(len(X)) % 3, "north", "east")
    posterior = JCP.jeffreys(f.Exponential()).update(X, groups=groups, censored=CENSORED)
    tree = ppl.to_arviz(KEY, posterior, X, groups=groups, censored=CENSORED, draws=50)
    assert dict(tree["posterior"].sizes) == {"chain": 4, "draw": 50, "group": 2}
    law = stats.expon(scale=1 / tree["posterior"]["rate"].sel(group=groups).to_numpy())
    exact = np.where(CENSORED, law.logsf(X), law.logpdf(X))
    assert_allclose(tree["log_likelihood"]["x"], exact, rtol=1e-12)
    assert_allclose(tree["observed_data"]["x"], X)


def test_arviz_trees_keep_a_group_column_with_a_reserved_name():
    posterior = JCP.jeffreys(f.Poisson()).update([1, 2], groups=pd.Series([7, 8], name="chain"))
    assert ppl.to_arviz(KEY, posterior, draws=5)["posterior"]["chain_"].values.tolist() == [7, 8]
    with pytest.raises(TypeError, match="posterior must be a JCP"):
        ppl.to_arviz(KEY, MCMC(NUTS(lambda: None), num_warmup=1, num_samples=1))


def test_a_probability_keeps_both_tails_of_its_log_odds():
    law, u = ppl.distribution(JCP(f.Bernoulli(), -0.45, -0.9)), np.array([-60.0, 30.0, 60.0])
    exact = -0.05 * (np.logaddexp(0, u) + np.logaddexp(0, -u)) - special.betaln(0.05, 0.05)
    assert_allclose(law.log_prob(u[:, None]), exact, rtol=1e-12)
    beyond = np.mean(law.sample(KEY, (20_000,)) > 60)
    assert_allclose(beyond, special.betainc(0.05, 0.05, special.expit(-60)), atol=4e-3)
