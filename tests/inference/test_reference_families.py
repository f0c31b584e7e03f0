"""Families declared from their log-partition functions alone, against high-precision values."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxjcp import JCP
from tests import declared
from tests.references import cases, checked_posterior

CASES = [case for case in cases("families") if case["family"] != "von_mises"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['family']}-{case['name']}")
@pytest.mark.slow
def test_reference_case(case):
    family = getattr(declared, case["family"])()
    posterior = checked_posterior(family, case)
    if not case["is_proper"]:
        return
    table = posterior.summary()
    for name, row in case["parameters"].items():
        found = table.loc[name, ["jmap", "mean", "sd", "lower", "median", "upper"]].astype(float)
        exact = np.array([row["jmap"], row["mean"], row["sd"], *row["quantiles"]], float)
        if (case["family"], case["name"], name) == ("gamma", "n2", "rate"):
            # The one hard case: 1e-4 of the mass lies at rates below float64's range.
            assert table.loc[name, "status"] == "inaccurate"
            exact[3:] = np.nan
        assert_allclose(found, exact, rtol=1e-8)


def test_a_periodic_parameter_whose_mass_lies_at_both_ends():
    for case in cases("families"):
        if case["family"] == "von_mises" and case["is_proper"]:
            posterior = JCP.jeffreys(declared.von_mises()).update(case["data"])
            means = posterior.mean(lambda p: [p["concentration"], jnp.cos(p["loc"])])
            exact = case["parameters"]
            assert_allclose(means, [exact["concentration"]["mean"], exact["loc"]["mean_cos"]], 1e-8)
