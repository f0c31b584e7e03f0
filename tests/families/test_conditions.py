"""Propriety and moments on both sides of each exact boundary."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special

from jaxjcp import JCP
from jaxjcp import families as f


@pytest.mark.parametrize(
    ("family", "proper", "improper"),
    [
        (f.Normal(), [(1, 1.001, 1), (0, 1, 1e-3)], [(1, 1, 1), (0, 1, 0), (0, -1, -1)]),
        (
            f.Gamma(),
            [(-1, 1, 0.501), (-0.001, 3, 3)],
            [(-1, 1, 0.5), (0.001, 3, 3), (-9, 0, 2), (-9, -1, 2)],
        ),
        (
            f.Beta(),
            [(-0.694, -0.694, 1), (-1, -1, 0.01)],
            [(-0.693, -0.693, 1), (-1, -1, 0), (1, -9, 1)],
        ),
        (
            f.VonMises(),
            [(0, 0, 0.01), (0.6, -0.8, 1.001)],
            [(0, 0, 0), (0.6, -0.8, 0.999), (1, 0, -2)],
        ),
        (f.VonMises(loc=1.0), [(0.1, -3), (0, -1), (9, 1)], [(0, 0), (0, 1), (-0.1, -3)]),
        (f.CurvedNormal(), [(5, 1, 0.1), (-1, 0, 1)], [(0, 0, 1), (1, 1, 0), (-1, -1, 1)]),
        (f.Gamma(rate=2.0), [(-5, 0.1), (5, 1)], [(-1, 0)]),
        (f.Beta(concentration1=2.0), [(-0.01, 0.1)], [(0, 1), (-1, 0)]),
        (f.HyperbolicSecant(), [(3, 0.1)], [(0, 0)]),
        (f.Poisson(), [(-0.499, 1e-3)], [(-0.5, 1), (1, 0)]),
        (f.Exponential(), [(1e-9, 1e-3)], [(0, 1), (1, 0)]),
        (f.Binomial(4), [(0, 0), (8.499, 2), (-0.4, -0.2)], [(8.5, 2), (-0.5, 1)]),
        (f.Geometric(), [(-0.499, 0.01)], [(0, 0), (-0.5, 1)]),
    ],
    ids=str,
)
@pytest.mark.slow
def test_propriety(family, proper, improper):
    rows = np.array(proper + improper, float)
    prior = JCP(family, rows[:, :-1], rows[:, -1])
    assert_array_equal(prior.is_proper(), np.arange(len(rows)) < len(proper))
    normalizer = prior.log_normalizer()
    assert np.isfinite(normalizer[: len(proper)]).all()
    assert_array_equal(normalizer[len(proper) :], np.inf)


@pytest.mark.parametrize(
    ("family", "params", "strengths", "pattern"),
    [
        (f.Normal(), {"loc": 1, "scale": 2}, [1, 2, 2.1], ["n+++", "..++", "...."]),
        (f.Normal().reparameterize("mean"), {"mean": [1, 5]}, [2, 4, 5], [".+++", "...+", "...."]),
        (
            f.Gamma().reparameterize("mean"),
            {"mean": [0.3, 2]},
            [1.5, 2.5, 3],
            ["n+++", ".+++", ".+.+"],
        ),
        (f.Gamma(rate=1.0).reparameterize("mean"), {"mean": [0.3]}, [1, 2, 3], ["-+", ".+", ".."]),
        (f.Geometric().reparameterize("mean"), {"mean": [3.0]}, [1, 2, 2.1], ["++", ".+", ".."]),
        (f.Weibull(0.5), {"scale": 3.0}, [2, 4, 4.1], ["++", ".+", ".."]),
        (
            f.HyperbolicSecant().reparameterize("mean"),
            {"mean": [3.0]},
            [1, 2, 3],
            ["n+", ".+", ".."],
        ),
    ],
    ids=str,
)
@pytest.mark.slow
def test_which_moments_exist(family, params, strengths, pattern):
    """Means and then standard deviations: finite (.), infinite (+, -) or without a sign (n)."""
    prior = JCP.centered(family, params, strengths)
    values = np.column_stack([*prior.mean().values(), *prior.std().values()])
    marks = np.select([np.isnan(values), values == np.inf, values == -np.inf], list("n+-"), ".")
    assert list(map("".join, marks)) == pattern


def test_the_gammas_mean_has_quantiles_after_two_observations():
    x = np.array([1.0, 3.0])
    upper = JCP.jeffreys(f.Gamma().reparameterize("mean")).update(x).quantile(0.9)["mean"][1]

    def density(log_a, beyond):
        a = np.exp(log_a)
        log = (
            a * np.log(x).sum()
            - 2 * special.gammaln(a)
            + special.gammaln(2 * a)
            - 2 * a * np.log(x.sum())
        )
        tail = special.gammainc(2 * a, x.sum() * a / upper) if beyond else 1.0
        return a * np.exp(log) * np.sqrt(a * special.polygamma(1, a) - 1) * tail

    mass, tail = (integrate.quad(density, -30, 6, (k,), epsrel=1e-12, limit=200)[0] for k in (0, 1))
    assert_allclose(tail / mass, 0.1, rtol=1e-8)


def test_limits_of_the_parameters_are_laws():
    assert_array_equal(f.Bernoulli().log_prob({"probs": [0, 0, 1]}, [0, 1, 1]), [0, -np.inf, 0])
    assert_array_equal(
        f.Categorical(3).log_prob({"probs": [0, 1, 0]}, [1, 2, 7]), [0, -np.inf, -np.inf]
    )
    assert f.Poisson().distribution({"rate": 0}).log_prob(0) == 0
    assert_allclose(f.VonMises().log_prob({"loc": 1, "concentration": 0}, 9), -np.log(2 * np.pi))
    for family, params in [
        (f.Geometric(), {"probs": 0}),
        (f.Exponential(), {"rate": 0}),
        (f.Bernoulli(), {"probs": 1.5}),
    ]:
        with pytest.raises(ValueError, match="outside the family's parameter space"):
            family.distribution(params)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: f.Normal(loc=0, scale=1), "nothing to infer"),
        (lambda: f.Gamma(rate=-1), "rate = -1.0 must be positive"),
        (lambda: f.Binomial(2.5), "whole number"),
        (lambda: f.Pareto([1, 2]), "one number"),
        (lambda: f.Dirichlet(1), "at least 2"),
        (lambda: JCP.jeffreys(f.Binomial(3)).update([1, 4]), r"x\[1\] = 4.0 .* to total_count"),
        (lambda: JCP.jeffreys(f.Poisson()).update([1, 2.5]), r"x\[1\] = 2.5 .* whole numbers"),
        (lambda: JCP.jeffreys(f.Beta()).update([0.5, 1]), r"x\[1\] = 1.0 .* 0 < x < 1"),
        (lambda: JCP.jeffreys(f.Categorical(3)).update([1, 3]), r"x\[1\] = 3.0 .* k - 1"),
        (lambda: JCP.jeffreys(f.Multinomial(2, 3)).update([[1, 2], [2, 2]]), r"x\[1\] = .* sum to"),
        (lambda: JCP.jeffreys(f.Dirichlet(2)).update([[30, 70]]), r"x\[0\] = .* sum to 1"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
