"""The samplers at the extremes, against each law's own cdf, which is checked against mpmath."""

import math

import jax
import numpy as np
import pytest
from scipy import stats

from jaxjcp import distributions as laws

KEY, DRAWS, INF = jax.random.key(0), 10_000, math.inf
PARAMETERS = {
    "Gamma": [(0.03, 2), (2.5, 3), (1e15, 1e-3)],
    "InverseGamma": [(0.03, 2), (2.5, 3), (1e15, 1e-3)],
    "Beta": [(0.03, 2), (2, 5), (1e15, 3e15), (2, 1e15)],
    "InverseGaussian": [(2, 5), (1, 1e-12), (1, 1e16), (INF, 2)],
    "HyperbolicSecant": [(0,), (0.7,), (-1.57079632,)],
    "VonMises": [(0, 0), (0, 1e-9), (0, 0.3), (0, 4), (0, 1e15), (2, 1e4)],
    "Normal": [(1, 2)],
    "LogNormal": [(1, 2)],
    "Exponential": [(3,)],
    "Weibull": [(2, 0.05), (2, 1e9)],
    "Pareto": [(2, 3)],
    "Laplace": [(1, 2)],
    "Poisson": [(0,), (0.2,), (9.9,), (10,), (37.5,), (1e8,), (1e15,)],
    "Bernoulli": [(0.4,), (INF,), (-INF,)],
    "Binomial": [(0.4, 7), (0, 20), (-2, 300), (33, 1e15), (0.3, 1e15), (INF, 5), (0, 0)],
    "Geometric": [(0.4,), (-33,), (INF,)],
    "NegativeBinomial": [(2.5, 0.4), (1e-3, 9), (1e15, 0), (3, 30), (2, -INF)],
    "Categorical": [([0.2, 0, 0.5, 0.3],)],
}


def assert_uniform(law, draws):
    levels = np.asarray(law.cdf(draws))
    if law.is_discrete:
        assert draws.dtype == np.int64
        levels = levels - np.random.default_rng(0).random(draws.shape) * np.exp(law.log_prob(draws))
    assert stats.kstest(levels, "uniform").pvalue.min() > 1e-4


@pytest.mark.parametrize("name", PARAMETERS)
@pytest.mark.slow
def test_draws_follow_the_law(name):
    law = getattr(laws, name)(*zip(*PARAMETERS[name], strict=True))
    draws = law.sample(KEY, (DRAWS,))
    assert draws.shape == (DRAWS, len(PARAMETERS[name]))
    assert_uniform(law, draws)


def test_multinomial_with_a_traced_count():
    probs, counts = np.array([0.2, 0.0, 0.5, 0.3, 0.0]), np.array([6, 10**15])
    draws = jax.jit(lambda n: laws.Multinomial(probs, n).sample(KEY, (DRAWS,)))(counts)
    assert (draws.sum(-1) == counts).all()
    assert not draws[..., probs == 0].any()
    chances = probs[probs > 0]
    law = laws.Binomial(np.log(chances / (1 - chances)), counts[:, None])
    assert_uniform(law, draws[..., probs > 0])


def test_dirichlet_draws_stay_inside():
    a = np.array([[2, 3, 4], [1e-6, 2e-6, 1e-6]])
    draws = np.asarray(laws.Dirichlet(a).sample(KEY, (DRAWS,)))
    assert ((draws > 0) & (draws < 1)).all()
    assert stats.kstest(draws[:, 0, 1], stats.beta(3, 6).cdf).pvalue > 1e-4
    np.testing.assert_allclose(draws[:, 1].mean(0), [0.25, 0.5, 0.25], atol=0.02)


@pytest.mark.parametrize("name", ["Gamma", "InverseGamma"])
def test_tiny_shapes_give_positive_finite_draws(name):
    law = getattr(laws, name)([1e-6, 1e-3, 1e-2], [1, 1, 1])
    draws = law.sample(KEY, (DRAWS,))
    assert ((draws > 0) & (draws < INF)).all()


def test_a_draw_does_not_depend_on_how_many_follow():
    law = laws.Poisson(50)
    np.testing.assert_array_equal(law.sample(KEY, (20,)), law.sample(KEY, (500,))[:20])


def test_counts_that_cannot_be_given_are_minus_one():
    law = laws.Poisson([-1, math.nan, INF, 1e19, 1e30, 1e300, -1e15], validate_args=False)
    assert (law.sample(KEY, (DRAWS,)) == -1).all()
