"""Families and data that the rule was not built around, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.distributions import constraints
from scipy import integrate, special, stats

from jaxjcp import JCP, ExponentialFamily, ImproperError, NumericalError, Parameterization, families
from tests import declared

LEVELS = np.array([1e-10, 0.025, 0.5, 0.975, 1 - 1e-6])


def assert_law(posterior, name, law):
    assert_allclose(posterior.mean()[name], law.mean(), rtol=1e-8)
    assert_allclose(posterior.std()[name], law.std(), rtol=1e-8)
    points = law.ppf(LEVELS.reshape(-1, *[1] * len(posterior.batch_shape)))
    assert_allclose(posterior.quantile(LEVELS)[name], points, rtol=1e-8)
    assert_allclose(posterior.cdf({name: points})[name], law.cdf(points), atol=1e-8)


def test_poisson():
    total, n = np.array([0, 1, 40, 1e5, 3]), np.array([3, 1, 10, 2, 1e6])
    posterior = JCP.jeffreys(declared.poisson()).update_statistics(total[:, None], n)
    law = stats.gamma(total + 0.5, scale=1 / n)
    assert_law(posterior, "rate", law)
    assert_allclose(posterior.log_prob({"rate": law.mean()}), law.logpdf(law.mean()), atol=1e-8)
    assert_allclose(posterior.jmap()["rate"], total / n, rtol=1e-8)
    assert_allclose(posterior.map()["rate"], np.where(total, total - 0.5, np.nan) / n, rtol=1e-8)


def test_bernoulli_with_all_successes_or_none():
    successes = np.array([0, 3, 7])
    posterior = JCP.jeffreys(declared.bernoulli()).update(np.arange(7)[:, None] < successes)
    assert_array_equal(posterior.is_proper(), True)
    assert_allclose(posterior.jmap()["probs"], successes / 7)
    law = stats.beta(successes + 0.5, 7.5 - successes)
    table = posterior.summary()
    assert_allclose(table["mean"], law.mean(), rtol=1e-8)
    assert_allclose(table["upper"], law.ppf(0.975), rtol=1e-8)
    logits = posterior.reparameterize("natural")
    assert_allclose(logits.jmap()["theta"][:, 0], [-np.inf, np.log(3 / 4), np.inf])
    exact = special.digamma(successes + 0.5) - special.digamma(7.5 - successes)
    assert_allclose(logits.mean()["theta"][:, 0], exact, rtol=1e-8)


@pytest.mark.parametrize(("n", "loc", "scale"), [(5, 3, 2), (30, -1e-8, 1e-8), (400, 5e9, 1e8)])
@pytest.mark.slow
def test_normal(n, loc, scale):
    x = np.random.default_rng(n).normal(loc, scale, n)
    posterior = JCP.jeffreys(declared.normal()).update(x)
    assert_law(posterior, "loc", stats.t(n, x.mean(), x.std() / np.sqrt(n)))
    assert_allclose(list(posterior.jmap().values()), [x.mean(), x.std()], rtol=1e-8)
    assert_allclose(posterior.map()["scale"], x.std() * np.sqrt(n / (n + 2)), rtol=1e-8)
    theta = posterior.reparameterize("natural").mean()["theta"]
    assert_allclose(theta, np.array([x.mean(), -0.5]) / x.var(), rtol=1e-8)


def test_normal_far_from_zero_is_right_or_refused():
    x = np.random.default_rng(0).normal(size=(10, 1)) + 10.0 ** np.arange(10)
    table = JCP.jeffreys(declared.normal()).update(x).summary().xs("scale", level="parameter")
    exact = np.sqrt(stats.invgamma.median(5, scale=5 * x.var(axis=0)))
    answered = table["median"].notna().to_numpy()
    assert answered[:3].all()
    assert_allclose(table["median"][answered], exact[answered], rtol=1e-8)
    assert_allclose(table["jmap"].dropna(), x.std(axis=0)[table["jmap"].notna()], rtol=1e-8)
    assert "improper" not in set(table["status"])


def test_heavy_tails():
    """With two observations, loc is Student's t on two degrees of freedom."""
    posterior = JCP.jeffreys(declared.normal()).update([1.0, 4.0])
    found = posterior.mean(lambda p: {k: p["loc"] ** k for k in (1, 2, 3, 4)})
    assert_allclose([found[k] for k in (1, 2, 3, 4)], [2.5, np.inf, np.nan, np.inf], rtol=1e-8)


@pytest.mark.parametrize("n", [5, 30, 1000])
def test_a_divergence_far_below_the_peak_is_found(n):
    x = np.random.default_rng(n).gamma(3.0, size=n)
    posterior = JCP.jeffreys(declared.gamma()).update(x)
    assert posterior.mean(lambda p: p["concentration"] / p["rate"]) == np.inf
    assert posterior.diagnose(lambda p: p["concentration"] / p["rate"]).label == "divergent"


def test_gamma_propriety_needs_more_than_an_interior_mean():
    beta = np.array([0.0, 0.2, 0.45, 0.5, 0.6, 1.0, 3.0, 3.0])
    alpha = beta[:, None] * np.array([[0.3, 2.0]] * 7 + [[0.8, 2.0]])
    labels = JCP(declared.gamma(), alpha, beta).diagnose().label
    assert_array_equal(labels[[0, 7]], "improper")
    assert set(labels[1:4]) <= {"improper", "undecided"}
    assert labels[4] != "improper"
    assert set(labels[5:7]) <= {"ok", "inaccurate"}


