"""The outcomes of a question, and the errors that report them."""

from enum import IntEnum


class ImproperError(ValueError):
    """The distribution does not integrate to a finite number, so the question has no answer."""


class NumericalError(ArithmeticError):
    """The question has no answer, or none that can be computed to the tolerance."""


class Status(IntEnum):
    """What became of a question. A larger code is a graver outcome."""

    OK = 0
    DIVERGENT = 1
    """A moment is infinite, or has no sign."""
    NO_MODE = 2
    """The kernel is unbounded or flat, a set is in pieces, or an expected loss is infinite."""
    INACCURATE = 3
    """The error estimate exceeds the tolerance."""
    UNDECIDED = 4
    """The tails do not tell whether an integral is finite."""
    IMPROPER = 5
    INVALID = 6
    """The hyperparameters are not finite, as after bad data under a transformation."""

    @property
    def label(self) -> str:
        """The name as it appears in tables."""
        return self.name.lower().replace("_", " ")
