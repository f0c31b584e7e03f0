"""The inverse Gaussian family."""

from jaxjcp.families.inverse_gaussian.family import InverseGaussian

__all__ = ["InverseGaussian"]
