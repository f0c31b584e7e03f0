"""Bayes estimates, maximum entropy, the information bound and Proposition 2."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from jaxjcp import JCP, ConjugatePrior, NumericalError, datasets, losses, maximum_entropy, measures
from jaxjcp import families as f
from tests import declared

X = np.array([0.4, 1.9, 2.4, 3.7, 6.1])


def test_examples_7_and_8_are_equivariant():
    def estimate(family, loss, x):
        return next(
            iter(
                ConjugatePrior(family, 0, 0, measures.right_haar)
                .update(x)
                .bayes_estimate(loss)
                .values()
            )
        )

    shifts, scales = np.array([0, -7, 1e6]), np.array([1, 1e-8, 30])
    assert_allclose(
        estimate(f.Normal(scale=2.0), losses.quadratic, X[:, None] + shifts),
        X.mean() + shifts,
        rtol=1e-9,
    )
    assert_allclose(
        estimate(f.Laplace(0.0), losses.entropy, X[:, None] * scales),
        X.sum() / 4 * scales,
        rtol=1e-8,
    )


def test_the_entropy_loss_takes_a_mean_that_is_positive():
    by_mean = JCP.jeffreys(f.Exponential().reparameterize("mean")).update(X)
    assert_allclose(by_mean.bayes_estimate(losses.entropy)["mean"], X.sum() / 4, rtol=1e-8)
    signed = JCP.jeffreys(f.Normal(scale=3.0).reparameterize("mean")).update(X)
    with pytest.raises(NumericalError):
        signed.bayes_estimate(losses.entropy)


@pytest.mark.slow
def test_each_loss():
    posterior, law = JCP.jeffreys(f.Exponential()).update(X), stats.gamma(5, scale=1 / X.sum())

    def linex(params, estimate):
        gap = 3 * (estimate["rate"] - params["rate"])
        return 1e-6 * (jnp.expm1(gap) - gap)

    for loss, exact in [
        (losses.quadratic, law.mean()),
        (losses.absolute, law.median()),
        (losses.kullback_leibler, 4 / X.sum()),
        (linex, 5 / 3 * np.log1p(3 / X.sum())),
    ]:
        assert_allclose(posterior.bayes_estimate(loss)["rate"], exact, rtol=1e-8)
    slope = jax.grad(
        lambda s: (
            JCP.jeffreys(f.Exponential())
            .update(s * X)
            .bayes_estimate(losses.kullback_leibler)["rate"]
        )
    )(1.0)
    assert_allclose(slope, -4 / X.sum(), rtol=1e-7)


def test_kullback_leibler_matches_the_predictive_moments():
    weights = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]]).T
    posterior = JCP.jeffreys(declared.normal()).update(np.stack([X, X], axis=1), weights=weights)
    found = posterior.bayes_estimate(losses.kullback_leibler)
    assert_allclose(
        [found["loc"], found["scale"]], [[X.mean(), np.nan], [X.std() * 2**0.5, np.nan]], rtol=1e-8
    )


@pytest.mark.slow
def test_kullback_leibler_on_a_curve():
    """With u = 1/theta, the expected loss of v is -log v + E[theta²] v² - E[theta] v."""

    def moment(power):
        def density(u):
            return u ** (len(X) - 1 - power) * np.exp(u * X.sum() - u * u * (X @ X) / 2)

        return integrate.quad(density, 0, 5, epsabs=0, epsrel=1e-12)[0]

    first, second = moment(1) / moment(0), moment(2) / moment(0)
    found = JCP.jeffreys(f.CurvedNormal()).update(X).bayes_estimate(losses.kullback_leibler)
    assert_allclose(found["theta"], 4 * second / (first + np.sqrt(first**2 + 8 * second)), 1e-8)


@pytest.mark.slow
def test_kullback_leibler_matches_the_mean_statistic_of_shares():
    posterior = JCP.jeffreys(f.Beta()).update(X / 7)
    found = np.array(list(posterior.bayes_estimate(losses.kullback_leibler).values()))
    expected = posterior.reparameterize("mean").mean()["mean"]
    assert_allclose(special.digamma(found) - special.digamma(found.sum()), expected, rtol=1e-8)


@pytest.mark.slow
def test_an_infinite_expected_loss_has_no_answer():
    repair = JCP.jeffreys(f.InverseGaussian()).update(datasets.repair_times())
    for loss in (losses.quadratic, losses.absolute):
        assert np.isnan(list(repair.bayes_estimate(loss).values())).tolist() == [True, False]
    scale = JCP.jeffreys(f.Laplace(0.0)).update(X[:2])
    assert np.isfinite(scale.mean()["scale"])
    for loss in (losses.quadratic, lambda p, e: (p["scale"] - e["scale"]) ** 2):
        with pytest.raises(NumericalError, match="expected loss is infinite"):
            scale.bayes_estimate(loss)
    with pytest.raises(NumericalError, match="smooth"):
        scale.bayes_estimate(lambda p, e: (p["scale"] > e["scale"]) * 1.0)
    with pytest.raises(ValueError, match="positive parameters"):
        JCP.jeffreys(f.Normal()).update(X).bayes_estimate(losses.entropy)


def test_maximum_entropy():
    """For the Poisson these are E[log rate] and E[rate], so the prior is a gamma law."""
    shape, rate = np.array([0.3, 4.0, 900.0]), np.array([2.0, 0.01, 5.0])
    means = (special.digamma(shape) - np.log(rate))[:, None], shape / rate
    for measure, shift in ((measures.lebesgue, 1), (measures.jeffreys, 0.5)):
        prior = maximum_entropy(f.Poisson(), *means, measure)
        assert isinstance(prior, ConjugatePrior)
        assert_allclose([prior.alpha[:, 0] + shift, prior.beta], [shape, rate], rtol=1e-7)


def test_maximum_entropy_recovers_a_users_prior():
    family = declared.natural_gamma()
    prior = ConjugatePrior(family, [1.0, 9.0], 4.0, measures.natural_lebesgue)
    means = prior.mean(lambda p: {"theta": p["theta"], "phi": family.log_partition(p["theta"])})
    found = maximum_entropy(family, means["theta"], means["phi"], measures.natural_lebesgue)
    assert_allclose([*found.alpha, found.beta], [1, 9, 4], rtol=1e-6)


def test_constraints_that_nothing_attains():
    with pytest.raises(ValueError, match="strictly convex"):
        maximum_entropy(f.Poisson(), [0.0], 0.9, measures.lebesgue)
    with pytest.raises(ValueError, match="outside"):
        maximum_entropy(f.Exponential(), [1.0], 2.0, measures.lebesgue)
    # This measure has E[loc²] = 1 already, and any β < 0 makes it improper.
    base = measures.from_log_density(lambda p: -3 * jnp.log1p(p["loc"] ** 2 / 3))
    with pytest.raises(NumericalError, match="not attained"):
        maximum_entropy(f.Normal(scale=1.0), [0.0], 2.0, base)


def test_the_information_bound():
    """Examples 20 to 22."""
    family, params = declared.gamma(), {"concentration": np.array([2.5, 40.0]), "rate": 0.8}
    bound = family.cramer_rao_bound(params, of=lambda p: p["concentration"] / p["rate"])
    assert_allclose(bound, params["concentration"] / 0.8**2)  # the statistic attains it
    natural, theta = declared.natural_gamma(), jnp.array([2.5, -0.8])
    hessian = jax.hessian(natural.log_partition)(theta)
    assert_allclose(natural.cramer_rao_bound({"theta": theta}), np.linalg.inv(hessian))
    assert_allclose(
        JCP.jeffreys(natural).log_kernel({"theta": theta}), np.log(np.linalg.det(hessian)) / 2
    )
    normal, params = f.Normal().reparameterize("variance"), {"loc": 1e9, "variance": 4.0}
    assert_allclose(
        normal.cramer_rao_bound(params, n=[1, 8]), [np.diag([4, 32]), np.diag([0.5, 4])], atol=1e-12
    )
    assert_allclose(JCP.jeffreys(normal).log_kernel(params), -3 * np.log(2) - np.log(2) / 2)


@pytest.mark.parametrize(
    ("family", "coefficients"),
    [
        (f.Normal(scale=2.0), (4, 0, 0)),
        (f.Poisson(), (0, 1, 0)),
        (declared.poisson(), (0, 1, 0)),
        (f.Gamma(concentration=3.0), (0, 0, 1 / 3)),
        (f.Binomial(7), (0, 1, -1 / 7)),
        (f.NegativeBinomial(2.5), (0, 1, 1 / 2.5)),
        (f.HyperbolicSecant(), (1, 0, 1)),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_proposition_2_on_morris_families(family, coefficients):
    means = np.array([0.01, 1.0, 6.5])
    assert_allclose(
        family.variance_function(means), np.polyval(coefficients[::-1], means), rtol=1e-12
    )
    assert family.is_quadratic()
    jcp = JCP(family, 5.0, 3.0)
    standard = jcp.to_standard()
    assert_allclose(
        [*standard.alpha, standard.beta], [5 + coefficients[1] / 2, 3 - coefficients[2]], rtol=1e-13
    )
    ratios = [
        p.reparameterize("mean").log_kernel({"mean": means[:, None]}) for p in (jcp, standard)
    ]
    assert_allclose(np.diff(ratios[0] - ratios[1]), 0, atol=1e-10)
    assert_allclose(JCP.from_standard(family, standard.alpha, standard.beta).beta, 3)


def test_the_inverse_gaussian_is_not_quadratic():
    family = f.InverseGaussian(lam=1.0)
    assert_allclose(family.variance_function([0.5, 2]), [0.125, 8])
    others = [
        family,
        f.InverseGaussian(lam=1e9),
        f.Gamma(rate=1.0),
        f.Normal(),
        f.CurvedNormal(),
        f.Multinomial(3, 4),
    ]
    assert [other.is_quadratic() for other in others] == [False] * 5 + [True]
    with pytest.raises(ValueError, match="quadratic"):
        JCP(family, 1.0, 1.0).to_standard()


def test_a_very_diffuse_prior_of_greatest_entropy():
    prior = maximum_entropy(f.Poisson(), special.digamma(3) + np.log(1e4), 3e4, measures.jeffreys)
    assert_allclose([*prior.alpha, prior.beta], [2.5, 1e-4], rtol=1e-7)
