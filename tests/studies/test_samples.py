"""Statistics that are drawn directly, against those of SciPy's observations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxjcp import JCP
from jaxjcp.studies.samples import draw_state, is_direct
from tests.registry import REGISTRY

N, REPLICATES = 3, 4000
DIRECT = [name for name, entry in REGISTRY.items() if is_direct(entry.build())]


def test_the_common_families_are_drawn_directly():
    assert {"InverseGaussian", "Normal", "Exponential", "Poisson", "Binomial"} <= set(DIRECT)


@pytest.mark.parametrize("name", DIRECT)
@pytest.mark.slow
def test_the_state_has_the_law_of_a_samples(name):
    build, params, law, _ = REGISTRY[name]
    prior = JCP.jeffreys(build())
    family = prior.family

    def draw(key):
        member = family.member(family.chart.coordinates.flatten(params))
        return draw_state(key, family, member, jnp.float64(N))

    quick = {"xla_backend_optimization_level": 0}
    keys = jax.random.split(jax.random.key(0), REPLICATES)
    ours = jax.jit(jax.vmap(draw), compiler_options=quick)(keys)
    theirs = prior.update(law.rvs(size=(N, REPLICATES), random_state=0)).state
    assert np.all(np.asarray(ours.beta) == N)
    # The product of the entries tests how they depend on each other.
    pair = [np.c_[s.alpha, np.prod(np.asarray(s.alpha), axis=1)].round(9) for s in (ours, theirs)]
    assert stats.ks_2samp(*pair, method="asymp").pvalue.min() > 1e-4
