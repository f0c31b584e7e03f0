"""Streamed figures against NumPy's on all the values at once."""

import numpy as np
import pytest

from jaxjcp.studies.tallies import AbsoluteMedian, Mean, Median, RootMeanSquare, values_kept

FIGURES = {
    Mean: np.mean,
    RootMeanSquare: lambda x: np.sqrt(np.mean(x**2)),
    Median: np.median,
    AbsoluteMedian: lambda x: np.median(np.abs(x)),
}


def tallied(kind, values, chunks=1):
    tally = kind(len(values))
    for chunk in np.array_split(values, min(chunks, len(values))):
        tally.add(chunk)
    return tally


@pytest.mark.parametrize("kind", FIGURES)
@pytest.mark.parametrize("size", [1, 2, 7, 50_001])
def test_figures_are_exact_in_bounded_memory(kind, size):
    rng = np.random.default_rng(0)
    for values in (rng.normal(1, 2, size), rng.poisson(2, size) - 1.0, np.zeros(size)):
        for chunks, unit in ((1, 1.0), (37, 1e200), (500, 1e-200)):
            tally = tallied(kind, unit * values, chunks)
            assert tally.figure()[0] / unit == pytest.approx(FIGURES[kind](values), rel=1e-12)
            assert sum(np.size(x) for x in vars(tally).values()) <= values_kept(size) + 5


@pytest.mark.parametrize("kind", FIGURES)
def test_the_standard_error_is_the_spread_of_repeated_figures(kind):
    samples = np.random.default_rng(1).normal(1, 2, (600, 2000))
    figures, errors = np.transpose([tallied(kind, values, 3).figure() for values in samples])
    assert errors.mean() == pytest.approx(figures.std(), rel=4 / np.sqrt(2 * len(samples)))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("index", [0.5, 1, 2, 4])
def test_a_pareto_tail_has_moments_only_below_its_index(index, sign):
    values = 1000 + sign * np.random.default_rng(2).pareto(index, 20_000)
    assert np.isfinite(tallied(Mean, values, 5).figure()).tolist() == [index > 1] * 2
    assert np.isfinite(tallied(RootMeanSquare, values, 5).figure()).tolist() == [index > 2] * 2


def test_an_infinite_value_makes_the_mean_infinite_and_leaves_the_median():
    values = np.array([1.0, -np.inf, 2.0, 3.0, 4.0])
    assert [tallied(kind, values, 3).figure()[0] for kind in FIGURES] == [-np.inf, np.inf, 2, 3]
    assert np.isnan(tallied(Mean, np.append(values, np.inf)).figure()[0])
