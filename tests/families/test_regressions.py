import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

from jaxjcp import JCP, NumericalError
from jaxjcp.families import LogisticRegression, PoissonRegression

SEPARATED = np.column_stack([np.ones(6), [-2, -1, -0.5, 0.5, 1, 3]]), np.array([0, 0, 0, 1, 1, 1])


def simulated(n, size, count, seed=0):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(n), rng.normal(size=(n, size - 1))])
    chances = special.expit(design @ rng.normal(size=size) * 2 / size**0.5)
    return design, rng.uniform(size=(count, n)) < chances


def scoring_step(design, y, coefficients, firth):
    """The step to the root of the score, modified by the leverages as in Firth (1993)."""
    p = special.expit(design @ coefficients)
    information = design.T @ (design * (p * (1 - p))[:, None])
    leverages = p * (1 - p) * np.sum(design * np.linalg.solve(information, design.T).T, axis=1)
    return np.linalg.solve(information, design.T @ (y - p + firth * leverages * (0.5 - p)))


@pytest.mark.parametrize(("n", "size", "count"), [(12, 3, 200), (40, 6, 5), (900, 200, 1)])
@pytest.mark.slow
def test_firth_and_maximum_likelihood_over_many_responses(n, size, count):
    design, responses = simulated(n, size, count)
    posterior = JCP.jeffreys(LogisticRegression(design)).update(responses)
    firth, likelihood = (np.asarray(m["coefficients"]) for m in (posterior.map(), posterior.jmap()))
    assert firth.shape == (count, size)
    assert not np.isnan(likelihood).all()
    for y, penalized, plain in zip(responses, firth, likelihood, strict=True):
        assert_allclose(scoring_step(design, y, penalized, True), 0, atol=1e-8)
        if np.isfinite(plain).all():
            assert_allclose(scoring_step(design, y, plain, False), 0, atol=1e-8)
        else:
            margins = (2 * y - 1)[:, None] * design
            assert optimize.linprog(
                np.zeros(size), -margins, -np.ones(n), bounds=(None, None)
            ).success


@pytest.mark.slow
def test_separated_data_have_a_posterior_but_no_jmap():
    design, y = SEPARATED
    posterior = JCP.jeffreys(LogisticRegression(design)).update(y)
    with pytest.raises(NumericalError, match=r"separated.*Firth"):
        posterior.jmap()

    def integrand(t):
        theta = np.sinh(t)
        eta = theta @ design.T
        logs = special.log_expit(eta) + special.log_expit(-eta)
        i, j = np.triu_indices(6, 1)  # the determinant by Cauchy and Binet, which cannot cancel
        log_det = special.logsumexp(
            logs[:, i] + logs[:, j] + 2 * np.log(design[j, 1] - design[i, 1]), 1
        )
        density = np.exp(special.log_expit((2 * y - 1) * eta).sum(1) + log_det / 2) * np.cosh(
            t
        ).prod(1)
        return density[:, None] * np.column_stack([np.ones(len(t)), theta])

    mass, *moments = integrate.cubature(integrand, [-6, -6], [6, 6], rtol=1e-10).estimate
    assert_allclose(posterior.log_normalizer(), np.log(mass), atol=1e-8, rtol=0)
    assert_allclose(posterior.mean()["coefficients"], np.array(moments) / mass, atol=1e-8)
    assert set(posterior.summary()["status"]) == {"no mode"}
    assert posterior.summary().iloc[:, 1:-1].notna().all(axis=None)


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 0.25), (0, 1e-8), (-1.7e12, 2.0**20)])
def test_a_covariates_origin_and_unit_do_not_matter(origin, unit):
    design, y = SEPARATED
    moved = pd.DataFrame({"time": origin + unit * design[:, 1], "constant": 2})
    posterior = JCP.jeffreys(LogisticRegression(moved)).update(pd.Series(y > 0))
    assert_allclose(posterior.map()["coefficients"][0] * unit, 1.428982163200849, rtol=1e-8)


@pytest.mark.parametrize("groups", [3, 7])
@pytest.mark.slow
def test_groups_have_independent_closed_forms(groups):
    """With a column for each group, the rates are gamma and the chances beta."""
    rng = np.random.default_rng(groups)
    design = np.repeat(np.eye(groups), 5, axis=0)
    counts = rng.poisson(design @ np.geomspace(1e-3, 300, groups))
    totals = counts @ design + 0.5
    table = JCP.jeffreys(PoissonRegression(design)).update(counts).summary()
    law = stats.loggamma(totals, loc=-np.log(5))
    allowed = (
        1e-2 * (law.ppf(0.75) - law.ppf(0.25))
        if groups > 3
        else 1e-8 * (law.std() + abs(law.mean()))
    )
    exact = [law.median(), law.ppf(0.025), law.ppf(0.975), law.mean(), law.std()]
    assert np.all(np.abs(table.iloc[:, 1:-1].to_numpy().T - exact) < allowed)


def test_propriety():
    design, y = SEPARATED
    assert JCP.jeffreys(LogisticRegression(design)).is_proper()
    poisson = JCP.jeffreys(PoissonRegression(design))
    assert poisson.diagnose().label == "improper"
    assert poisson.update(0 * y).is_proper()
    totals = JCP(LogisticRegression(design), [y @ design, [9.0, 0.0]], 1.0)
    assert_array_equal(totals.is_proper(), [True, False])


@pytest.mark.slow
def test_gradient_of_firths_estimate_in_the_design():
    design, y = SEPARATED

    def slope(scale):
        return JCP.jeffreys(LogisticRegression(design * scale)).update(y).map()["coefficients"][1]

    assert_allclose(jax.grad(slope)(2.0), -1.428982163200849 / 4, rtol=1e-7)


def test_bad_designs_and_responses_are_named():
    design, y = SEPARATED
    for bad, message in [
        (design[:, 1], "a row for each response"),
        (np.column_stack([design, design @ [1, 3]]), "Column 2"),
        (np.where(design == 3, np.nan, design), r"design\[5, 1\] = nan"),
    ]:
        with pytest.raises(ValueError, match=message):
            LogisticRegression(bad)
    prior = JCP.jeffreys(LogisticRegression(design))
    for bad, message in [
        (y[:5], r"must end with \(6,\)"),
        (2 * y - 1, r"x\[0\] = -1.0 is outside the family's support, 0 or 1"),
        (np.ma.masked_array(y, np.arange(6) == 2), "masked in part"),
    ]:
        with pytest.raises(ValueError, match=message):
            prior.update(bad)
