"""Large batches are interpolated. Every element must still meet the tolerance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from jaxjcp import JCP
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
    inverse = np.asarray(prior.mean(lambda p: 1 / p["rate"]))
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
