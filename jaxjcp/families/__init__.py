"""Built-in exponential families."""

from jaxjcp.families.inverse_gaussian import InverseGaussian

__all__ = ["InverseGaussian"]
