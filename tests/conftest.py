import jax
import pytest


@pytest.fixture(autouse=True, scope="module")
def _drop_compiled_programs():
    """Each program holds hundreds of memory maps, and a process may have only 65,530."""
    yield
    jax.clear_caches()
