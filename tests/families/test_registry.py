"""Every built-in family passes the battery, has SciPy's density, and is as the manual says."""

import re
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions
import pytest
import scipy.stats
from numpy.testing import assert_allclose

from jaxjcp import families
from jaxjcp.testing import check_family
from tests.registry import REGISTRY

MANUAL = (Path(__file__).parents[2] / "docs" / "families.md").read_text()


@pytest.fixture(autouse=True)
def _drop_compiled_programs():
    yield
    jax.clear_caches()


@pytest.mark.parametrize("name", REGISTRY)
@pytest.mark.slow
def test_family(name):
    build, params, law, others = REGISTRY[name]
    family = build()
    check_family(family, params, parameterizations=others)
    x = np.asarray(family.distribution(params).sample(jax.random.key(0), (5,)))
    if name == "Dirichlet":
        exact = law.logpdf(x.T)
    else:
        exact = (law.logpmf if hasattr(law, "logpmf") else law.logpdf)(x).reshape(5, -1).sum(axis=1)
    assert_allclose(family.log_prob(params, x), exact, rtol=1e-11)


def test_the_registry_and_the_manual_hold_every_family():
    assert {name.split("-")[0] for name in REGISTRY} == set(families.__all__)
    rows = {}
    for line in re.findall(r"^\| `[A-Z].*", MANUAL, re.MULTILINE):
        call, *cells = (cell.strip(" `") for cell in re.split(r"(?<!\\)\|", line)[1:-1])
        name, fixed = re.match(r"(\w+)(?:\((\w+)=)?", call).groups()
        rows[f"{name}-{fixed}" if fixed else name] = cells
    assert set(rows) == set(REGISTRY)

    for name, (parameters, statistic, propriety, *equivalents) in rows.items():
        in_scipy, in_numpyro = equivalents or (None, None)
        build, params, law, _ = REGISTRY[name]
        family = build()
        assert (parameters, propriety) == (", ".join(family.names), family.space.propriety)
        x = family.distribution(params).sample(jax.random.key(0))
        scope = vars(scipy.stats) | vars(np) | {"x": np.asarray(x), "expit": scipy.special.expit}
        scope |= {key: c.value for key, c in family.space.constants.items()} | params
        scope["k"] = family.space.size
        assert_allclose(
            family.statistic(x), np.hstack([eval(statistic, scope)]).ravel(), err_msg=name
        )
        exact = family.log_prob(params, x)
        if in_scipy:
            law = eval(in_scipy, scope)
            assert_allclose(
                np.sum((getattr(law, "logpmf", None) or law.logpdf)(x)), exact, err_msg=name
            )
        if in_numpyro:
            law = eval(in_numpyro, scope | vars(numpyro.distributions))
            assert_allclose(law.log_prob(x).sum(), exact, err_msg=name)
