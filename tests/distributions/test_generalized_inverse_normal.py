"""The generalized inverse normal law against mpmath, and as the JCP of two families."""

import itertools

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jaxjcp import JCP, families
from jaxjcp.distributions import GeneralizedInverseNormal

KEY = jax.random.key(0)
SCALE = 0.7
ROWS = [
    *itertools.product([1.01, 3.01, 1e6], [-1e6, -3.0, 1e-9, 1e6]),
    (1.5, 0.0),
    (2.01, 6.0),
    (40.0, 0.1),
]
POWER, PULL = np.array(ROWS).T
LEVELS = np.array([1e-30, 0.01, 0.4, 0.9, 1 - 1e-12])[:, None]
both = pytest.mark.parametrize("positive", [False, True])


def mass(a, m, low=0, high=mp.inf):
    """∫ u^(a - 1) exp(-(u - m)²/2) du, by Taylor's series near 0 and quadrature beyond."""
    peak = (m + mp.sqrt(m * m + 4 * (a + 1))) / 2
    width = peak / mp.sqrt(peak**2 + a + 1)
    small, total = 1 / (8 + 8 * abs(m)), 0
    if low < small and a < 100:
        before, term = 0, mp.exp(-m * m / 2)
        for n in range(30):
            total += term * (min(high, small) ** (a + n) - low ** (a + n)) / (a + n)
            before, term = term, (m * term - before) / (n + 1)
        low = small
    if low >= high:
        return total

    def log_kernel(u):
        return (a - 1) * mp.log(u) - (u - m) ** 2 / 2

    top = min(max(peak, low), high)
    cuts = {top + width * k for k in (-40, -12, -4, -1, 0, 1, 4, 12, 40)} | {8 * small, 64 * small}
    high = min(high, top + 120 * width)
    cuts, height = [low, *sorted(u for u in cuts if low < u < high), high], log_kernel(top)
    inner = mp.quad(lambda u: mp.exp(log_kernel(u) - height), cuts, method="gauss-legendre")
    return total + inner * mp.exp(height)


def moment(k, power, loc, scale, positive):
    """The kth moment times the normalizer of u = 1 / (scale x)."""
    a, m = mp.mpf(power) - 1 - k, mp.mpf(loc) / scale
    return (mass(a, m) + (0 if positive else (-1) ** k * mass(a, -m))) / mp.mpf(scale) ** k


def log_kernel(power, loc, scale, x):
    power, loc, scale, x = map(mp.mpf, (power, loc, scale, x))
    return mp.log(scale) - power * mp.log(abs(scale * x)) - ((1 / x - loc) / scale) ** 2 / 2


def lower_mass(power, loc, scale, positive, x):
    a, m, u = mp.mpf(power) - 1, mp.mpf(loc) / scale, 1 / abs(mp.mpf(x) * scale)
    if x < 0:
        return mass(a, -m, high=u)
    return mass(a, m, low=u) + (0 if positive else mass(a, -m))


@pytest.fixture(autouse=True)
def _digits():
    with mp.workdps(32):
        yield


@both
@pytest.mark.slow
def test_values(positive):
    law = GeneralizedInverseNormal(POWER, SCALE * PULL, SCALE, positive=positive)
    quantiles = np.asarray(law.icdf(LEVELS))
    # With power 1.01, a thousandth of the mass lies beyond the greatest float.
    x = np.clip(quantiles, -1e300, 1e300)
    cdf, log_prob = np.asarray(law.cdf(x)), np.asarray(law.log_prob(x))
    means, variances = np.asarray(law.mean), np.asarray(law.variance)
    for i, (power, pull) in enumerate(ROWS):
        args = power, SCALE * pull, SCALE, positive
        total = moment(0, *args)
        for j, (q,) in enumerate(LEVELS):
            exact = lower_mass(*args, x[j, i]) / total
            log_density = log_kernel(*args[:3], x[j, i]) - mp.log(total)
            assert_allclose(cdf[j, i], float(exact), rtol=1e-10)
            assert_allclose(log_prob[j, i], float(log_density), rtol=0, atol=1e-10)
            if x[j, i] == quantiles[j, i]:
                assert abs(exact - q) < 1e-10 * mp.exp(log_density) * abs(x[j, i])
            else:
                assert (q - exact) * x[j, i] > 0
        mean = moment(1, *args) / total if power > 2 else np.inf if positive else np.nan
        variance = moment(2, *args) / total - mean**2 if power > 3 else np.inf
        assert_allclose([means[i], variances[i]], [float(mean), float(variance)], rtol=1e-10)


