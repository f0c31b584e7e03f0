"""The gamma family."""

from typing import Any

from jaxjcp import distributions
from jaxjcp.families.kinds import gamma_shape
from jaxjcp.families.kinds.built_in import Catalogued
from jaxjcp.families.kinds.gamma_sums import GammaSums

_VARIANT = gamma_shape.Variant(GammaSums, distributions.Gamma)


class Gamma(Catalogued):
    """The density b^a x^(a - 1) exp(-bx) / Γ(a) on x > 0, for a = `concentration` and b = `rate`.

    | Fixed           | Statistic | θ     | φ(θ)                |
    |-----------------|-----------|-------|---------------------|
    | nothing         | log x, x  | a, -b | log Γ(a) - a log b  |
    | `concentration` | x         | -b    | -a log b            |
    | `rate`          | log x     | a     | log Γ(a) - a log b  |
    """

    def __init__(self, *, concentration: Any = None, rate: Any = None) -> None:
        super().__init__(gamma_shape.gamma(_VARIANT, concentration, rate))
