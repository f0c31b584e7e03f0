"""The measures that a conjugate kernel is a density against."""

import abc

import equinox as eqx
from jax import Array

from jaxjcp.model.family import ExponentialFamily
from jaxjcp.numerics.linalg import half_log_det, log_abs_det
from jaxjcp.numerics.terms import EPS


class Measure(eqx.Module):
    """A measure on a family's parameter space."""

    @abc.abstractmethod
    def log_density(
        self, family: ExponentialFamily, theta: Array, slopes: Array
    ) -> tuple[Array, Array]:
        """The log density in coordinates η with dθ/dη = `slopes`, and its rounding error."""


class Jeffreys(Measure):
    """|I(η)|^½ dη, which is the same measure in all coordinates."""

    def log_density(
        self, family: ExponentialFamily, theta: Array, slopes: Array
    ) -> tuple[Array, Array]:
        if family.is_curved:
            value, magnification = half_log_det(family.information(theta, slopes))
            return value, EPS * magnification
        value, magnification = family.space.half_log_det_variance(theta)
        log_jacobian, stretch = log_abs_det(slopes)
        return value + log_jacobian, EPS * (magnification + stretch)


jeffreys = Jeffreys()
