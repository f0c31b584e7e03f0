"""The laws as NumPyro sees them."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats

from jaxjcp import distributions as laws
from tests.distributions.laws import POINTS

KEY = jax.random.key(0)
EXAMPLES = {name: rows[0] for name, rows in POINTS.items()} | {
    "GeneralizedInverseNormal": (4, 1, 2, 0.5),
    "Dirichlet": ([2, 3, 4], [0.25, 0.25, 0.5]),
    "Multinomial": ([0.25, 0.25, 0.5], 4, [1, 0, 3]),
    "Categorical": ([0.25, 0.25, 0.5], 2),
}


@pytest.mark.parametrize("name", laws.__all__)
def test_interface(name):
    *parameters, x = EXAMPLES[name]
    narrow = [np.float32(p) for p in parameters]
    law = getattr(laws, name)(*narrow)
    leaves = jax.tree.leaves(law)
    assert all(
        a is getattr(law, k) for a, k in zip(leaves, sorted(law.arg_constraints), strict=True)
    )
    assert all(leaf.dtype == np.float64 for leaf in leaves)

    def use(law):
        with numpyro.handlers.seed(rng_seed=0), numpyro.plate("rows", 3):
            draws = numpyro.sample("x", law)
        return draws, law.expand((3,)).log_prob(draws)

    draws, log_prob = jax.eval_shape(use, law)
    assert (draws.shape, log_prob.shape) == ((3, *law.event_shape), (3,))

    parent = type(law).__bases__[-1]
    if parent.__module__.startswith("numpyro"):
        theirs = parent(*(jnp.asarray(p, float) for p in narrow))
        found, expected = jax.jit(
            lambda x: [(d.log_prob(x), d.mean, d.variance) for d in (law, theirs)]
        )(jnp.asarray(x))
        for ours, other in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, other, rtol=1e-9)


def test_validation():
    with pytest.raises(ValueError, match="invalid lam"):
        laws.InverseGaussian(1, -1)
    with pytest.raises(ValueError, match="one-dimensional"):
        laws.Dirichlet(1)
    with pytest.warns(UserWarning, match="Out-of-support"):
        assert laws.Poisson(2).log_prob(-1) == -np.inf
    assert laws.VonMises(0, 2).log_prob(1 + 4 * np.pi) == pytest.approx(stats.vonmises(2).logpdf(1))
    traced = jax.jit(jax.value_and_grad(lambda mu: laws.InverseGaussian(mu, 2).log_prob(1)))
    assert np.isnan(traced(-1.0)).all()


def test_enumeration_gives_integers():
    values = jax.jit(lambda logits: laws.Binomial(logits, 3).enumerate_support())(0.5)
    assert values.dtype == np.int64
    assert values.tolist() == [0, 1, 2, 3]


@pytest.mark.slow
def test_nuts_on_censored_data_and_predictive():
    times = np.asarray(laws.InverseGaussian(2, 5).sample(KEY, (200,)))

    def model(observed=None):
        mu = numpyro.sample("mu", laws.Gamma(2, 1))
        law = dist.RightCensoredDistribution(laws.InverseGaussian(mu, 5), times > 3)
        with numpyro.plate("rows", len(times)):
            numpyro.sample("time", law, obs=observed)

    mcmc = MCMC(NUTS(model), num_warmup=100, num_samples=150, progress_bar=False)
    mcmc.run(KEY, np.minimum(times, 3))
    assert abs(mcmc.get_samples()["mu"].mean() - 2) < 0.3
    predicted = Predictive(model, mcmc.get_samples())(KEY)["time"]
    assert predicted.shape == (150, 200)
    assert abs(predicted.mean() - 2) < 0.3
