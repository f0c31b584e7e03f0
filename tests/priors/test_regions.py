"""Regions and intervals of highest density, against independent integrals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

from jaxjcp import JCP, ExponentialFamily, ImproperError, NumericalError, datasets
from jaxjcp import families as f
from tests import declared

DRIFT = f.InverseGaussian().reparameterize("drift")
SAMPLES = [datasets.repair_times(), datasets.aircraft()[1], np.array([0.3, 4.0, 1.1])]


def inverse_gaussians():
    totals = [[x.sum(), (1 / x).sum()] for x in SAMPLES]
    return JCP(DRIFT, totals, [len(x) for x in SAMPLES])


def mass_of(prior, power, level):
    """The mass where power × log λ - λQ/2 >= level(ψ), from Lambert's W and the gamma law."""
    (a, c), b = np.asarray(prior.alpha), float(prior.beta)
    log_normalizer, shape = float(prior.log_normalizer()), (b + 1) / 2

    def rate(psi):
        return (a * psi**2 - 2 * b * psi + c) / 2

    def room(psi):
        return power * np.log(power / rate(psi)) - power - level(psi) - log_normalizer

    def slice_(root):
        psi = root**2
        ends = [-power * special.lambertw(-np.exp(-1 - room(psi) / power), k).real for k in (0, -1)]
        log = special.gammaln(shape) - shape * np.log(rate(psi)) - log_normalizer
        return 2**0.5 * np.exp(log) * np.diff(special.gammainc(shape, ends))[0]

    top = b / a
    dip = room(top / 20) < 0 < room(1e-30 * top)
    sliver = (
        optimize.brentq(lambda root: room(root**2), 1e-15, (top / 20) ** 0.5, xtol=1e-15)
        if dip
        else 0.0
    )
    low = (
        0.0
        if room(1e-12 * top) > 0 and room(top / 20) > 0
        else optimize.brentq(room, top / 20 if room(top / 20) < 0 else 1e-12 * top, top, xtol=1e-15)
    )
    return (
        integrate.quad(slice_, 0, sliver, epsabs=1e-11)[0]
        + integrate.quad(
            slice_, low**0.5, optimize.brentq(room, top, 1e3 * top, xtol=1e-15) ** 0.5, epsabs=1e-10
        )[0]
    )


@pytest.mark.slow
def test_the_jhpd_has_its_mass_and_maps_onto_itself():
    batch = inverse_gaussians()
    region, by_mean = batch.jhpd(0.9), batch.reparameterize("default").jhpd(0.9)
    for prior, level in zip(batch, np.asarray(region.log_threshold), strict=True):
        assert_allclose(mass_of(prior, float(prior.beta) / 2, lambda _, c=level: c), 0.9, atol=1e-8)
    assert_allclose(by_mean.log_threshold, region.log_threshold, atol=1e-7)
    (low, high), limits = region.bounds["psi"], by_mean.bounds["mu"]
    assert_allclose((low + high)[0] / 2, batch.jmap()["psi"][0], rtol=1e-8)
    assert_array_equal([low[2], limits[1][2]], [0, np.inf])
    assert_allclose([1 / limits[1], 1 / limits[0]], [low, high], rtol=1e-7)

    psi, lam = (
        np.exp(np.random.default_rng(0).normal(size=(2, 500, 1)) / 2)
        * np.array(list(batch.jmap().values()))[:, None]
    )
    inside = region.contains({"psi": psi, "lam": lam})
    assert 0.1 < inside.mean() < 0.9
    assert_array_equal(inside, by_mean.contains({"mu": 1 / psi, "lam": lam}))


@pytest.mark.slow
def test_the_hpd_has_its_mass_and_depends_on_the_parameters():
    drift = inverse_gaussians()[0]
    regions = drift.hpd(), drift.reparameterize("default").hpd()
    for region, power in zip(regions, (-0.5, 1.5), strict=True):
        level = float(region.log_threshold) + np.log(2) / 2
        assert_allclose(
            mass_of(drift, 22.5, lambda psi, c=level, k=power: c - k * np.log(psi)), 0.95, atol=1e-8
        )
    psi = 0.99 * regions[0].bounds["psi"][0] + 0.01 * regions[0].bounds["psi"][1]
    assert 1 / psi > regions[1].bounds["mu"][1]


@pytest.mark.slow
def test_the_interval_for_the_drift_is_symmetric_and_cut_at_zero():
    batch = inverse_gaussians()
    limits, centre = batch.interval(0.95, kind="jhpd"), batch.jmap()["psi"]
    low, high = limits["psi"]
    assert_allclose(low, np.maximum(2 * centre - high, 0), atol=1e-9)
    assert low[0] > 0
    assert low[2] == 0
    for name, ends in limits.items():
        assert_allclose(np.diff(batch.cdf({name: np.array(ends)})[name], axis=0), 0.95, atol=1e-8)
    by_mean = batch.reparameterize("default").interval(0.95, kind="jhpd")
    assert_allclose([1 / by_mean["mu"][1], *by_mean["lam"]], [low, *limits["lam"]], rtol=1e-7)


