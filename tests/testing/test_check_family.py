"""The battery passes sound families, and names each planted mistake."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from numpyro.distributions import constraints
from scipy import stats

from jaxjcp import ExponentialFamily, Parameterization, families
from jaxjcp.families.kinds.rate import GammaStatistic
from jaxjcp.model.laws import LogGamma
from jaxjcp.testing import check_family
from tests import declared
from tests.declared import NEGATIVE, POSITIVE, REAL


def exponential(**changes):
    parts = {
        "log_partition": lambda t: -jnp.log(-t[0]),
        "statistic": lambda x: x,
        "domain": [NEGATIVE],
        "log_base_measure": lambda x: 0.0,
        "support": POSITIVE,
        "sampler": lambda key, t: -jax.random.exponential(key) / t[0],
        "log_survival": lambda t, x: t[0] * x,
    }
    return ExponentialFamily(**parts | changes)


def poisson(**changes):
    parts = {
        "log_base_measure": lambda x: -gammaln(x + 1),
        "support": constraints.nonnegative_integer,
    }
    return ExponentialFamily(lambda t: jnp.exp(t[0]), lambda x: x, [REAL], **parts | changes)


def normal_pair():
    return ExponentialFamily(
        lambda t: t @ t / 2,
        lambda x: x,
        dimension=2,
        event_shape=(2,),
        log_base_measure=lambda x: -x @ x / 2 - jnp.log(2 * jnp.pi),
    )


def three_shares(slip=0.0):
    return ExponentialFamily(
        lambda t: gammaln(t).sum() - gammaln(t.sum()),
        jnp.log,
        [POSITIVE] * 3,
        event_shape=(3,),
        log_base_measure=lambda x: slip - jnp.log(x).sum(),
        support=constraints.simplex,
    )


@pytest.mark.parametrize(
    "build",
    [
        exponential,
        lambda: poisson(
            log_cdf=lambda t, x: jnp.log(jax.scipy.special.gammaincc(x + 1, jnp.exp(t[0])))
        ),
        normal_pair,
        three_shares,
        declared.gamma,
        declared.curved_normal,
    ],
)
def test_sound_families_pass(build):
    check_family(build())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: exponential(log_base_measure=lambda x: jnp.log(2.0)),
            r"integrates to 2.*Add 0\.6931",
        ),
        (
            lambda: exponential(log_partition=lambda t: -2 * jnp.log(-t[0])),
            "gradient of `log_partition`",
        ),
        (lambda: exponential(statistic=lambda x: -x), "does not integrate"),
        (lambda: three_shares(1e-5), r"integrates to 1\.00001 "),
        (lambda: exponential(support=None), "Check `support`"),
        (
            lambda: exponential(sampler=lambda key, t: -t[0] * jax.random.exponential(key)),
            "Correct `sampler`",
        ),
        (lambda: exponential(sampler=lambda key, t: jax.random.normal(key)), "outside the support"),
        (
            lambda: exponential(log_survival=lambda t, x: 1.01 * t[0] * x),
            "`log_survival` disagrees",
        ),
        (lambda: exponential(log_cdf=lambda t, x: t[0] * x), "`log_cdf` disagrees"),
        (
            lambda: poisson(log_base_measure=lambda x: -gammaln(x + 2)),
            "missing from `log_base_measure`",
        ),
        (
            lambda: poisson().reparameterize(
                Parameterization({"root": REAL}, lambda p: p["root"] ** 2)
            ),
            "does not invert",
        ),
    ],
)
def test_planted_mistakes_are_named(build, message):
    with pytest.raises(AssertionError, match=message):
        check_family(build())


def test_a_wrong_hessian_is_named():
    """This φ has the exponential's value and slope at θ = -1, but not its curvature."""
    family = exponential(log_partition=lambda t: (t[0] + 1) ** 2 - jnp.log(-t[0]))
    with pytest.raises(AssertionError, match="Hessian of `log_partition`"):
        check_family(family, {"theta": [-1.0]})


@pytest.mark.parametrize(
    ("owner", "name", "wrong", "message"),
    [
        (
            GammaStatistic,
            "log_constant",
            property(lambda self: 0.1),
            "`half_log_det_variance` gives",
        ),
        (
            LogGamma,
            "tail",
            lambda self, y, upper, tail=LogGamma.tail: tail(self, y + 1e-4, upper),
            "marginal law",
        ),
    ],
)
@pytest.mark.slow
def test_a_wrong_shortcut_is_named(owner, name, wrong, message, monkeypatch):
    monkeypatch.setattr(owner, name, wrong)
    jax.clear_caches()
    with pytest.raises(AssertionError, match=message):
        check_family(families.Exponential(), parameterizations=())
    jax.clear_caches()


def test_a_users_family_is_a_numpyro_likelihood():
    family, x = exponential(), np.array([0.5, 2.0, 40.0])
    law = jax.jit(lambda law: law)(family.distribution({"theta": [[-2.0], [-20.0]]}))
    exact = stats.expon(scale=[0.5, 0.05])
    for ours, theirs in (
        (law.log_prob, exact.logpdf),
        (law.log_survival, exact.logsf),
        (law.cdf, exact.cdf),
    ):
        assert_allclose(ours(x[:, None]), theirs(x[:, None]), rtol=1e-14)
    assert (
        stats.kstest(law.sample(jax.random.PRNGKey(0), (2000,))[:, 1], "expon", (0, 0.05)).pvalue
        > 0.01
    )

    def model():
        rate = numpyro.sample("rate", numpyro.distributions.Exponential())
        with numpyro.plate("data", 3):
            numpyro.sample("x", family.distribution({"theta": -rate[None]}), obs=x)

    slope = jax.grad(lambda r: numpyro.infer.util.log_density(model, (), {}, {"rate": r})[0])(
        jnp.float64(2)
    )
    assert_allclose(slope, 3 / 2 - x.sum() - 1)
    with pytest.raises(ValueError, match="`sampler`"):
        poisson().distribution({"theta": [0.0]}).sample(jax.random.key(0))
