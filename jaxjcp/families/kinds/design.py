"""A regression's design and hyperparameters, held so that no column's origin or unit matters."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.model.inputs import as_floats, require
from jaxjcp.model.space import Member, NaturalSpace
from jaxjcp.model.state import State
from jaxjcp.numerics.traced import Constant


def read_design(design: Any) -> tuple[dict[str, Constant], int]:
    """A design's constants and its number of columns.

    If `design` @ `intercept` is all ones, the other columns are moved by `shift`, which is exact
    for those far from zero. The distinct rows that result, each `repeats` times, are
    `basis`ᵀ @ `root` with an orthonormal basis.
    """
    design = as_floats(design, "design")
    if design.ndim != 2 or not 0 < design.shape[1] <= design.shape[0]:
        raise ValueError(
            f"design has shape {design.shape}, but needs a row for each response, a column for "
            "each coefficient, and no more columns than rows."
        )
    require("design", design, abs(design) < np.inf, "finite")
    xp: Any = np if isinstance(design, np.ndarray) else jnp
    frozen = design if xp is np else jax.lax.stop_gradient(design)
    low, high = frozen.min(axis=0), frozen.max(axis=0)
    constant = (low == high) & (low != 0)
    constant &= xp.cumsum(constant) == 1
    intercept = constant / xp.where(constant, low, 1.0)
    shift = xp.where(constant.any() & ~constant, xp.clip(0.0, low, high), 0.0)

    rows, repeats = design - shift, xp.ones(len(design))
    if xp is np:
        distinct, counts = np.unique(rows, axis=0, return_counts=True)
        # The number of rows is compiled in, so it changes only for a real saving.
        if design.shape[1] <= len(distinct) <= len(design) // 2:
            rows, repeats = distinct, counts.astype(float)
    basis, root = xp.linalg.qr(rows * xp.sqrt(repeats)[:, None])
    independent = abs(xp.diag(root)) > 1e-13 * abs(root).max(axis=0)
    if xp is np and not independent.all():
        raise ValueError(
            f"Column {np.argmin(independent)} of design is zero or a combination of the others, "
            "so the coefficients cannot be told apart. Leave it out."
        )
    constants = {"design": design, "intercept": intercept, "shift": shift, "repeats": repeats}
    constants |= {"basis": basis.T / xp.sqrt(repeats), "root": xp.where(independent, root, xp.nan)}
    return {name: Constant.of(value) for name, value in constants.items()}, design.shape[1]


class DesignSums(State):
    """α in two parts: that `given` as hyperparameters, and the responses' on the `shifted` design.

    `magnitude` bounds the terms of the second.
    """

    alpha: Array
    beta: Array
    given: Array
    shifted: Array
    magnitude: Array
    is_data: Array
    """Whether all of (α, β) came from responses or their means."""

    @classmethod
    def from_hyperparameters(cls, alpha: Array, beta: Array) -> Self:
        zeros = jnp.zeros_like(alpha)
        return cls(alpha, beta, alpha, zeros, zeros, (alpha == 0).all(axis=-1) & (beta == 0))

    @classmethod
    def from_responses(cls, known: dict[str, Array], total: Array, count: Array) -> Self:
        """The state of `count` response vectors with this sum."""
        moved = known["design"] - known["shift"]
        alpha, magnitude = total @ known["design"], jax.lax.stop_gradient(total @ jnp.abs(moved))
        is_data = jnp.ones(count.shape, bool)
        return cls(alpha, count, jnp.zeros_like(alpha), total @ moved, magnitude, is_data)

    @classmethod
    def expected(cls, space: NaturalSpace, member: Member) -> Self:
        regression: Any = space
        return cls.from_responses(
            regression.known, regression.responses(member["natural"]), jnp.ones(())
        )

    def scaled(self, weight: Array) -> Self:
        alpha, given, shifted, magnitude = (
            weight[..., None] * x for x in (self.alpha, self.given, self.shifted, self.magnitude)
        )
        beta = weight * self.beta
        return type(self)(
            alpha, beta, given, shifted, magnitude, jnp.broadcast_to(self.is_data, beta.shape)
        )

    def merge(self, other: Self) -> Self:
        return jax.tree.map(lambda a, b: a & b if a.dtype == bool else a + b, self, other)

    @property
    def is_tied(self) -> Array:
        return jnp.zeros_like(self.is_data)