@pytest.mark.slow
def test_an_hpd_set_in_pieces_is_no_interval():
    limits = inverse_gaussians()[0].interval(kind="hpd")
    assert np.isnan(limits["psi"]).all()
    assert np.isfinite(np.array(limits["lam"])).all()
    for prior in (JCP.jeffreys(f.Bernoulli()), JCP.jeffreys(f.Bernoulli()).update([1, 1])):
        with pytest.raises(NumericalError, match="in pieces, or the density is flat or unbounded"):
            prior.interval(kind="hpd")
    with pytest.raises(NumericalError, match="flat"):
        JCP.jeffreys(f.Bernoulli()).jhpd()
    with pytest.raises(ImproperError):
        JCP.jeffreys(f.Bernoulli().reparameterize("logits")).update_statistics(-1, 0).jhpd()


@pytest.mark.parametrize(("family", "origin"), [(f.Normal(), 1e6), (declared.normal(), 0.0)])
@pytest.mark.slow
def test_marginal_hpd_intervals_of_the_normal(family, origin):
    x = origin + np.array([4.25, 5.0, 5.5, 7.25])
    limits = JCP.jeffreys(family).update(x).interval(0.9, kind="hpd")
    assert_allclose(
        np.array(limits["loc"]) - x.mean(), stats.t.interval(0.9, 4, 0, x.std() / 2), rtol=1e-8
    )
    scale = np.array(limits["scale"])
    squares = 4 * x.var() / scale**2
    assert_allclose(-np.diff(stats.chi2.cdf(squares, 4)), 0.9, atol=1e-8)
    assert_allclose(np.diff(stats.chi2.logpdf(squares, 4) - 3 * np.log(scale)), 0, atol=1e-7)


def test_one_parameter_with_its_jmap_on_the_boundary():
    successes = np.array([0, 3, 10, 4e7])
    n = np.array([10, 10, 10, 1e8])
    posterior = JCP.jeffreys(f.Bernoulli()).update_statistics(successes[:, None], n)
    law, region = stats.beta(successes + 0.5, n - successes + 0.5), posterior.jhpd([0.5, 0.99])
    low, high = region.bounds["probs"]
    assert_allclose(law.cdf(high) - law.cdf(low), [[0.5] * 4, [0.99] * 4], atol=1e-8)
    assert_array_equal([low[:, 0], high[:, 2]], [[0, 0], [1, 1]])
    assert_allclose(
        stats.binom.logpmf(3, 10, low[:, 1]), stats.binom.logpmf(3, 10, high[:, 1]), atol=1e-7
    )
    assert region.contains(posterior.jmap()).all()
    assert not region.contains({"probs": 1.5}).any()


@pytest.mark.parametrize(("size", "rtol"), [(2, 1e-7), (3, 1e-7), (5, 1e-2)])
@pytest.mark.slow
def test_a_normal_posterior_has_chi_squared_regions(size, rtol):
    family = ExponentialFamily(lambda t: t @ t / 2 + t.sum() ** 2 / 2, dimension=size)
    prior = JCP(family, np.arange(size), 4.0)
    radius, region = stats.chi2.ppf(0.8, size) ** 0.5, prior.jhpd(0.8)
    assert_allclose(
        region.log_threshold, size / 2 * np.log(4 / (2 * np.pi)) - radius**2 / 2, atol=3 * rtol
    )
    assert_allclose(
        np.diff(region.bounds["theta"], axis=0), radius * (size / (size + 1)) ** 0.5, rtol=rtol
    )


@pytest.mark.slow
def test_a_region_of_angles_wraps():
    posterior = JCP.jeffreys(f.VonMises()).update(
        np.array([[2.9, 3.1, -3.0, -2.7, 2.5], [0, 1, 2, 4, 5.5]]).T
    )
    region = posterior.jhpd()
    assert region.contains(
        {"loc": np.array([[3.1], [-3.1]]), "concentration": posterior.jmap()["concentration"]}
    )[:, 0].all()
    assert_allclose(np.diff(region.bounds["loc"], axis=0)[0, 1], 2 * np.pi)


@pytest.mark.slow
def test_gradients():
    x = jnp.array([0.5, 1.0, 4.0, 2.5])
    rate = JCP.jeffreys(f.Exponential())
    value, slope = jax.value_and_grad(lambda s: rate.update(s * x).interval(kind="hpd")["rate"][1])(
        1.0
    )
    assert_allclose(slope, -value, rtol=1e-6)
    normal = JCP.jeffreys(f.Normal())
    slope = jax.jit(
        jax.grad(lambda n: normal.update(x, weights=n * jnp.ones(4)).jhpd().log_threshold)
    )(1.0)
    ends = [normal.update(x, weights=n * np.ones(4)).jhpd().log_threshold for n in (0.999, 1.001)]
    assert_allclose(slope, (ends[1] - ends[0]) / 0.002, rtol=1e-4)


@pytest.mark.slow
def test_a_missing_interval_has_no_gradient_and_spoils_no_other():
    drift, x = f.InverseGaussian().reparameterize("drift"), datasets.repair_times()

    def upper(scale, name):
        return JCP.jeffreys(drift).update(scale * x).interval(kind="hpd")[name][1]

    assert np.isnan(jax.value_and_grad(upper)(1.0, "psi")).all()
    value, slope = jax.value_and_grad(upper)(1.0, "lam")
    assert_allclose(slope, value, rtol=1e-6)
