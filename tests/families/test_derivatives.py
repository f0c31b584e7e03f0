"""Derivatives at second order, and where a family's stable forms have a special point."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from jaxjcp import JCP
from jaxjcp import families as f


@pytest.mark.slow
def test_second_derivatives_survive_a_scan():
    def log_kernel(v):
        def step(prior, x):
            return prior.update(x), prior.update(x).log_kernel({"concentration": 2.0, "rate": 3.0})

        return jax.lax.scan(step, JCP(f.Gamma(), [-1.0, 3.0], 2.0), jnp.array([v, 0.5]))[1][-1]

    assert_allclose(jax.hessian(log_kernel)(0.3), -2 / 0.3**2, rtol=1e-8)


def test_reverse_mode_twice():
    def quantile(beta):
        return JCP(f.Poisson(), 2.0, beta).quantile(0.3)["rate"]

    assert_allclose(jax.grad(jax.grad(quantile))(2.0), special.gammaincinv(2.5, 0.3) / 4)


def test_a_jmap_on_the_boundary_moves_inward():
    def jmap(weights):
        return JCP.jeffreys(f.Bernoulli()).update([1, 1, 0], weights=weights).jmap()["probs"]

    assert_allclose(jax.grad(jmap)(jnp.array([1.0, 1, 0])), [0, 0, -0.5], atol=1e-15)


def test_angles_without_a_direction_have_no_false_gradient():
    family = f.VonMises(concentration=2.0)
    assert np.isnan(
        jax.grad(lambda a: JCP(family, a, 0.0).log_prob({"loc": 0.5}))(jnp.zeros(2))
    ).all()
    assert abs(jax.grad(lambda loc: JCP.jeffreys(family).log_prob({"loc": loc}))(0.5)) < 1e-15
