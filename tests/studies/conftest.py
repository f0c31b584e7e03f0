import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxjcp.studies.design import Design


@pytest.fixture
def launch():
    """Start `program.py`. What is still running when the test ends is killed."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "tests.studies.program", *map(str, arguments)]
        # The processes talk only to each other, and never through a proxy.
        env = os.environ | {"JAX_PLATFORMS": "cpu", "no_grpc_proxy": "127.0.0.1"}
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], env=env))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def drawn(monkeypatch):
    """The indices of the replicates that this process computes."""
    indices, rows = [], Design.rows

    def recorded(design, wanted):
        indices.extend(wanted)
        return rows(design, wanted)

    monkeypatch.setattr(Design, "rows", recorded)
    return indices
