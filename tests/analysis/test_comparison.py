import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from jaxjcp import JCP, ImproperError, Mixture, compare, datasets
from jaxjcp import families as f
from tests import declared

TIMES = datasets.repair_times()


def student(x):
    others = [np.delete(x, i) for i in range(len(x))]
    scales = np.std(others, axis=1) * np.sqrt(len(x) / (len(x) - 1))
    return stats.t(len(x) - 1, np.mean(others, axis=1), scales).logpdf(x)


def test_the_table_against_closed_forms():
    priors = {"exponential": JCP(f.Exponential(), 2, 1), "log-normal": JCP.jeffreys(f.LogNormal())}
    table, size = compare(priors | {"other": JCP(f.Exponential(), 9, 1)}, TIMES), len(TIMES)
    best = student(np.log(TIMES)) - np.log(TIMES)
    worse = stats.lomax(size, scale=2 + TIMES.sum() - TIMES).logpdf(TIMES)
    assert table.index[0] == "log-normal"
    for name, logs in (("log-normal", best), ("exponential", worse)):
        exact = [size * g(x) for x in (logs, logs - best) for g in (np.mean, stats.sem)]
        assert_allclose(table.loc[name].iloc[:4], exact, rtol=1e-9)
    evidence = special.gammaln(size + 1) + np.log([2, 9]) - 47 * np.log(TIMES.sum() + np.r_[2, 9])
    found = table.loc[["exponential", "other"], ["log_evidence", "log_bayes_factor"]]
    assert_allclose(found.T, [evidence, evidence - evidence.max()], atol=1e-9)
    assert table.loc["log-normal"].iloc[4:].isna().all()


def test_an_outlier_is_left_out_without_subtracting_it():
    x = np.array([1.0, 1.25, 0.5, 1e12, 0.75])
    table = compare({"normal": JCP.jeffreys(f.Normal())}, np.ma.array([*x, -1], mask=[0] * 5 + [1]))
    assert_allclose(table["elpd_loo"], student(x).sum(), rtol=1e-10)


def test_censored_rows_are_predicted_by_their_survival():
    x, censored = np.minimum(TIMES, np.where(np.arange(46) % 2, 3, 5)), TIMES > 5
    law = stats.lomax(np.sum(~censored) - ~censored, scale=x.sum() - x)
    families = {"conjugate": f.Exponential(), "integrated": declared.exponential()}
    table = compare({name: JCP.jeffreys(k) for name, k in families.items()}, x, censored=censored)
    exact = np.where(censored, law.logsf(x), law.logpdf(x)).sum()
    assert_allclose(table["elpd_loo"], exact, rtol=1e-8)


def test_a_mixture_is_reweighted_for_each_row():
    prior, x = Mixture([JCP(f.Poisson(), 3, 2), JCP(f.Poisson(), 9, 1)], [1, 1]), [2, 7, 2]
    exact = sum(prior.log_evidence(x) - prior.log_evidence(np.delete(x, i)) for i in range(3))
    assert_allclose(compare({"mixed": prior}, x)["elpd_loo"], exact, rtol=1e-10)


def test_refusals():
    normal, regression = JCP.jeffreys(f.Normal()), f.PoissonRegression(np.ones((3, 1)))
    with pytest.raises(ImproperError, match=r"'normal': without x\[2\]"):
        compare({"normal": normal}, [0.7, 0.7, 3.0, 0.7])
    with pytest.raises(ValueError, match="'counts' is discrete"):
        compare({"normal": normal, "counts": JCP.jeffreys(f.Poisson())}, [1, 2, 3])
    with pytest.raises(ValueError, match="regression"):
        compare({"glm": JCP.jeffreys(regression)}, [1, 2, 3])
    with pytest.raises(ValueError, match=r"'life': x\[1\] = -2"):
        compare({"normal": normal, "life": JCP.jeffreys(f.Exponential())}, [1, -2, 3])