@both
@pytest.mark.slow
def test_gradient(positive):
    def found(point):
        return GeneralizedInverseNormal(*point[:3], positive=positive).log_prob(point[3])

    def exact(*point):
        return log_kernel(*point) - mp.log(moment(0, *point[:3], positive))

    points = np.array(
        [[1.01, 2, 0.7, 5], [3, 0, 2, 0.4], [1e6, -1, 1, 1.001e-3], [2, 1e6, 1, 1.000001e-6]]
    )
    for point, slopes in zip(points, jax.jit(jax.vmap(jax.grad(found)))(points), strict=True):
        with mp.workdps(45):
            steps = np.eye(4) * mp.mpf("1e-22")
            expected = [(exact(*(point + h)) - exact(*(point - h))) / (2 * h.sum()) for h in steps]
        assert_allclose(slopes, np.array(expected, float), rtol=1e-10, atol=1e-13)


@both
def test_draws(positive):
    law = GeneralizedInverseNormal(POWER, SCALE * PULL, SCALE, positive=positive)
    draws = np.asarray(law.sample(KEY, (20_000,)))
    assert np.all(law.support(draws))
    counts = (draws < np.asarray(law.icdf(LEVELS))[1:4, None]).sum(axis=1)
    assert np.all(np.abs(stats.norm.ppf(stats.binom.cdf(counts, len(draws), LEVELS[1:4]))) < 4)


def test_ends_and_invalid_parameters():
    with pytest.raises(ValueError, match="invalid power"):
        GeneralizedInverseNormal(1, 0, 1)
    parameters = [3, 1, 2, 2], [0, 0, np.inf, 0], [1, 1, 1, 0]
    law = GeneralizedInverseNormal(*parameters, validate_args=False)
    x = np.array([[-np.inf, -1e-300, 0, 1e-300, np.inf, np.nan]]).T
    found = np.array([law.cdf(x), law.log_prob(x)])
    expected = [0, 0.5, 0.5, 0.5, 1, np.nan], [-np.inf] * 5 + [np.nan]
    assert_allclose(found[..., 0], expected, rtol=1e-15)
    assert np.isnan(found[..., 1:]).all()


def assert_same(law, prior, name):
    x = np.array([0.4, 1.0, 6.0])
    assert_allclose(law.log_prob(x), prior.log_prob({name: x}), rtol=0, atol=1e-8)
    assert_allclose(law.cdf(x), prior.cdf({name: x})[name], rtol=0, atol=1e-8)
    assert_allclose(law.mean, prior.mean()[name], rtol=1e-8)


def test_it_is_the_jcp_of_the_standard_inverse_gaussian():
    alpha, beta = np.array([0.5, 2.0, 30.0]), np.array([-1.0, 0.0, 8.0])
    prior = JCP(families.InverseGaussian(lam=1.0), alpha[:, None], beta)
    law = GeneralizedInverseNormal(np.full(3, 1.5), beta / alpha, alpha**-0.5, positive=True)
    assert_same(law, prior, "mu")


def test_it_is_conjugate_to_the_curved_normal():
    power, loc, scale, x = np.array([1.5, 3.0, 9.0]), np.full(3, -0.3), np.full(3, 0.8), 1.7
    prior = JCP(families.CurvedNormal(), np.column_stack([loc / scale**2, scale**-2]), power - 1)
    assert_same(GeneralizedInverseNormal(power, loc, scale, positive=True), prior, "theta")
    variance = 1 / (scale**-2 + x**2)
    updated = power + 1, variance * (loc / scale**2 + x), variance**0.5
    assert_same(GeneralizedInverseNormal(*updated, positive=True), prior.update(x), "theta")
