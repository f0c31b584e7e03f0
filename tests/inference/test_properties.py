"""Seeded checks of what must hold for any data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxjcp import JCP, Parameterization
from jaxjcp.families import InverseGaussian
from tests import declared

COLUMNS = ["jmap", "median", "lower", "upper", "mean", "sd"]
FAMILIES = {
    "built in": lambda: InverseGaussian().reparameterize("drift"),
    "declared": declared.gamma,
    "curved": declared.curved_normal,
}


def random_smooth_map(seed):
    """A bijection from the plane to two positive numbers."""
    rng = np.random.default_rng(seed)
    mixing, bends = np.eye(2) + rng.uniform(-0.4, 0.4, (2, 2)), rng.uniform(0.1, 0.9, 2)

    def positive_pair(eta):
        mixed = mixing @ eta
        return jnp.exp(mixed + bends * jnp.tanh(mixed))

    return positive_pair


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_proposition_1_and_equivariance(seed):
    pair = random_smooth_map(seed)
    original = JCP.jeffreys(declared.gamma()).update(np.random.default_rng(seed).gamma(2.0, size=9))
    other = original.reparameterize(
        Parameterization(
            {"eta": declared.REAL},
            lambda p: pair(p["eta"]) * np.array([1, -1]),
            shapes={"eta": (2,)},
        )
    )
    eta = np.random.default_rng(seed).normal(size=(5, 2))
    params = dict(zip(original.family.names, jax.vmap(pair)(eta).T, strict=True))
    log_jacobian = np.linalg.slogdet(jax.vmap(jax.jacfwd(pair))(eta))[1]
    assert_allclose(
        other.log_prob({"eta": eta}), original.log_prob(params) + log_jacobian, atol=2e-8
    )
    assert_allclose(pair(other.jmap()["eta"]), list(original.jmap().values()), rtol=1e-8)
    assert_allclose(other.mean(lambda p: pair(p["eta"])), list(original.mean().values()), rtol=2e-8)


@pytest.mark.parametrize("name", ["built in", "declared"])
def test_gradient_jmap_equals_newton(name):
    x = np.random.default_rng(0).gamma([0.5, 3, 40, 2], [1e-6, 1, 1, 1e6], (8, 4))
    posterior = JCP.jeffreys(FAMILIES[name]()).update(x)
    newton, gradient, default = (posterior.jmap(method) for method in ("newton", "gradient", None))
    for key, values in default.items():
        assert np.isfinite(values).all()
        assert_allclose([newton[key], gradient[key]], [values] * 2, rtol=1e-8)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.slow
def test_updating_in_pieces_equals_updating_at_once(name):
    family, x = FAMILIES[name](), np.random.default_rng(1).gamma(4.0, size=(9, 3))
    centre = dict.fromkeys(family.names, 2.0)
    for prior in (JCP.jeffreys(family), JCP.centered(family, centre, 1.5)):
        whole = prior.update(x).summary()[COLUMNS]
        pieces = prior.update(x[:1]).update(x[5:]).update(x[1:5].T, axis=1)
        sums = prior.update_statistics(family.statistic(x).sum(axis=0), 9)
        halves = prior.update(x, weights=np.full(9, 0.25)).update(x, weights=0.75)
        assert whole.notna().all(axis=None)
        for posterior in (pieces, sums, halves):
            assert_allclose(posterior.summary()[COLUMNS], whole, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "powers"), [("built in", [-1, 1]), ("declared", [0, -1]), ("curved", [1])]
)
@pytest.mark.slow
def test_a_change_of_units_only_rescales(name, powers):
    units = 10.0 ** np.arange(-8, 9, 2)
    x = np.random.default_rng(2).gamma(3.0, size=(7, 1)) * units
    table = JCP.jeffreys(FAMILIES[name]()).update(x).summary()[COLUMNS].to_numpy()
    rescaled = table.reshape(len(units), len(powers), -1) / (units[:, None] ** powers)[..., None]
    assert np.isfinite(rescaled).all()
    assert_allclose(rescaled / rescaled[4], 1, rtol=2e-8)


@pytest.mark.parametrize("name", ["built in", "declared"])
def test_centered_has_its_params_as_jmap(name):
    family = FAMILIES[name]()
    params = dict(zip(family.names, ([0.3, 50.0], 1e-7), strict=True))
    prior = JCP.centered(family, params, [[2.0], [70.0]])
    assert_allclose(prior.beta, [[2, 2], [70, 70]])
    for key, values in prior.jmap().items():
        assert_allclose(values, np.broadcast_to(params[key], (2, 2)), rtol=1e-8)
