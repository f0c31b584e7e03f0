"""High-precision values; each file's `conventions` gives its method."""

import json
from pathlib import Path

import jax.numpy as jnp
import pytest
from numpy.testing import assert_allclose

from jaxjcp import JCP, ImproperError


def cases(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())["cases"]


def checked_posterior(family, case):
    """A case's posterior, whose propriety and evidence have been checked."""
    posterior = JCP.jeffreys(family).update(case["data"])
    assert posterior.is_proper() == case["is_proper"]
    base = family.observations.log_base_measure(jnp.array(case["data"])).sum()
    exact = float(case["log_marginal_likelihood"])
    assert_allclose(posterior.log_normalizer() + base, exact, rtol=0, atol=1e-8)
    if not case["is_proper"]:
        with pytest.raises(ImproperError, match="tied"):
            posterior.std()
    return posterior
