from decimal import Decimal

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxjcp import JCP, ImproperError, NumericalError
from jaxjcp.families import InverseGaussian
from tests import declared

PRIOR = JCP.jeffreys(InverseGaussian())
X = [1, 2, 4, 8]
POSTERIOR = PRIOR.update(X)


@pytest.mark.parametrize(
    "data",
    [
        tuple(X),
        np.array(X, np.float32),
        np.array(X, np.uint8),
        np.array([Decimal(x) for x in X]),
        np.ma.masked_invalid([*X, np.nan]),
        np.ma.masked_less([-5, *X], 0),
        pd.Series(X, index=[7, 3, 5, 1]),
        pd.Series(X, dtype="Int64"),
        pl.Series(X),
    ],
    ids=lambda data: type(data).__name__,
)
def test_data_as_users_hold_them(data):
    posterior = PRIOR.update(data)
    assert_array_equal(posterior.alpha, [15, 1.875])
    assert posterior.beta == 4


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([1.0, 0.0], r"x\[1\] = 0.0 is outside the family's support"),
        ([[1.0, 2.0], [-3.0, 1.0]], r"x\[1, 0\] = -3.0 is outside"),
        ([np.nan, 1.0], r"x\[0\] = nan is missing"),
        ([1.0, None], r"x\[1\] = nan is missing"),
        (pd.Series([1, None], dtype="Int64"), r"x\[1\] = nan is missing"),
        (pl.Series([1.0, None]), r"x\[1\] = nan is missing"),
        ([1.0, np.inf], r"x\[1\] = inf is not finite"),
        (["1.5", "2"], "real numbers"),
        (pd.Series(["1.5", "2"]), "real numbers"),
        (pd.to_timedelta([1, 2], "h"), "durations"),
        ([1 + 1j], "real numbers"),
        ([[1.0], [1.0, 2.0]], "rectangular"),
    ],
)
@pytest.mark.parametrize("family", [InverseGaussian, declared.gamma])
def test_bad_data_are_named(family, data, message):
    with pytest.raises(ValueError, match=message):
        JCP.jeffreys(family()).update(data)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PRIOR.update(X, axis=1), "axis=1 is out of range"),
        (lambda: PRIOR.update(X, weights=[1, 1]), "one entry per observation"),
        (lambda: PRIOR.update(X, weights=[1, -1, 1, 1]), r"weights\[1\] = -1.0"),
        (lambda: PRIOR.update(np.ones((4, 3))).update(np.ones((4, 2))), "do not broadcast"),
        (lambda: PRIOR.update_statistics([1.0, 1.0], -1), "count = -1.0"),
        (lambda: JCP(InverseGaussian(), [1.0, 2.0, 3.0], 1.0), "length 2"),
        (lambda: JCP(InverseGaussian(), [1.0, np.nan], 1.0), r"alpha\[1\] = nan"),
        (lambda: JCP.centered(InverseGaussian(), {"mu": -1, "lam": 1}, 1), "outside"),
        (lambda: JCP.centered(InverseGaussian(), {"mu": 1, "lam": 1}, -1), "strength"),
        (lambda: POSTERIOR.log_prob({"mu": 1, "lamb": 1}), "Did you mean 'lam'"),
        (lambda: POSTERIOR.log_prob({"mu": 1}), r"lacks \['lam'\]"),
        (lambda: POSTERIOR.cdf({"mew": 1}), "no parameter 'mew'"),
        (lambda: POSTERIOR.mean(lambda p: p["lambda"]), "Did you mean 'lam'"),
        (lambda: POSTERIOR.reparameterize("drfit"), "Did you mean 'drift'"),
        (lambda: POSTERIOR.interval(95), "such as 0.95"),
        (lambda: POSTERIOR.quantile([0.5, 1.5]), r"q\[1\] = 1.5"),
        (lambda: POSTERIOR.mean(rtol=0), "rtol"),
        (lambda: InverseGaussian(lam=0), "positive"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("pieces", [[[2.0]], [[0.7] * 3], [[0.7] * 3, [0.7] * 7], [[1e-7] * 1000]])
def test_data_without_spread_are_improper(pieces):
    posterior = PRIOR
    for piece in pieces:
        posterior = posterior.update(piece)
    assert not posterior.is_proper()
    assert posterior.log_normalizer() == np.inf
    assert posterior.diagnose().label == "improper"
    assert set(posterior.summary()["status"]) == {"improper"}
    for question in (posterior.mean, posterior.jmap, posterior.interval):
        with pytest.raises(ImproperError, match=r"tied.*JCP\.centered"):
            question()


@pytest.mark.parametrize("family", [InverseGaussian, declared.gamma])
def test_empty_or_dropped_data_leave_the_prior_as_it_is(family):
    for prior in (JCP.jeffreys(family()), JCP.jeffreys(family()).update([0.3, 0.9])):
        for posterior in (prior.update([]), prior.update([np.nan, -1.0], weights=[0, 0])):
            assert_array_equal(*(np.hstack(jax.tree.leaves(p)) for p in (posterior, prior)))


def test_shapes():
    x = np.random.default_rng(0).gamma(3.0, size=(2, 5, 3))
    batch = PRIOR.update(x, axis=1)
    assert batch.batch_shape == (2, 3)
    assert_allclose(batch[1, 2].alpha, PRIOR.update(x[1, :, 2]).alpha)
    assert PRIOR.update(x, axis=None).batch_shape == (2, 5, 3)
    assert PRIOR.update(2.0).beta == 1
    assert batch.quantile([[0.1], [0.9]])["lam"].shape == (2, 1, 2, 3)
    assert batch.cdf({"mu": np.ones((4, 1, 1))})["mu"].shape == (4, 2, 3)
    assert batch.log_kernel({"mu": np.ones((4, 1, 1)), "lam": 1}).shape == (4, 2, 3)
    assert batch.summary().loc[(1, 2, "mu"), "jmap"] == pytest.approx(x[1, :, 2].mean())
    assert batch[:0].mean()["lam"].shape == (0, 3)
    assert repr(batch) == "JCP(InverseGaussian(mu, lam), batch_shape=(2, 3))"


def test_the_ends_of_the_range():
    assert_array_equal(POSTERIOR.quantile([0, 1])["mu"], [0, np.inf])
    assert_array_equal(POSTERIOR.cdf({"lam": [-1, 0, np.inf]})["lam"], [0, 0, 1])
    assert POSTERIOR.log_prob({"mu": -1, "lam": 1}) == -np.inf


def test_a_missed_tolerance_raises():
    with pytest.raises(NumericalError, match="did not reach rtol"):
        JCP.jeffreys(declared.poisson()).update([3, 4]).mean(rtol=1e-17)


def test_single_precision_is_refused():
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="jax_enable_x64"):
        POSTERIOR.mean()
