"""Large batches are interpolated. Every element must still meet the tolerance."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from jaxjcp import JCP, ConjugatePrior, ExponentialFamily, Parameterization, measures
from jaxjcp import families as f
from jaxjcp.numerics.interpolation import Values, interpolate
from tests import declared

RNG = np.random.default_rng(0)


def fitted(fn, points, rtol=1e-8):
    spent = []

    def evaluate(nodes, rtol):
        spent.append(len(nodes))
        values = fn(nodes)
        return Values(values, 0 * values, np.zeros(values.shape[1], bool))

    found = interpolate(evaluate, points, 0 * points, [np.arange(len(points))], rtol)
    for rows, values, _ in found:
        assert_allclose(values, fn(points[rows]), rtol=rtol)
    assert sum(spent) <= len(points) / 3
    return sum(len(rows) for rows, _, _ in found) / len(points), sum(spent)


def test_smooth_functions_cost_few_evaluations():
    share, spent = fitted(
        lambda x: np.c_[np.logaddexp(*x.T), np.exp(x[:, 0] * 9), x[:, 0] - np.sin(x[:, 1])],
        RNG.normal(size=(20_000, 2)) / 2,
    )
    assert share > 0.98
    assert spent < 1000


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: 1 + np.abs(x - 0.3),
        lambda x: 2.0 + (x > 0.3),
        lambda x: 1 / (x - 0.3),
        lambda x: np.where(x > 0.3, np.nan, 2 + x),
    ],
    ids=["kink", "step", "pole", "failure"],
)
def test_what_is_not_smooth_is_left_out(fn):
    assert 0.4 < fitted(fn, RNG.normal(size=(5000, 1)))[0] < 1


@pytest.mark.slow
def test_a_batch_that_crosses_the_limits_of_its_moments():
    """E[1/rate] is infinite for α <= 1/2, and the distribution is improper for β <= 0."""
    alpha, beta = np.exp(RNG.uniform(-1, 4, (2, 60, 100)))
    beta[0, :9], alpha[1, :9] = -1, np.nan
    prior, shape = JCP(declared.poisson(), alpha[..., None], beta), alpha + 0.5
    rate = np.where(beta > 0, beta, np.nan)
    exact = special.gammaln(shape) - shape * np.log(rate)
    assert_allclose(prior.log_normalizer(), np.where(beta < 0, np.inf, exact), atol=1e-8)
    waits = Parameterization({"wait": declared.POSITIVE}, lambda p: -jnp.log(p["wait"])[None])
    inverse = np.asarray(prior.reparameterize(waits).mean()["wait"])
    clear = np.abs(shape - 1) > 0.01
    assert_allclose(
        inverse[clear], (rate * np.where(shape > 1, 1 / (shape - 1), np.inf))[clear], 1e-8
    )
    levels = np.array([0.01, 0.5])
    exact = stats.gamma(shape, scale=1 / rate).ppf(levels[:, None, None])
    assert_allclose(prior.quantile(levels)["rate"], exact, rtol=1e-8)


def test_a_large_summary_is_that_of_its_parts():
    x = RNG.wald(1.0, 20.0, (10, 4000))
    x[:, 7] = 0.7
    posterior = JCP.jeffreys(f.InverseGaussian()).update(x)
    whole, part = posterior.summary().iloc[:1000], posterior[:500].summary()
    assert whole["status"].tolist() == part["status"].tolist()
    assert_allclose(whole.iloc[:, :-1], part.iloc[:, :-1], rtol=1e-8)


def test_a_narrow_feature_of_a_function_is_not_passed_over():
    def notch(rate):
        return 1 - jnp.exp(-(((rate - 2.25) / 0.03) ** 2))

    totals = np.round(np.linspace(1, 4, 1200) * 1e5)[:, None]
    law = stats.gamma(totals[500, 0] + 0.5, scale=1e-5)
    exact = law.expect(lambda rate: float(notch(rate)), lb=2.2, ub=2.3, epsabs=1e-12)
    found = JCP(f.Poisson(), totals, 1e5).mean(lambda p: notch(p["rate"]))
    assert_allclose(found[500], exact, rtol=1e-8)
    weight = measures.from_log_density(lambda p: notch(p["rate"]))
    assert not ConjugatePrior(f.Poisson(), totals, 1e5, weight)._batch().can_share


@pytest.mark.slow
def test_a_sharp_bend_in_a_log_partition_is_not_passed_over():
    """A normal variable plus a small multiple of a coin, far from where the grid has its nodes."""
    family = ExponentialFamily(
        lambda t: t[0] ** 2 / 2 + 1e-4 * jnp.logaddexp(0, 400 * (t[0] - 0.23)),
        lambda x: x[None],
        [declared.REAL],
    )
    prior = JCP(family, 1e6 * np.linspace(-1, 1, 3000)[:, None], 1e6)
    alone = prior[1600:2400].quantile(0.9)["theta"]
    assert_allclose(prior.quantile(0.9)["theta"][1600:2400], alone, rtol=1e-8)
