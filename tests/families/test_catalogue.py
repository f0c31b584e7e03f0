"""The reference values and the hard cases, through the built-in families."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxjcp import JCP, ImproperError, families
from tests.references import cases, checked_posterior

FAMILIES = {
    "gamma": families.Gamma,
    "beta": families.Beta,
    "von_mises": families.VonMises,
    "standard_inverse_gaussian": lambda: families.InverseGaussian(lam=1.0),
    "curved_normal": families.CurvedNormal,
}
HARD = {case["id"]: case for case in cases("hard_cases")}


def hard(name):
    case = HARD[name]
    return case["input"], case["expected"], case["rtol"]


@pytest.mark.parametrize("case", cases("families"), ids=lambda c: f"{c['family']}-{c['name']}")
def test_reference_case(case):
    family = FAMILIES[case["family"]]()
    posterior = checked_posterior(family, case)
    if not case["is_proper"]:
        return
    table = posterior.summary()
    assert set(table["status"]) == {"ok"}
    for name, row in zip(family.names, case["parameters"].values(), strict=True):
        found = table.loc[name, ["jmap", "mean", "sd", "lower", "median", "upper"]].astype(float)
        exact = np.array([row["jmap"], row["mean"], row["sd"], *row["quantiles"]], float)
        assert_allclose(found, exact, rtol=1e-8)
        assert_allclose(posterior.cdf({name: exact[3:]})[name], [0.025, 0.5, 0.975], atol=1e-8)
        if "mean_cos" in row:
            means = posterior.mean(lambda p: [jnp.cos(p["loc"]), jnp.sin(p["loc"]), p["loc"]])
            assert_allclose(means, [row["mean_cos"], row["mean_sin"], row["mean"]], atol=1e-8)


def test_hard_densities():
    given, exact, rtol = hard("ig_infinite_mean")
    family, params = families.InverseGaussian(), {"mu": np.inf, "lam": given["lam"]}
    found = [
        np.exp(family.log_prob(params, given["x"])),
        family.distribution(params).cdf(given["x"]),
    ]
    assert_allclose(found, [float(exact["pdf"]), float(exact["cdf"])], rtol)
    for name, family, keys in (
        ("ig_parameter_names", families.InverseGaussian(), ("mu", "lam")),
        ("vonmises_logpdf_overflow", families.VonMises(), ("mu", "kappa")),
        ("beta_logpdf_edge", families.Beta(), ("a", "b")),
    ):
        given, exact, rtol = hard(name)
        params = {ours: given[theirs] for ours, theirs in zip(family.names, keys, strict=True)}
        assert_allclose(family.log_prob(params, given["x"]), float(exact), rtol)


def test_hard_fits():
    given, exact, _ = hard("nearly_tied_data")
    shape = JCP.jeffreys(families.Gamma()).update(given["x"]).jmap()["concentration"]
    assert_allclose(shape, float(exact["gamma_shape"]), 1e-12)

    given, exact, rtol = hard("normal_which_jeffreys")
    posterior = JCP.jeffreys(families.Normal().reparameterize("variance")).update(given["x"])
    assert_allclose(
        posterior.interval()["variance"], np.array(exact["jcp_joint_jeffreys_df_n"], float), rtol
    )

    given, exact, rtol = hard("marginal_likelihood_wanted")
    prior = JCP(families.Poisson(), 2.0, 1.0)
    base = prior.family.observations.log_base_measure(jnp.array(given["x"], float)).sum()
    assert_allclose(
        prior.update(given["x"]).log_normalizer() - prior.log_normalizer() + base,
        float(exact),
        rtol,
    )

    given, exact, rtol = hard("logistic_separation")
    family = families.LogisticRegression(np.column_stack([np.ones(6), given["x"]]))
    firth = JCP.jeffreys(family).update(given["y"]).map()["coefficients"]
    assert_allclose(firth, [float(exact["intercept"]), float(exact["slope"])], rtol)


def test_hard_refusals():
    with pytest.raises(ImproperError, match="tied"):
        JCP.jeffreys(families.Gamma()).update(hard("tied_data")[0]["x"]).jmap()
    with pytest.raises(ValueError, match=r"x\[0, 2\] = 0.0 is outside the family's support"):
        JCP.jeffreys(families.Dirichlet(3)).update(hard("dirichlet_zero_share")[0]["x"])
