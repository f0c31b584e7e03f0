"""Corollary 4 on raw observations, as the experiment draws them."""

import numpy as np
import pytest

from experiments import corollary4 as c


@pytest.mark.parametrize("ratio", c.RATIOS)
def test_jeffreys_posterior_is_proper_from_two_observations(ratio):
    x = c.draw(0, ratio, 3, 1_000_000)
    assert [c.count_proper(x[:n]) for n in (1, 2, 3)] == [0, 1_000_000, 1_000_000]


@pytest.mark.parametrize("ratio", c.RATIOS)
def test_rounded_data_are_improper_exactly_when_they_all_tie(ratio):
    x = c.rounded(c.draw(1, ratio, 3, 1_000_000)[:, :20_000], 1)
    tied = np.ptp(x, axis=0) == 0
    assert tied.any()
    np.testing.assert_array_equal(c.JEFFREYS.update(x).is_proper(), ~tied)


def test_improper_priors_become_proper_at_the_exact_rate():
    replicates = 40_000
    found = c.shares_by_size(c.draw(2, 1.0, 28, replicates))
    for prior in c.IMPROPER:
        for n in (2, 5, 14, 20):
            share = c.exact_share(prior, n)
            error = np.sqrt(share * (1 - share) / replicates)
            assert abs(found[str(prior)][n] - share) < 4 * error


@pytest.mark.parametrize(("share", "n"), [(0.5, 14), (0.95, 24), (0.99, 28)])
def test_the_exact_share_passes_its_marks(share, n):
    assert c.exact_share((0, 0, 5), n - 1) < share < c.exact_share((0, 0, 5), n)
