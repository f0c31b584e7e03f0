"""The inverse gamma family."""

from typing import Any

from jax import Array

from jaxjcp import distributions
from jaxjcp.families.kinds import gamma_shape
from jaxjcp.families.kinds.built_in import Catalogued
from jaxjcp.families.kinds.gamma_sums import GammaSums
from jaxjcp.families.kinds.sums import Pair


class _ReciprocalSums(GammaSums):
    @staticmethod
    def level(x: Array) -> Array:
        return 1 / x

    @staticmethod
    def deviations(x: Array, reference: Array) -> Pair:
        return GammaSums.deviations(reference, x)


_VARIANT = gamma_shape.Variant(_ReciprocalSums, distributions.InverseGamma)


class InverseGamma(Catalogued):
    """The law of 1/z for a gamma z. All is as in `Gamma`, with 1/x in place of x."""

    def __init__(self, *, concentration: Any = None, rate: Any = None) -> None:
        super().__init__(gamma_shape.gamma(_VARIANT, concentration, rate))
