import json
from datetime import date
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jaxjcp import JCP, ConjugatePrior, ExponentialFamily, Mixture, load, measures, save
from jaxjcp import families as f
from tests import declared
from tests.registry import DESIGN, REGISTRY

STORED = Path(__file__).parent / "version_1"
X = np.array([0.1, 0.7, 0.3, 0.9])
EXAMPLES = {
    "far_normal": lambda: JCP.jeffreys(f.Normal()).update(1e9 + X).reparameterize("precision"),
    "censored_groups": lambda: JCP.jeffreys(f.InverseGaussian()).update(
        X, groups=["=1+1", 'é"\n', "=1+1", "=1+1"], censored=X > 0.8
    ),
    "mixture": lambda: Mixture([JCP(f.Poisson(), 3, 2), JCP(f.Poisson(), 9, 1)], [1, 3]).update(4),
    "regression": lambda: JCP.jeffreys(f.LogisticRegression(DESIGN)).update([0, 1, 1, 0, 1, 1]),
    "lebesgue": lambda: (
        ConjugatePrior(f.Gamma(), [0, 0], 0, measures.lebesgue).update(X).reparameterize("natural")
    ),
    "haar": lambda: ConjugatePrior(f.VonMises(concentration=2), [1, 0], 1, measures.left_haar),
    "dirichlet": lambda: JCP.jeffreys(f.Dirichlet(2)).update(np.c_[X, 1 - X]),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "prior.json"


def assert_identical(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_prior_comes_back_to_the_bit_and_its_first_format_still_opens(name, path):
    prior = EXAMPLES[name]()
    save(prior, path)
    assert_identical(load(path), prior)
    stored = load(STORED / f"{name}.json")
    assert jax.tree.structure(stored.family.chart) == jax.tree.structure(prior.family.chart)
    assert (type(stored), stored._labels) == (type(prior), prior._labels)
    for a, b in zip(*map(jax.tree.leaves, (stored, prior)), strict=True):
        assert_allclose(a, b, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("name", REGISTRY)
def test_every_built_in_family_is_rebuilt(name, path):
    prior = JCP.jeffreys(REGISTRY[name].build())
    save(prior, path)
    assert_identical(load(path), prior)


@pytest.mark.parametrize(
    "labels",
    [
        [2**62 + 1, 3],
        [0.1, 1e-300],
        [True, False],
        [1, "1"],
        pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
        pd.to_datetime(["2026-01-01", "2026-02-01"]),
        pd.to_datetime(["2026-01-01", "2026-07-01"]).tz_localize("UTC"),
    ],
)
def test_labels_keep_their_type(labels, path):
    prior = JCP.jeffreys(f.Poisson()).update([1, 2], groups=labels)
    save(prior, path)
    pd.testing.assert_index_equal(load(path).groups, prior.groups)
    assert load(path).update([1, 2], groups=labels).beta.tolist() == [2, 2]


def test_a_declared_family_is_passed_and_recognized(path):
    prior = JCP.jeffreys(declared.gamma()).update(X)
    save(prior, path)
    assert_identical(load(path, declared.gamma()), prior)
    with pytest.raises(ValueError, match="pass family="):
        load(path)
    for other in (f.Gamma(), declared.natural_gamma()):
        with pytest.raises(ValueError, match="another family"):
            load(path, other)
    save(JCP.jeffreys(declared.natural_gamma()), path)
    with pytest.raises(ValueError, match="another family"):
        load(path, declared.natural_normal())
    save(JCP.jeffreys(f.Weibull(2.0)), path)
    with pytest.raises(ValueError, match="fixed values"):
        load(path, f.Weibull(2.5))


@pytest.mark.parametrize("part", ["log_base_measure", "log_survival"])
def test_a_family_that_differs_in_an_optional_function_is_refused(part, path):
    def family(**changes):
        parts = {"log_base_measure": lambda x: 0 * x, "log_survival": lambda t, x: t[0] * x}
        return ExponentialFamily(
            lambda t: -jnp.log(-t[0]), lambda x: x[None], [declared.NEGATIVE], **parts | changes
        )

    save(JCP.jeffreys(family()).update(X, censored=X > 0.8), path)
    assert load(path, family()).beta == 3
    with pytest.raises(ValueError, match="another family"):
        load(path, family(**{part: lambda *at: -2 * at[-1]}))


def test_what_cannot_be_saved_is_refused_and_the_old_file_kept(path):
    path.write_text("old")
    own = measures.from_log_density(lambda p: -p["rate"])
    with pytest.raises(ValueError, match="function of your own"):
        save(ConjugatePrior(f.Poisson(), 1, 1, own), path)
    with pytest.raises(ValueError, match="cannot be saved exactly"):
        save(JCP.jeffreys(f.Poisson()).update([1], groups=[date(2026, 1, 1)]), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1]", "no saved prior"),
        (lambda text: text.replace('"data": "A', '"data": "B'), "checksum"),
        (lambda text: json.dumps(json.loads(text) | {"version": 2}), "version 2"),
    ],
)
def test_a_damaged_file_is_refused(damage, message, path):
    path.write_text(damage((STORED / "mixture.json").read_text()))
    with pytest.raises(ValueError, match=message):
        load(path)
