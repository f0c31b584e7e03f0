import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from jaxjcp import JCP
from jaxjcp import families as f

PRIOR = JCP.jeffreys(f.Normal())
X = np.array([1.0, 7.0, 2.0, 0.7, 4.0, 0.7, 0.7])
SITES = ["b", "one", "b", "a", "b", "a", "a"]


def test_single_and_tied_groups_are_marked_and_spoil_no_other():
    table = PRIOR.update(X, groups=pd.Series(SITES, name="site")).summary()
    assert table.index.names == ["site", "parameter"]
    statuses = table["status"].xs("loc", level="parameter").to_dict()
    assert statuses == {"a": "improper", "b": "ok", "one": "improper"}
    alone = PRIOR.update([1.0, 2.0, 4.0]).summary()
    assert_allclose(table.loc["b"].iloc[:, :-1], alone.iloc[:, :-1], rtol=1e-12)


@pytest.mark.parametrize(
    "hold",
    [
        list,
        tuple,
        np.array,
        pd.Categorical,
        lambda x: pd.Series(x, dtype="string"),
        lambda x: pd.Categorical(x, ["one", "unused", "b", "a"]),
        pl.Series,
        lambda x: pl.Series(x, dtype=pl.Categorical),
    ],
)
def test_labels_as_users_hold_them(hold):
    posterior = PRIOR.update(X, groups=hold(SITES))
    assert posterior.groups.tolist() == ["a", "b", "one"]
    assert posterior.beta.tolist() == [3, 3, 1]


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None, "b"],
        [1, np.nan, 2],
        pd.array([1, None, 2], "Int64"),
        pl.Series(["a", None, "b"]),
        pl.Series([1, None, 2]),
        np.ma.array([1, 5, 2], mask=[0, 1, 0]),
    ],
)
def test_a_missing_label_is_named(labels):
    with pytest.raises(ValueError, match=r"groups\[1\] is missing"):
        PRIOR.update(X[:3], groups=labels)


@pytest.mark.parametrize(
    "hold", [list, pl.Series, pd.array, lambda x: np.ma.array([*x[:2], 0], mask=[0, 0, 1])]
)
def test_large_integer_labels_stay_apart_beside_a_dropped_row(hold):
    ids = [2**60, 2**60 + 1]
    posterior = PRIOR.update(X[:3], groups=hold([*ids, None]), weights=[1, 1, 0])
    assert posterior.groups.tolist() == ids
    assert posterior.groups.dtype.kind == "i"


def test_ranked_and_compound_labels():
    order = ["one", "b", "a"]
    assert PRIOR.update(X, groups=pl.Series(SITES, dtype=pl.Enum(order))).groups.tolist() == order
    pairs = pd.MultiIndex.from_arrays([SITES, [1, 1, 1, 1, 2, 1, 1]])
    for groups in (pairs, pairs.tolist()):
        posterior = PRIOR.update(X, groups=groups)
        assert posterior.groups.tolist() == [("a", 1), ("b", 1), ("b", 2), ("one", 1)]
        assert posterior.update(X, groups=groups).beta.tolist() == [6, 4, 2, 2]
        assert len(posterior.summary()) == 8


def test_a_labelled_prior_aligns_by_label():
    first = PRIOR.update(X, groups=SITES)
    second = first.update([9.0, 5.0], groups=["one", "a"], weights=[1, 0.5])
    assert second.beta.tolist() == [3.5, 3, 2]
    assert_allclose(second.group("one").jmap()["loc"], 8.0)
    assert second[1:].groups.tolist() == ["b", "one"]
    with pytest.raises(ValueError, match=r"groups\[0\] = 'new'"):
        first.update([1.0], groups=["new"])


def test_very_unequal_groups_keep_their_digits_and_work_under_jit():
    rng = np.random.default_rng(0)
    codes = np.minimum(rng.zipf(1.3, 20_000), 300) - 1
    x = 1e9 + codes + rng.integers(-999, 999, len(codes)) / 1024
    exact = pd.Series(x - 1e9).groupby(codes).std(ddof=0).reindex(range(300))
    exact = exact.where(exact > 0)

    def posterior(x, codes):
        return PRIOR.update(x, groups=codes, num_groups=300)

    for update in (posterior, jax.jit(posterior)):
        assert_allclose(update(x, codes).jmap()["scale"], exact, rtol=1e-10)
    with pytest.raises(ValueError, match="from 0 to 299"):
        posterior(x, codes + 1)
