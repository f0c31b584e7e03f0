import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import stats

from jaxjcp import JCP, families, studies
from jaxjcp.numerics import compiling, devices
from jaxjcp.numerics.batching import map_elements
from jaxjcp.numerics.threads import concurrently
from jaxjcp.studies import workers


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """An accelerator's chunks, on whatever device there is."""

    def pretend():
        monkeypatch.setattr(workers, "local_devices", jax.local_devices)
        monkeypatch.setattr(devices, "_platform", lambda: "gpu")
        monkeypatch.setattr(devices, "_BREADTH", 32)

    return pretend


def test_the_chosen_device_holds_on_every_thread():
    def chosen():
        time.sleep(0.02)
        return devices.on_cpu(), jax.default_device.value

    with jax.default_device(cpu := jax.devices("cpu")[0]):
        assert concurrently([chosen] * 4) == [(True, cpu)] * 4


def test_compiler_options_are_for_a_cpu_alone(as_on_a_gpu, monkeypatch):
    monkeypatch.setitem(compiling._QUICK, "no_such_option", True)
    square = compiling.quick(jnp.square)
    with jax.default_device(jax.devices("cpu")[0]), pytest.raises(Exception, match="no_such"):
        square(3.0)
    as_on_a_gpu()
    assert square(3.0) == 9


@pytest.mark.parametrize("lanes", [1e-3, devices.BULKY, 1, 128])
def test_wide_chunks_return_every_element(as_on_a_gpu, lanes):
    as_on_a_gpu()
    x = np.arange(70.0).reshape(7, 10)
    np.testing.assert_array_equal(map_elements(Partial(jnp.square), x, x.shape, lanes), x**2)


def test_draws_and_studies_do_not_depend_on_the_width_of_chunks(as_on_a_gpu):
    prior, key = JCP.jeffreys(families.Exponential()), jax.random.key(0)

    def answers():
        draws = prior.update_statistics(np.full((40, 1), 2.0), 5).sample(key, 500)["rate"]
        study = studies.simulate(key, prior, {"rate": 2}, 5, 5000, metrics="bias")
        return draws, study.bias.values

    usual = answers()
    as_on_a_gpu()
    for found, expected in zip(answers(), usual, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert stats.kstest(np.ravel(usual[0]), stats.gamma(5, scale=0.5).cdf).pvalue > 1e-3
