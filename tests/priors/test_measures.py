"""Conjugate priors on each measure, and the chapter's table of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from jaxjcp import (
    JCP,
    ConjugatePrior,
    ExponentialFamily,
    Group,
    ImproperError,
    Parameterization,
    datasets,
    measures,
)
from jaxjcp import families as f
from jaxjcp.testing import check_family
from tests import declared
from tests.declared import NEGATIVE, POSITIVE, REAL
from tests.references import cases

X = np.array([4.25, 5.0, 5.5, 7.25])


def beta(a, b):
    return measures.from_log_density(
        lambda p: (a - 1) * jnp.log(p["probs"]) + (b - 1) * jnp.log1p(-p["probs"])
    )


@pytest.mark.parametrize(
    ("prior", "x", "law"),
    [
        (ConjugatePrior(f.Binomial(9), 2.0, 5 / 9, measures.natural_lebesgue), 4, stats.beta(6, 8)),
        (ConjugatePrior(f.Geometric(), 2.0, 1.0, measures.lebesgue), [4, 1], stats.beta(4, 8)),
        (ConjugatePrior(f.NegativeBinomial(3), 0, 0, beta(2.0, 3.0)), 5, stats.beta(7, 6)),
        (
            ConjugatePrior(f.Poisson(), 0.2, 2.0, measures.natural_lebesgue),
            0,
            stats.gamma(0.2, scale=1 / 3),
        ),
        (
            ConjugatePrior(f.Poisson(), -0.8, 2.0, measures.lebesgue),
            0,
            stats.gamma(0.2, scale=1 / 3),
        ),
        (
            ConjugatePrior(f.Gamma(concentration=2.0), 3.0, 1.5, measures.lebesgue),
            4.0,
            stats.gamma(6, scale=1 / 7),
        ),
        (
            ConjugatePrior(f.Beta(concentration1=1.0), -2.0, 0.0, measures.lebesgue),
            0.4,
            stats.gamma(2, scale=1 / (2 - np.log(0.6))),
        ),
        (
            ConjugatePrior(f.Normal(scale=2.0), 1 * 4 / 9, 4 / 9, measures.lebesgue),
            5.0,
            stats.norm((1 * 4 + 9 * 5) / 13, 6 / 13**0.5),
        ),
        (
            ConjugatePrior(
                f.Normal(loc=1.0).reparameterize("precision"), 6.0, 2.0, measures.lebesgue
            ),
            4.0,
            stats.gamma(2.5, scale=1 / 7.5),
        ),
    ],
    ids=lambda value: repr(value.family) if isinstance(value, ConjugatePrior) else "",
)
@pytest.mark.slow
def test_rows_of_table_8_1(prior, x, law):
    posterior, (name,) = prior.update(x), prior.family.names
    assert_allclose(
        [posterior.mean()[name], posterior.interval(0.9)[name][0]],
        [law.mean(), law.ppf(0.05)],
        rtol=1e-8,
    )
    assert_allclose(posterior.log_prob({name: law.median()}), law.logpdf(law.median()), atol=1e-8)


def test_a_mode_on_each_face_of_the_simplex():
    counts = np.array([[0, 2, 1], [2, 0, 1], [2, 1, 0], [3, 0, 0]])
    posterior = ConjugatePrior(f.Multinomial(3, 3), [0, 0], 0, measures.lebesgue).update(
        counts, axis=None
    )
    assert_allclose(posterior.map()["probs"], counts / 3, rtol=1e-8)


@pytest.mark.slow
def test_the_multinomial_and_general_beta_rows():
    posterior = ConjugatePrior(f.Multinomial(3, 6), [1, 2], 1.0, measures.natural_lebesgue).update(
        [3, 0, 3]
    )
    law = stats.dirichlet([4, 2, 6])
    assert_allclose(posterior.covariance(), law.cov()[:2, :2], rtol=1e-7)
    assert_allclose(
        posterior.quantile(0.1)["probs"], stats.beta.ppf(0.1, law.alpha, 12 - law.alpha), rtol=1e-8
    )

    posterior = ConjugatePrior(f.Beta(concentration1=2.5), -2.0, 0.0, measures.lebesgue).update(0.4)
    mass, first = (
        integrate.quad(
            lambda t, k: t**k * special.poch(t, 2.5) * np.exp(-t * (2 - np.log(0.6))), 0, 60, (k,)
        )[0]
        for k in (0, 1)
    )
    assert_allclose(posterior.mean()["concentration0"], first / mass, rtol=1e-8)


@pytest.mark.parametrize("family", [f.Gamma(rate=2.0), declared.poisson(), f.Beta()], ids=repr)
@pytest.mark.slow
def test_the_posterior_mean_of_the_mean_is_linear(family):
    """Definition 9: under the standard prior it is (α + Σt)/(β + n)."""
    x = np.array([3.0, 0.0, 1.0]) if family.names == ("rate",) else np.array([0.3, 0.5, 0.8])
    alpha = 2.5 * family.statistic(x[::2]).mean(axis=0)
    posterior = ConjugatePrior(family, alpha, 2.5, measures.natural_lebesgue).update(x)
    assert_allclose(
        posterior.reparameterize("mean").mean()["mean"], posterior.alpha / 5.5, rtol=1e-8
    )


@pytest.mark.parametrize("family", [f.InverseGaussian(), declared.gamma()], ids=repr)
def test_remark_2_1(family):
    """The JMAP under a JCP is the MAP under (6). Each measure has both modes."""
    x = datasets.repair_times()
    alpha = 2 * family.statistic(x[::9]).mean(axis=0)
    jcp, standard = (
        JCP(family, alpha, 2.0).update(x),
        ConjugatePrior(family, alpha, 2.0, measures.lebesgue).update(x),
    )
    assert_allclose(list(standard.map().values()), list(jcp.jmap().values()), rtol=1e-8)


@pytest.mark.slow
def test_a_measure_stays_when_its_prior_is_reparameterized():
    by_scale = ConjugatePrior(declared.normal(), [0, 0], 0, measures.lebesgue).update(X)
    by_variance = by_scale.reparameterize(
        Parameterization({"m": REAL, "v": POSITIVE}, lambda p: jnp.array([p["m"], -0.5]) / p["v"])
    )
    squares = 4 * X.var()
    assert_allclose(by_variance.quantile(0.3)["v"], squares / stats.chi2.isf(0.3, 2), rtol=1e-8)
    assert_allclose(by_variance.log_normalizer(), by_scale.log_normalizer(), atol=1e-8)
    assert_allclose(by_variance.jmap()["v"], squares / 2, rtol=1e-8)
    assert_allclose(by_variance.map()["v"], squares / 5, rtol=1e-8)


def test_a_proper_base_density_needs_no_data_and_passes_gradients():
    def prior(shape):
        base = measures.from_log_density(lambda p: (shape - 1) * jnp.log(p["rate"]) - 2 * p["rate"])
        return ConjugatePrior(f.Exponential(), 0, 0, base)

    assert_allclose(prior(3.0).log_normalizer(), np.log(2 / 8), atol=1e-8)
    assert_allclose(
        jax.grad(lambda s: prior(s).update(X).mean()["rate"])(3.0), 1 / (2 + X.sum()), rtol=1e-7
    )


def users_normal(on_natural=lambda t, a, b: jnp.array([a * t[0] - 2 * b * t[1], t[1]]) / a**2):
    return ExponentialFamily(
        lambda t: -(t[0] ** 2) / (4 * t[1]) - jnp.log(-2 * t[1]) / 2,
        lambda x: jnp.array([x, x * x]),
        [REAL, NEGATIVE],
        lambda x: -jnp.log(2 * jnp.pi) / 2,
        group=Group("affine", on_natural),
    ).reparameterize(
        Parameterization(
            {"loc": REAL, "variance": POSITIVE},
            lambda p: jnp.array([p["loc"], -0.5]) / p["variance"],
        )
    )


@pytest.mark.parametrize(
    ("family", "origin"), [(f.Normal().reparameterize("variance"), 1e9), (users_normal(), 0.0)]
)
@pytest.mark.slow
def test_right_haar_gives_the_classical_intervals(family, origin):
    exact = next(c for c in cases("hard_cases") if c["id"] == "normal_which_jeffreys")["expected"]
    for measure, key in (
        (measures.right_haar, "independence_jeffreys_df_n_minus_1"),
        (measures.left_haar, "jcp_joint_jeffreys_df_n"),
    ):
        limits = ConjugatePrior(family, [0, 0], 0, measure).update(origin + X).interval()
        assert_allclose(limits["variance"], np.array(exact[key], float), rtol=1e-10)
        if measure is measures.right_haar:
            assert_allclose(
                limits["loc"],
                stats.t.interval(0.95, 3, origin + X.mean(), stats.sem(X)),
                rtol=1e-10,
            )


@pytest.mark.parametrize(
    ("family", "params", "right", "left"),
    [
        (f.Normal(), {"loc": -3.0, "scale": 2.0}, 1 / 2, 1 / 4),
        (f.LogNormal(scale=3.0), {"loc": 5.0}, 1, 1),
        (f.Normal(loc=1.0), {"scale": 4.0}, 1 / 4, 1 / 4),
        (f.Weibull(1.7), {"scale": 4.0}, 1 / 4, 1 / 4),
        (f.CurvedNormal(), {"theta": 4.0}, 1 / 4, 1 / 4),
        (f.VonMises(concentration=2.0), {"loc": 1.0}, 1, 1),
    ],
    ids=repr,
)
def test_haar_densities(family, params, right, left):
    for measure, exact in ((measures.right_haar, right), (measures.left_haar, left)):
        prior = ConjugatePrior(family, np.zeros(family.dimension), 0, measure)
        assert_allclose(np.exp(prior.log_kernel(params)), exact, rtol=1e-13)


def test_refusals():
    for family, message in (
        (f.Poisson(), "no group"),
        (f.Gamma(), "simply transitively"),
        (f.VonMises(), "simply transitively"),
    ):
        with pytest.raises(ValueError, match=message):
            ConjugatePrior(family, np.zeros(family.dimension), 0, measures.right_haar)
    with pytest.raises(ValueError, match="curved"):
        ConjugatePrior(f.CurvedNormal(), [0, 0], 0, measures.natural_lebesgue)
    with pytest.raises(TypeError, match=r"jaxjcp\.measures"):
        ConjugatePrior(f.Poisson(), 0, 0, "lebesgue")
    with pytest.raises(ImproperError):
        ConjugatePrior(f.Poisson(), 0, 0, measures.natural_lebesgue).update([0, 0]).mean()


def test_the_battery_verifies_a_group():
    check_family(users_normal(), parameterizations=())
    with pytest.raises(AssertionError, match="not invariant under its affine"):
        check_family(
            users_normal(lambda t, a, b: jnp.array([a * t[0] + b, t[1]]) / a**2),
            parameterizations=(),
        )


def test_sequential_analysis_in_a_scan():
    x = datasets.repair_times()[np.random.default_rng(0).permutation(46)]
    for family in (f.InverseGaussian(), f.Gamma(), declared.gamma()):
        prior = JCP.jeffreys(family)
        last, betas = jax.lax.scan(lambda p, value: (p.update(value), p.beta), prior, x)
        assert_allclose(betas, np.arange(46))
        assert_allclose(
            list(last.jmap().values()), list(prior.update(x).jmap().values()), rtol=1e-11
        )

    def step(prior, value):
        return prior.update(value), prior.update(value).mean()["rate"]

    means = jax.lax.scan(step, JCP.jeffreys(f.Exponential()), x)[1]
    assert_allclose(means, np.arange(1, 47) / x.cumsum(), rtol=1e-12)


@pytest.mark.parametrize("spike", [0.03, 0.001])
def test_a_spike_beside_a_slab_is_found(spike):
    widths, x = np.array([[spike], [10.0]]), np.linspace(0, 5, 21)
    measure = measures.from_log_density(
        lambda p: jax.nn.logsumexp(jax.scipy.stats.norm.logpdf(p["loc"], 0, widths))
    )
    shares = stats.norm.pdf(x, 0, np.hypot(widths, 1))
    exact = (shares * x * widths**2 / (1 + widths**2)).sum(axis=0) / shares.sum(axis=0)
    posterior = ConjugatePrior(f.Normal(scale=1.0), 0, 0, measure).update(x[None])
    assert_allclose(posterior[8].map()["loc"], 2 * spike**2 / (1 + spike**2), rtol=0.01)
    found = posterior.mean()["loc"]
    answered = ~np.isnan(found)
    assert answered.mean() > 0.8
    assert_allclose(found[answered], exact[answered], rtol=1e-8, atol=1e-8)
