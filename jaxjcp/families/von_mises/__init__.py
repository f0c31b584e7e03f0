"""The von Mises family."""

from jaxjcp.families.von_mises.family import VonMises

__all__ = ["VonMises"]
