import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from jaxjcp.numerics.batching import map_elements

_OTHERS = "sin cos tan arcsin arccos sinh cosh tanh arcsinh arctanh exp expm1 log log1p sqrt cbrt"


@pytest.mark.parametrize("names", [_OTHERS.split(), ["arctan"]], ids=["others", "arctan"])
def test_elementary_functions_survive_the_compiler_options(names):
    x = np.random.default_rng(0).random(1000)
    kernel = Partial(lambda x: [2 * getattr(jnp, name)(x) for name in names])
    for name, found in zip(names, map_elements(kernel, x, x.shape, 256), strict=True):
        np.testing.assert_allclose(found, 2 * getattr(np, name)(x), rtol=1e-13, err_msg=name)


def test_large_elements_run_in_short_blocks():
    x = np.random.default_rng(0).random((40, 100_000))
    tracemalloc.start()
    found = map_elements(Partial(jnp.sum), x, (40,), 1024)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, x.sum(axis=1), rtol=1e-12)
    assert peak < x.nbytes
