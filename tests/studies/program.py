"""Studies that run in processes of their own: `python -m tests.studies.program COMMAND ...`."""

import itertools
import math
import os
import signal
import sys

import jax

from jaxjcp import JCP, families, studies
from jaxjcp.studies import checkpoints


def total(posterior, truth):
    return posterior.alpha[0] * truth["rate"]


def study(**changes):
    arguments = {
        "key": jax.random.key(3),
        "prior": JCP(families.Exponential(), 0.0, -1.0),
        "truth": {"rate": 2.0},
        "n": [1, 6, 10],
        "replicates": 20_001,
        "metrics": ["bias", "rmse", "median_bias", "coverage", total],
    }
    return studies.simulate(**arguments | changes)


def small_study(**changes):
    """The study in format_1.npz. It has no function of ours, whose lowering would vary with JAX."""
    return study(**{"replicates": 200, "metrics": ["rmse", "median_bias", "coverage"]} | changes)


def grid():
    def prior(alpha, beta):
        return JCP(families.Exponential(), alpha, beta)

    return studies.sensitivity(prior, [1.0], alpha=range(-3, 100), beta=range(9), metrics="mean")


def _die_writing(path, run=study):
    """Be killed in the third write, when the new file is only half there."""
    checkpoints._LEAST_PAUSE, checkpoints._MOST_WRITING = 0.0, math.inf
    writes = itertools.count(1)

    def die(descriptor):
        if next(writes) == 3:
            os.ftruncate(descriptor, 1000)
            os.kill(os.getpid(), signal.SIGKILL)

    os.fsync = die
    run(checkpoint=path, chunk_size=64)


def _join(port, rank, folder):
    """Be one of two processes, with two devices each."""
    address = f"127.0.0.1:{port}"
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(rank),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    assert jax.device_count() == 4
    study(checkpoint=f"{folder}/shared.npz", chunk_size=500).to_netcdf(f"{folder}/study{rank}.nc")
    grid().to_netcdf(f"{folder}/grid{rank}.nc")
    jax.distributed.shutdown()


if __name__ == "__main__":
    {
        "die": _die_writing,
        "fixture": lambda path: _die_writing(path, small_study),
        "join": _join,
    }[sys.argv[1]](*sys.argv[2:])
