import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from jaxjcp import JCP, ImproperError, plots, studies
from jaxjcp import families as f

JEFFREYS = JCP.jeffreys(f.Exponential())
X = np.array([0.4, 1.1, 2.5, 0.2, 6.0, 6.0])


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def labels(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


def test_a_heavy_marginal_is_a_density_per_decade_and_names_stay_text(ax):
    priors = {r"$\frac$": JEFFREYS, "_one": JEFFREYS.update(2.0)}
    assert plots.marginal(priors, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    assert ax.get_xscale() == "log"
    assert_allclose(y, stats.expon(scale=0.5).pdf(x) * x * np.log(10), rtol=3e-3)
    assert labels(ax) == [r"\$\frac\$: improper", "_one: 95% from 0.01266 to 1.844"]
    with pytest.raises(ImproperError):
        plots.marginal(JEFFREYS, ax=ax)
    with pytest.raises(ValueError, match="no parameter 'mu'"):
        plots.marginal(priors, "mu", ax=ax)


def test_a_forest_is_sorted_and_marks_an_improper_group(ax):
    posterior = JEFFREYS.update(X, groups=list("aabbcc"), censored=X == 6)
    plots.forest(posterior, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a", "c"]
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()[:2]]
    assert_allclose(ends, stats.gamma(2, scale=1 / np.c_[[2.7, 1.5]]).ppf([0.025, 0.975]))
    assert [note.get_text() for note in ax.texts] == ["improper"]


def test_the_predictive_allows_for_censoring(ax):
    posterior, law = JEFFREYS.update(X, censored=X == 6), stats.lomax(4, scale=X.sum())
    plots.predictive(posterior, X, censored=X == 6, ax=ax)
    heights, edges, _ = ax.patches[0].get_data()
    x, y = ax.lines[0].get_data()
    assert_allclose(heights @ np.diff(np.log10(edges)), 4 / 6)
    assert_allclose(y, law.pdf(x) * x * np.log(10), rtol=1e-3)
    ax.clear()
    predicted, shares = plots.calibration(posterior, X, censored=X == 6, ax=ax).lines[1].get_data()
    assert_allclose(predicted, law.cdf(np.unique(X)), atol=1e-8)
    assert_allclose(shares, np.array([1, 2, 3, 4, 4]) / 6)


@pytest.mark.slow
def test_the_jhpd_contour_is_a_level_of_the_likelihood(ax):
    plots.regions(JCP.jeffreys(f.Normal()).update(X), ax=ax)
    loc, scale = ax.collections[0].get_paths()[0].vertices.T
    assert np.ptp(stats.norm(loc, scale).logpdf(X[:, None]).sum(axis=0)) < 0.01
    assert_allclose(ax.lines[1].get_xydata(), [[X.mean(), X.std()]])
    assert labels(ax) == ["95% JHPD", "JMAP", "95% HPD", "MAP"]


def test_regions_of_a_simplex_name_the_remedy(ax):
    with pytest.raises(ValueError, match=r"3 entries.*reparameterize"):
        plots.regions(JCP.jeffreys(f.Categorical(3)), ax=ax)


def test_a_map_marks_improper_points_and_infinite_values(ax):
    def prior(alpha, beta):
        return JCP(f.Weibull(1.0), alpha, beta)

    grid = studies.sensitivity(prior, [], alpha=[2, 1], beta=[-1, 0.5, 3], metrics=["mean"])
    finite, improper, infinite = plots.sensitivity(grid, "mean", ax=ax).collections
    assert_allclose(finite.get_array()[2], [0.5, 1.0])
    assert [mesh.get_array().mask[:, 0].argmin() for mesh in (improper, infinite)] == [0, 1]
    assert labels(ax) == ["improper", "infinite"]


def test_study_curves_have_their_error_bands(ax):
    study = studies.simulate(jax.random.key(0), JEFFREYS, {"rate": [1, 2]}, [9, 3], 500)
    plots.study(study, ax=ax)
    first = study.sel(rate=1, n=[3, 9], parameter="rate")
    assert_allclose(ax.lines[0].get_xydata(), np.c_[[3, 9], first.coverage])
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert_allclose(top, (first.coverage + 2 * first.coverage_mcse).max())
    assert labels(ax) == ["rate = 1.0, rate", "rate = 2.0, rate"]
