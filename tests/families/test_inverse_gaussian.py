import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jaxjcp import JCP, NumericalError, datasets
from jaxjcp.families import InverseGaussian
from tests import declared
from tests.references import cases

CASES = cases("inverse_gaussian")
DRIFT = InverseGaussian().reparameterize("drift")
COLUMNS = ["jmap", "median", "lower", "upper", "mean", "sd"]


def expected_row(case, name):
    row = {column: case[f"{column}_{name}"] for column in ("jmap", "mean", "sd")}
    row.update(zip(("lower", "median", "upper"), case[f"quantiles_{name}"] or (), strict=False))
    return {column: float(value) for column, value in row.items() if value is not None}


@pytest.fixture(scope="module")
def reference_batch():
    prior = JCP(DRIFT, [[c["a1"], c["a2"]] for c in CASES], [c["beta"] for c in CASES])
    return prior.summary(), np.asarray(prior.is_proper()), np.asarray(prior.log_normalizer())


@pytest.mark.parametrize("index", range(len(CASES)))
def test_reference_case(index, reference_batch):
    case, (table, proper, log_normalizer) = CASES[index], reference_batch
    if case["group"].startswith("within an ulp"):
        assert set(table.loc[index, "status"]) == {"undecided"}
        return
    assert proper[index] == case["is_proper"]
    assert_allclose(log_normalizer[index], float(case["log_normalizer"]), rtol=1e-15, atol=1e-8)
    for ours, theirs in (("psi", "psi"), ("lam", "lambda")):
        row, expected = table.loc[(index, ours)], expected_row(case, theirs)
        assert_allclose([row[column] for column in expected], list(expected.values()), rtol=1e-8)
        if not case["is_proper"]:
            assert row["status"] == "improper"
            assert row[COLUMNS].isna().all()


@pytest.mark.slow
def test_generic_route_is_never_wrong_on_the_reference_cases():
    prior = JCP(
        declared.inverse_gaussian(), [[c["a1"], c["a2"]] for c in CASES], [c["beta"] for c in CASES]
    )
    table, statuses = prior.summary(), prior.diagnose().label
    answered = 0
    for index, case in enumerate(CASES):
        wrong = {"improper"} if case["is_proper"] else {"ok", "inaccurate"}
        # That case diverges only beyond lam = 1e300, where no probe reaches.
        assert statuses[index] not in wrong or case["a2"] == -1e-300, case
        for ours, theirs in (("psi", "psi"), ("lam", "lambda")):
            for column, value in expected_row(case, theirs).items():
                found = table.loc[(index, ours), column]
                answered += not np.isnan(found)
                assert np.isnan(found) or found == pytest.approx(value, rel=1e-8, abs=0), case
    assert answered > 700


def test_repair_data():
    posterior = JCP.jeffreys(InverseGaussian()).update(datasets.repair_times())
    assert_allclose(list(posterior.jmap().values()), [3.6065, 1.6589], atol=5e-5)
    assert_allclose(posterior.interval(0.95)["mu"], [2.549, 6.908], atol=5e-4)
    assert posterior.mean()["mu"] == np.inf
    drift = posterior.reparameterize("drift")
    assert_allclose(list(drift.mean().values()), [0.2697, 1.6571], atol=5e-5)
    with pytest.raises(NumericalError, match=r"no MAP.*jmap"):
        drift.map()


def test_datasets():
    first, second = datasets.aircraft()
    series = [datasets.jug_bridge(), datasets.repair_times(), first, second]
    assert [len(x) for x in series] == [25, 46, 23, 6]
    assert_allclose([x.sum() for x in series], [20.08, 165.9, 2201, 493])


def as_a_user_would(family):
    """The same parameters, without the family's shortcut."""
    if family.names == ("theta",):
        return declared.inverse_gaussian().reparameterize("natural")
    return declared.inverse_gaussian()


