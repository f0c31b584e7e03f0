"""Data that are nearly tied, far from zero, in odd units, across ±π, or huge in number."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from jaxjcp import JCP, ImproperError
from jaxjcp import families as f

SPREAD = np.array([-0.5, -0.25, 0.0, 0.125, 0.625])
LEVELS = np.array([1e-9, 0.025, 0.5, 0.975])


@pytest.fixture(autouse=True)
def _digits():
    with mpmath.workdps(60):
        yield


def in_pieces(family, x):
    return JCP.jeffreys(family).update(x[3:]).update(x[0]).update(x[1:3])


def variance_of(values):
    mean = sum(values) / len(values)
    return float(sum((v - mean) ** 2 for v in values) / len(values))


@pytest.mark.parametrize(("centre", "unit"), [(1e9, 0.1), (-3e-40, 1e-50), (1e62, 1e50)])
@pytest.mark.slow
def test_normal(centre, unit):
    x = centre + unit * SPREAD
    scale = variance_of(list(map(mpmath.mpf, x))) ** 0.5
    posterior = in_pieces(f.Normal(), x)
    assert_allclose(posterior.jmap()["scale"], scale, rtol=1e-13)
    assert_allclose(posterior.std()["loc"], scale / 3**0.5, rtol=1e-13)
    exact = scale * np.sqrt(5 / stats.chi2.isf(LEVELS, 5))
    assert_allclose(posterior.quantile(LEVELS)["scale"], exact, rtol=1e-9)
    assert_allclose(posterior.mean(lambda p: (p["scale"] / scale) ** 2), 5 / 3, rtol=1e-8)
    assert_allclose(posterior.map()["scale"], scale * (5 / 7) ** 0.5, rtol=1e-8)

    params = {"loc": x[1], "scale": scale}
    offset = float(mpmath.mpf(x[1]) - sum(map(mpmath.mpf, x)) / 5)
    exact = (
        stats.norm.logpdf(offset, 0, scale / 5**0.5) + stats.chi2.logpdf(5, 5) + np.log(10 / scale)
    )
    assert_allclose(posterior.log_prob(params), exact, rtol=1e-10)
    assert_allclose(f.Normal().log_prob(params, x), stats.norm.logpdf(x, x[1], scale), rtol=1e-12)
    assert_allclose(f.Normal().fisher_information(params) * scale**2, np.diag([1, 2]), atol=1e-12)
    assert_allclose(JCP.centered(f.Normal(), params, 3.0).jmap()["scale"], scale, rtol=1e-13)


def test_squares_that_underflow_are_not_ties():
    assert in_pieces(f.Normal(), 1e-170 * SPREAD).diagnose().label == "undecided"
    with pytest.raises(ValueError, match="range"):
        JCP.jeffreys(f.Weibull(50)).update([1e-8, 2e-8])


@pytest.mark.parametrize("centre", [1e9, 1e-200])
def test_log_normal(centre):
    x = centre * (1 + 1e-10 * SPREAD)
    exact = variance_of([mpmath.log(v) for v in x]) ** 0.5
    assert_allclose(in_pieces(f.LogNormal(), x).jmap()["scale"], exact, rtol=1e-12)


@pytest.mark.parametrize("centre", [1e7, 1e-100])
@pytest.mark.parametrize(("family", "power"), [(f.Gamma, 1), (f.InverseGamma, -1)])
@pytest.mark.slow
def test_gamma(family, power, centre):
    """At so small a spread the law is normal, and both parameters are chi-squared."""
    x = centre * (1 + 1e-9 * SPREAD)
    z = [mpmath.mpf(v) ** power for v in x]
    mean = sum(z) / 5
    shape = float(1 / (2 * (mpmath.log(mean) - sum(map(mpmath.log, z)) / 5)))
    posterior = in_pieces(family(), x)
    for name, top in {"concentration": shape, "rate": shape / float(mean)}.items():
        assert_allclose(posterior.jmap()[name], top, rtol=1e-12)
        assert_allclose(posterior.std()[name], top * 0.4**0.5, rtol=1e-8)
        assert_allclose(
            posterior.quantile(LEVELS[1:])[name], top * stats.chi2.ppf(LEVELS[1:], 5) / 5, rtol=1e-8
        )


@pytest.mark.parametrize(
    "x", [0.3 + 1e-9 * SPREAD, 1e-30 * (1 + 1e-7 * SPREAD), 1 - 2.0**-20 + 2.0**-46 * SPREAD]
)
@pytest.mark.slow
def test_beta(x):
    mean, variance = sum(map(mpmath.mpf, x)) / 5, variance_of(list(map(mpmath.mpf, x)))
    total = mean * (1 - mean) / variance
    table = in_pieces(f.Beta(), x).summary()
    tops = np.array([total * mean, total * (1 - mean)], float)
    assert_allclose(table["jmap"], tops, rtol=2e-7)  # the skewness of the data is of that order
    assert_allclose(table["sd"], table["jmap"] * 0.4**0.5, rtol=1e-8)
    assert_allclose(table["lower"], table["jmap"] * stats.chi2.ppf(0.025, 5) / 5, rtol=1e-8)


@pytest.mark.parametrize(
    "x",
    [
        np.array([[1e-200, 0.5], [1e-30, 1e-3], [0.9, 1e-80], [0.2, 0.3], [1e-9, 1e-9]]),
        np.array([0.25, 0.125]) + 2.0**-28 * np.column_stack([SPREAD, SPREAD[::-1] ** 2]),
    ],
)
def test_dirichlet_solves_the_likelihood_equations(x):
    x = np.column_stack([x, 1 - x.sum(axis=1)])
    found = np.asarray(in_pieces(f.Dirichlet(3), x).jmap()["concentration"])
    logs = [sum(map(mpmath.log, column)) / 5 for column in x.T]
    exact = mpmath.findroot(
        lambda *a: [
            mpmath.digamma(v) - mpmath.digamma(sum(a)) - m for v, m in zip(a, logs, strict=True)
        ],
        list(found),
        tol=1e-50,
    )
    assert_allclose(found, [float(v) for v in exact], rtol=1e-11)


@pytest.mark.slow
def test_angles_across_the_cut_and_on_other_turns():
    turns = 2.0**-30 * SPREAD
    x = np.where(turns > 0, turns - np.pi, turns + np.pi) + 2.0**-32
    turns += (turns > 0) * 2 * np.sin(np.pi)  # float64's π falls short
    posterior = in_pieces(f.VonMises(), x)
    assert_allclose(posterior.jmap()["concentration"], 1 / turns.var(), rtol=1e-12)
    assert_allclose(posterior.jmap()["loc"], 2.0**-32 - np.pi, rtol=1e-15)
    assert_allclose(posterior.std()["loc"], turns.std() / 3**0.5, rtol=1e-8)
    wide = in_pieces(f.VonMises(), 3 + SPREAD).summary()
    moved = in_pieces(f.VonMises(), 3 + SPREAD + 2 * np.pi * np.array([0, -1, 3, 0, 1])).summary()
    assert_allclose(moved.iloc[:, :-1], wide.iloc[:, :-1], rtol=1e-9)


def test_angles_that_balance_have_no_direction():
    posterior = JCP.jeffreys(f.VonMises()).update(np.pi / 2 * np.arange(4))
    assert_array_equal(list(posterior.jmap().values()), [np.nan, 0.0])
    assert_allclose(posterior.std()["loc"], np.pi / 3**0.5, rtol=1e-8)


@pytest.mark.parametrize(
    ("family", "x"),
    [
        *(
            (family(), [0.7] * 7)
            for family in (f.Normal, f.LogNormal, f.Gamma, f.InverseGamma, f.Beta)
        ),
        (f.VonMises(), [np.pi, -np.pi, 3 * np.pi, np.pi, np.pi]),
        (f.VonMises(), [1.0, 1 + 2 * np.pi, 1.0, 1 - 4 * np.pi, 1.0]),
        (f.Dirichlet(3), [[0.1, 0.2, 0.7]] * 7),
        (f.Dirichlet(3), np.float32([[0.1, 0.2, 0.7]] * 7)),
        (f.Pareto(0.3), [0.3] * 5),
    ],
    ids=str,
)
@pytest.mark.slow
def test_ties_are_exact(family, x):
    posterior = in_pieces(family, np.array(x))
    assert posterior.diagnose().label == "improper"
    with pytest.raises(ImproperError, match="tied"):
        posterior.jmap()


def test_huge_counts_and_boundaries():
    successes, n = np.array([0, 7, 1e8, 3e7, 1, 4e11]), np.array([7, 7, 1e8, 1e8, 1e8, 1e12])
    posterior = JCP.jeffreys(f.Bernoulli()).update_statistics(successes[:, None], n)
    law = stats.beta(successes + 0.5, n - successes + 0.5)
    assert_allclose(posterior.jmap()["probs"], successes / n, rtol=4e-16)
    assert_array_equal(posterior.reparameterize("logits").jmap()["logits"][:2], [-np.inf, np.inf])
    points = posterior.quantile(LEVELS)["probs"]
    assert_allclose(points, law.ppf(LEVELS[:, None]), rtol=1e-10)
    assert_allclose(posterior.cdf({"probs": points})["probs"], law.cdf(points), atol=1e-8)
    assert_allclose(posterior.std()["probs"], law.std(), rtol=1e-12)
    assert_allclose(posterior.log_prob({"probs": points[2]}), np.log(law.pdf(points[2])), atol=1e-8)

    posterior = JCP.jeffreys(f.Poisson()).update_statistics(successes[:, None], n)
    assert_allclose(posterior.jmap()["rate"], successes / n, rtol=4e-16)
    points = posterior.quantile(LEVELS[1:])["rate"]
    assert_allclose(points * n, special.gammaincinv(successes + 0.5, LEVELS[1:, None]), rtol=1e-10)
    assert_allclose(posterior.mean(lambda p: p["rate"]), (successes + 0.5) / n, rtol=1e-8)


def test_weights_that_round_leave_no_stray_count():
    posterior = JCP.jeffreys(f.Binomial(7)).update([7] * 10, weights=np.linspace(0.1, 0.7, 10))
    assert posterior.jmap()["probs"] == 1


@pytest.mark.parametrize(
    ("family", "params"),
    [
        (f.Gamma(), {"concentration": 2.5, "rate": 1e-8}),
        (f.Gamma(rate=1e8), {"concentration": 0.01}),
        (f.Beta(), {"concentration1": 0.3, "concentration0": 40.0}),
        (f.Beta(concentration0=2.0), {"concentration1": 1e9}),
        (f.VonMises(), {"loc": 3.0, "concentration": 0.5}),
        (f.VonMises(loc=1.0), {"concentration": 1e12}),
        (f.CurvedNormal(), {"theta": 1e-8}),
        (f.InverseGaussian(lam=3.0).reparameterize("drift"), {"psi": 2.0}),
        (f.HyperbolicSecant(), {"tilt": -1.5}),
        (f.LogisticRegression([[1, 2020], [1, 2021], [1, 2023]]), {"coefficients": [-1010.0, 0.5]}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_after_ten_billion_observations_the_posterior_is_normal(family, params):
    posterior = JCP.centered(family, params, 1e10)
    information = np.asarray(family.fisher_information(params))
    covariance = np.linalg.inv(information) / 1e10
    table = posterior.summary()
    assert_allclose(table["jmap"], np.hstack(list(params.values())), rtol=1e-8)
    assert_allclose(table["sd"], np.sqrt(np.diag(covariance)), rtol=1e-7)
    assert_allclose(
        (table["upper"] - table["lower"]) / table["sd"], 2 * special.ndtri(0.975), rtol=1e-6
    )
    exact = -np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    assert_allclose(posterior.log_prob(params), exact, atol=1e-7, rtol=0)


def test_the_betas_top_is_right_or_refused_over_forty_decades():
    rng = np.random.default_rng(0)
    logs = rng.uniform(-25, 25, (3000, 1)) + rng.uniform(-12, 12, (3000, 2))
    family, exact = f.Beta(), np.exp(logs)
    prior = JCP.centered(family, dict(zip(family.names, exact.T, strict=True)), 5.0)
    found = np.column_stack(list(prior.jmap().values()))
    answered = ~np.isnan(found).any(axis=1)
    assert answered[(exact > 1e-5).all(axis=1)].all()
    np.testing.assert_allclose(found[answered], exact[answered], rtol=1e-8)
