"""The geometric family."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from jaxjcp import distributions
from jaxjcp.families.kinds.built_in import Catalogued
from jaxjcp.families.kinds.shares import Waiting
from jaxjcp.model.space import Member


class _Definition(Waiting):
    counted = 1
    has_conjugate_censoring = True
    limits: ClassVar = {"probs": (1.0,), "logits": (math.inf,)}

    def censored_statistic(self, x: Array) -> Array:
        return x + 1

    def log_base_measure(self, x: Array) -> Array:
        return jnp.zeros(())

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.Geometric, member, "logits")


class Geometric(Catalogued):
    """The failures before the first success, whose chance is `probs`. It offers `"logits"`.

    The statistic is x, θ = log(1 - probs) and φ(θ) = -log(probs).
    """

    def __init__(self) -> None:
        super().__init__(_Definition())
