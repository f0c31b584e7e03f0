"""A fresh process prints the repair data's summary, with no compilation cache."""

import json
import os
import subprocess
import sys

import numpy as np

from experiments.benchmark.timing import Row, timed
from jaxjcp import datasets

_EXACT_MEAN_OF_LAM = 1.657050682022884  # by mpmath

_OURS = """
from jaxjcp import JCP, datasets, families

table = JCP.jeffreys(families.InverseGaussian()).update(datasets.repair_times()).summary()
print(table)
print(table.loc["lam", "mean"])
"""

_NUTS = """
import json, sys
import jax, jax.numpy as jnp, numpyro
from numpyro.distributions import ImproperUniform, constraints
from numpyro.infer import MCMC, NUTS

numpyro.enable_x64()

def model(x):
    mu = numpyro.sample("mu", ImproperUniform(constraints.positive, (), ()))
    lam = numpyro.sample("lam", ImproperUniform(constraints.positive, (), ()))
    numpyro.factor("jeffreys", -1.5 * jnp.log(mu) - 0.5 * jnp.log(lam))
    numpyro.factor("data", jnp.sum(0.5 * jnp.log(lam) - lam * (x - mu) ** 2 / (2 * mu**2 * x)))

mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=4000, progress_bar=False)
mcmc.run(jax.random.key(0), jnp.array(json.loads(sys.argv[1])))
mcmc.print_summary(0.95)
print(mcmc.get_samples()["lam"].mean())
"""


def _error_of(script: str) -> float:
    """Run a script, whose last line is E[λ]."""
    command = [sys.executable, "-c", script, json.dumps(datasets.repair_times().tolist())]
    # Both run from byte code, as installed packages do.
    changes = {"JAX_ENABLE_COMPILATION_CACHE": "false", "PYTHONDONTWRITEBYTECODE": ""}
    environment = {**os.environ, **changes}
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return float(np.abs(float(output.stdout.split()[-1]) / _EXACT_MEAN_OF_LAM - 1))


def run() -> Row:
    """NUTS has Monte Carlo error, which is reported and not held to the tolerance."""
    peer_error, _, peer_seconds = timed(lambda: _error_of(_NUTS))
    error, first_call, seconds = timed(lambda: _error_of(_OURS))
    return Row("First answer", "NumPyro NUTS", seconds, peer_seconds, error, peer_error, first_call)
