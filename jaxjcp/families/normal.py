"""The normal family."""

from typing import Any

import jax.numpy as jnp

from jaxjcp import distributions
from jaxjcp.families.kinds import gaussian
from jaxjcp.families.kinds.built_in import REALS, Catalogued
from jaxjcp.families.kinds.gaussian_fixed import gaussian_with

_VARIANT = gaussian.Variant(
    gaussian.NormalSums, jnp.zeros_like, REALS, distributions.Normal, lambda law: law
)


class Normal(Catalogued):
    """The normal law with mean μ = `loc` and standard deviation σ = `scale`.

    It offers `"variance"` and `"precision"`, which replace `scale`.

    | Fixed   | Statistic | θ               | φ(θ)            |
    |---------|-----------|-----------------|-----------------|
    | nothing | x, x²     | μ/σ², -1/2σ²    | μ²/2σ² + log σ  |
    | `loc`   | (x - μ)²  | -1/2σ²          | -log(-θ)/2      |
    | `scale` | x         | μ/σ²            | μ²/2σ²          |

    Jeffreys' measure is the joint one, dμ dσ/σ², so intervals have n degrees of freedom.

    >>> from jaxjcp import JCP
    >>> posterior = JCP.jeffreys(Normal()).update([1e9 - 0.25, 1e9, 1e9 + 0.25])
    >>> print(posterior.jmap()["scale"].round(6))
    0.204124
    """

    def __init__(self, *, loc: Any = None, scale: Any = None) -> None:
        super().__init__(gaussian_with(_VARIANT, loc, scale))