@pytest.mark.parametrize("chart", ["drift", "natural"])
@pytest.mark.slow
def test_shortcut_covariance_and_cdf(chart):
    family = InverseGaussian().reparameterize(chart)
    x = datasets.jug_bridge()
    shortcut, generic = (JCP.jeffreys(f).update(x) for f in (family, as_a_user_would(family)))
    assert_allclose(shortcut.covariance(), generic.covariance(), rtol=1e-7)
    levels = np.array([1e-9, 0.3, 0.999])
    for probabilities in shortcut.cdf(shortcut.quantile(levels)).values():
        assert_allclose(np.reshape(probabilities, (3, -1)) - levels[:, None], 0, atol=1e-10)


@pytest.mark.parametrize("lam", [None, 2.5])
def test_declared_formulas_equal_the_definitions(lam):
    family = InverseGaussian(lam=lam)
    params = {"mu": 3.0} if lam else {"mu": 3.0, "lam": 2.5}
    x, theta = np.array([0.1, 2.0, 40.0]), family.to_natural(params)
    exact = stats.invgauss.logpdf(x, 3.0 / 2.5, scale=2.5)
    assert_allclose(family.log_prob(params, x), exact, rtol=1e-13)
    base = family.observations.log_base_measure(jnp.asarray(x))
    assert_allclose(family.statistic(x) @ theta - family.log_partition(theta) + base, exact)
    information = np.diag([2.5 / 27, 0.5 / 2.5**2])[: len(params), : len(params)]
    assert_allclose(family.fisher_information(params), information, atol=1e-14)
    assert_allclose(JCP.jeffreys(family).log_kernel(params), np.linalg.slogdet(information)[1] / 2)


def test_known_shape_closed_forms():
    """Section 3.1 of the paper."""
    alpha, beta = np.array([2.0, 2.0, 0.0, 0.0, -1.0]), np.array([3.0, -1.0, -2.0, 0.0, -1.0])
    prior = JCP(InverseGaussian(lam=1.0), alpha[:, None], beta)
    assert_array_equal(prior.is_proper(), [True, True, True, False, False])
    assert_allclose(prior.jmap()["mu"], [2 / 3, np.inf, np.inf, np.nan, np.nan])
    assert_allclose(prior[:3].map()["mu"], ((np.sqrt(beta**2 + 6 * alpha.clip(0)) - beta) / 3)[:3])
    assert_allclose(prior.mean()["mu"][:3], np.inf)
    assert_allclose(prior[2].quantile(0.9)["mu"], stats.invgamma.ppf(0.9, 0.5, scale=2), rtol=1e-8)


def test_nearly_tied_data_keep_their_digits():
    x = [9999999.5, 9999999.75, 10000000.0, 10000000.125, 10000000.625]
    prior = JCP.jeffreys(InverseGaussian())
    for posterior in (prior.update(x), prior.update(x[3:]).update(x[0]).update(x[1:3])):
        assert_allclose(posterior.jmap()["lam"], 6.95652184120981e21, rtol=1e-13)
        # At so small a spread the law is normal, and λ is chi-squared.
        exact = 6.95652184120981e21 * stats.chi2.ppf(0.025, 5) / 5
        assert_allclose(posterior.interval()["lam"][0], exact, rtol=1e-8)


def test_log_prob_keeps_its_digits_after_a_billion_observations():
    beta, psi, lam = 1e9, 0.500004, 3.00005
    prior = JCP.centered(DRIFT, {"psi": 0.5, "lam": 3.0}, beta)
    with mpmath.workdps(40):
        s = (mpmath.mpf(beta) + 1) / 2

        def rate(p):
            return beta * (2 * (mpmath.mpf(p) - 0.5) ** 2 + 1 / mpmath.mpf(3)) / 2

        mass = mpmath.quad(
            lambda p: (rate(p) / rate(0.5)) ** -s / mpmath.sqrt(p), np.linspace(0.4998, 0.5002, 9)
        )
        exact = (s - 1) * mpmath.log(lam) - lam * rate(psi) - mpmath.log(psi) / 2
        exact -= mpmath.loggamma(s) - s * mpmath.log(rate(0.5)) + mpmath.log(mass)
    assert_allclose(prior.log_prob({"psi": psi, "lam": lam}), float(exact), atol=1e-8, rtol=0)
