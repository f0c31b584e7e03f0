"""Importance sampling, to a hundredth of the interquartile range, against closed forms."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from jaxjcp import JCP, ExponentialFamily, NumericalError, Parameterization, families
from tests.declared import NEGATIVE, POSITIVE, REAL


@cache
def normals(size):
    """Normal means with a common variance."""
    return ExponentialFamily(
        lambda t: -(t[1:] @ t[1:]) / (4 * t[0]) - size / 2 * jnp.log(-2 * t[0]),
        lambda x: jnp.append(x @ x, x),
        [NEGATIVE] + [REAL] * size,
        event_shape=(size,),
    ).reparameterize(
        Parameterization(
            {"variance": POSITIVE, "loc": REAL},
            lambda p: jnp.append(-0.5, p["loc"]) / p["variance"],
            shapes={"loc": (size,)},
        )
    )


@cache
def dirichlet():
    return ExponentialFamily(
        lambda t: gammaln(t).sum() - gammaln(t.sum()),
        jnp.log,
        POSITIVE,
        event_shape=(5,),
        dimension=5,
    )


@pytest.mark.parametrize(("size", "n"), [(3, 4), (9, 3)])
@pytest.mark.slow
def test_normal_means(size, n):
    x = np.random.default_rng(size).normal(10.0 * np.arange(size), 3.0, (n, size))
    posterior, squares, df = (
        JCP.jeffreys(normals(size)).update(x),
        n * x.var(axis=0).sum(),
        n * size,
    )
    laws = [stats.invgamma(df / 2, scale=squares / 2)]
    laws += [stats.t(df, mean, np.sqrt(squares / n / df)) for mean in x.mean(axis=0)]
    table = posterior.summary()
    exact = np.array([[law.median(), *law.interval(0.95), law.mean(), law.std()] for law in laws])
    ranges = np.array([[law.ppf(0.75) - law.ppf(0.25)] for law in laws])
    assert np.all(np.abs(table.iloc[:, 1:-1].to_numpy() - exact) < 1e-2 * ranges)
    assert_allclose(table["jmap"], [squares / df, *x.mean(axis=0)], rtol=1e-8)

    exact = special.gammaln(df / 2) - df / 2 * np.log(squares / 2)
    exact += size / 2 * np.log(2 * np.pi / n) + np.log(size / 2) / 2
    assert abs(posterior.log_normalizer() - exact) < posterior.diagnose().error < 1e-2


@pytest.mark.slow
def test_answers_are_repeatable_differentiable_and_refused_when_too_rough():
    x = np.random.default_rng(0).normal(size=(4, 3))
    prior = JCP.jeffreys(normals(3))
    assert prior.update(x).mean()["variance"] == prior.update(x).mean()["variance"]
    mean, slope = jax.value_and_grad(lambda s: prior.update(s * x).mean()["variance"])(1.0)
    assert_allclose(slope, 2 * mean, rtol=2e-2)
    with pytest.raises(NumericalError, match=r"rtol=1\.0e-08"):
        prior.update(x).mean(rtol=1e-8)


@pytest.mark.slow
def test_infinite_integrals_get_no_number():
    x = np.random.default_rng(0).dirichlet(np.arange(1, 6), 8)
    weights = np.array([np.zeros(8), np.eye(8)[0], np.ones(8)]).T
    batch = JCP.jeffreys(dirichlet()).update(np.stack([x] * 3, axis=1), weights=weights)
    assert batch.is_proper().tolist() == [False, False, True]
    assert batch[2].mean(lambda p: p["theta"][0] ** -9.0) == np.inf

    # The variance is inverse gamma with shape 3: the divergence is in a funnel, along no one line.
    posterior = JCP.jeffreys(normals(3)).update(x[:2, :3, None].swapaxes(1, 2))
    assert not np.isfinite(posterior.mean(lambda p: p["variance"] ** 3))


@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.slow
def test_the_built_in_dirichlet_agrees_with_a_users(n):
    x = np.random.default_rng(n).dirichlet(np.arange(1, 6) / 2, n)
    ours, users = (
        JCP.jeffreys(f).update(x).summary() for f in (families.Dirichlet(5), dirichlet())
    )
    assert set(ours["status"]) == set(users["status"]) == {"ok"}
    ranges = (ours["upper"] - ours["lower"]).to_numpy()[:, None] / 2.9
    assert np.all(
        np.abs(ours.iloc[:, :-1].to_numpy() - users.iloc[:, :-1].to_numpy()) < 2e-2 * ranges
    )
    logs = np.log(x).mean(axis=0)
    exact = optimize.fsolve(
        lambda a: special.digamma(a) - special.digamma(a.sum()) - logs, ours["jmap"], xtol=1e-13
    )
    assert_allclose([ours["jmap"], users["jmap"]], [exact, exact], rtol=1e-8)


def test_limits():
    x = np.random.default_rng(0).dirichlet(np.linspace(0.5, 9, 200), 30)
    posterior = JCP.jeffreys(families.Dirichlet(200)).update(x)
    a = posterior.jmap()["concentration"]
    assert_allclose(
        special.digamma(a) - special.digamma(a.sum()), np.log(x).mean(axis=0), rtol=1e-12
    )
    assert posterior.is_proper()
    for question in (posterior.mean, posterior.summary, posterior.interval):
        with pytest.raises(ValueError, match=r"limited to 10 parameters.*NumPyro"):
            question()
    with pytest.raises(ValueError, match=r"limited to 200 parameters.*NumPyro"):
        JCP.jeffreys(families.Dirichlet(201)).jmap()


def test_closed_forms_have_no_limit():
    codes = np.random.default_rng(0).integers(0, 300, 2000)
    counts = np.bincount(codes, minlength=300)
    table = JCP.jeffreys(families.Categorical(300)).update(codes).summary()
    assert_allclose(table["jmap"], counts / 2000, rtol=1e-15)
    assert_allclose(table["lower"], stats.beta.ppf(0.025, counts + 0.5, 2149.5 - counts), rtol=1e-9)