def test_nearly_tied_data_are_undecided_and_not_improper():
    x = [9999999.5, 9999999.75, 10000000.0, 10000000.125, 10000000.625]
    posterior = JCP.jeffreys(declared.gamma()).update(x)
    assert not posterior.is_proper()
    for question in (posterior.std, posterior.log_normalizer, posterior.jmap):
        with pytest.raises(NumericalError):
            question()
    with pytest.raises(ImproperError, match="tied"):
        JCP.jeffreys(declared.gamma()).update([0.7] * 3).jmap()


@pytest.mark.slow
def test_categorical_on_a_simplex():
    family = ExponentialFamily(
        lambda theta: jnp.logaddexp(0.0, jnp.logaddexp(theta[0], theta[1])),
        statistic=lambda x: jnp.array([x == 0, x == 1]),
        dimension=2,
    ).reparameterize(
        Parameterization(
            {"probs": constraints.simplex},
            lambda p: jnp.log(p["probs"][:2] / p["probs"][2]),
            shapes={"probs": (3,)},
        )
    )
    counts = np.array([4, 9, 6])
    posterior = JCP.jeffreys(family).update([0, 1, 2], weights=counts)
    law, point = stats.dirichlet(counts + 0.5), np.array([0.2, 0.5, 0.3])
    assert_allclose(posterior.covariance(), law.cov()[:2, :2], rtol=1e-7)
    assert_allclose(posterior.log_prob({"probs": point}), law.logpdf(point), atol=1e-8)
    assert_allclose(family.fisher_information({"probs": point}), np.diag([5, 2]) + 1 / 0.3)
    table = posterior.summary()
    assert_allclose(table["jmap"], counts / 19, rtol=1e-8)
    assert_allclose(table["lower"], stats.beta.ppf(0.025, counts + 0.5, 20 - counts), rtol=1e-8)


@pytest.mark.slow
def test_three_parameters():
    """A normal pair with a common variance: each location is Student's t on 2n degrees."""
    family = ExponentialFamily(
        lambda t: -(t[0] ** 2 + t[1] ** 2) / (4 * t[2]) - jnp.log(-2 * t[2]),
        statistic=lambda x: jnp.append(x, x @ x),
        domain=[declared.REAL, declared.REAL, declared.NEGATIVE],
        event_shape=(2,),
    ).reparameterize(
        Parameterization(
            {"variance": declared.POSITIVE, "loc": constraints.real_vector},
            lambda p: jnp.append(p["loc"], -0.5) / p["variance"],
            shapes={"loc": (2,)},
        )
    )
    x = np.random.default_rng(3).normal([1.0, -20.0], 3.0, (6, 2))
    table, squares = JCP.jeffreys(family).update(x).summary(), 6 * x.var(axis=0).sum()
    laws = [stats.invgamma(6, scale=squares / 2)]
    laws += [stats.t(12, mean, np.sqrt(squares / 72)) for mean in x.mean(axis=0)]
    assert list(table.index) == ["variance", "loc[0]", "loc[1]"]
    exact = [[law.mean(), law.std(), law.ppf(0.025)] for law in laws]
    assert_allclose(table[["mean", "sd", "lower"]], exact, rtol=1e-8)


def test_log_series_has_a_tail_that_falls_only_as_a_power_of_a_logarithm():
    family = ExponentialFamily(
        lambda t: jnp.log(-jnp.log(-jnp.expm1(t[0]))), lambda x: x, [declared.NEGATIVE]
    )
    x = np.array([1, 4, 2, 9, 1, 1, 3, 17])

    def density(y, power):
        p = -np.expm1(-y)
        return p ** (x.sum() - 0.5 + power) * y ** (-len(x) - 1) * np.sqrt(y - p)

    mass, first = (
        integrate.quad(density, 0, np.inf, (k,), epsabs=0, epsrel=1e-12)[0] for k in (0, 1)
    )
    mean = JCP.jeffreys(family).update(x).mean(lambda p: jnp.exp(p["theta"][0]))
    assert_allclose(mean, first / mass, rtol=1e-8)


def test_two_distant_modes_are_never_taken_for_one():
    """N(η², 1) cannot tell η from -η."""
    family = ExponentialFamily(lambda t: t @ t / 2, dimension=2).reparameterize(
        Parameterization({"eta": declared.REAL}, lambda p: [p["eta"] ** 2, 1e-9 * p["eta"]])
    )
    n = np.array([1.0, 10.0, 1e3, 1e5])
    prior = JCP(family, n[:, None] * np.array([9.0, 0.0]), n)
    below = np.asarray(prior.cdf({"eta": 0.0})["eta"])
    assert_allclose(below[~np.isnan(below)], 0.5, atol=1e-3)
    assert not np.any(np.abs(prior.mean()["eta"]) > 1e-2)


def test_a_moment_that_turns_upward_just_before_it_overflows():
    x = np.exp(np.linspace(-1, 1, 1000))[:, None]
    weights = np.arange(1000)[:, None] % [200, 20, 10, 1] == 0
    posterior = JCP.jeffreys(families.LogNormal()).update(x + 0 * weights, weights=weights)
    means = posterior.mean(lambda p: jnp.exp(p["loc"] + p["scale"] ** 2 / 2))
    assert not np.isfinite(means).any()
    assert means[1] == np.inf
    rate = JCP(families.Exponential(), 2.0, 30.0)
    assert_allclose(rate.mean(lambda p: jnp.exp(p["rate"])), 2.0**30, rtol=1e-8)
