"""The inverse Gaussian's log-partition function and parameterizations."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpyro.distributions import constraints

from jaxjcp.families.inverse_gaussian.shortcut import (
    BothUnknown,
    KnownShape,
    Quantity,
    known_shape_status,
)
from jaxjcp.families.inverse_gaussian.state import CentredSums
from jaxjcp.model.coordinates import Coordinates, Params
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.inputs import as_floats, require
from jaxjcp.model.observations import SampleSpace
from jaxjcp.model.parameterization import Chart, DeclaredChart, NaturalSpace
from jaxjcp.model.shortcut import Shortcut
from jaxjcp.model.state import RawSums, State
from jaxjcp.numerics.traced import Constant

_QUANTITIES = {
    "mu": Quantity(-1, 0),
    "psi": Quantity(1, 0),
    "lam": Quantity(0, 1),
    "phi": Quantity(1, 1),
    "cv": Quantity(-0.5, -0.5),
}
_VECTORS = {
    "natural": (Quantity(2, 1, -0.5), Quantity(0, 1, -0.5)),
    "mean": (Quantity(-1, 0), Quantity(0, -1, plus_psi=True)),
}
_NAMES = {
    "default": ("mu", "lam"),
    "drift": ("psi", "lam"),
    "shape": ("mu", "phi"),
    "cv": ("mu", "cv"),
}
_NAMES_GIVEN_LAM = {"default": ("mu",), "drift": ("psi",), "shape": ("phi",), "cv": ("cv",)}


def _drift_and_shape(fixed: Constant | None, theta: Array) -> tuple[Array, Array]:
    lam = -2 * theta[1] if fixed is None else fixed.value
    return jnp.sqrt(-2 * theta[0]) / jnp.sqrt(lam), lam


def _log_partition(fixed: Constant | None, theta: Array) -> Array:
    psi, lam = _drift_and_shape(fixed, theta)
    return -lam * psi - (0.5 * jnp.log(lam) if fixed is None else 0.0)


def _statistic(fixed: Constant | None, x: Array) -> Array:
    return jnp.array([x, 1 / x] if fixed is None else [x])


def _log_base_measure(fixed: Constant | None, x: Array) -> Array:
    rest = 0.0 if fixed is None else 0.5 * (jnp.log(fixed.value) - fixed.value / x)
    return -0.5 * jnp.log(2 * jnp.pi) - 1.5 * jnp.log(x) + rest


def _is_positive(x: Array) -> Array:
    return x > 0


def _to_natural(fixed: Constant | None, params: Params) -> Array:
    known = {**params} if fixed is None else {**params, "lam": fixed.value}
    if "cv" in known:
        known["phi"] = known["cv"] ** -2
    if "mu" in known:
        known["psi"] = 1 / known["mu"]
    psi = known["psi"] if "psi" in known else known["phi"] / known["lam"]
    lam = known["lam"] if "lam" in known else known["phi"] / psi
    return jnp.array([-0.5 * lam * psi * psi, -0.5 * lam][: len(params)])


def _from_natural(fixed: Constant | None, coordinates: Coordinates, theta: Array) -> Params:
    return {
        name: _QUANTITIES[name].at(*_drift_and_shape(fixed, theta)) for name in coordinates.names
    }


class InverseGaussian(ExponentialFamily):
    """The inverse Gaussian law, with density √(λ / 2πx³) exp(-λ(x - μ)² / 2μ²x) on x > 0.

    With ψ = 1/μ, the statistic is (x, 1/x), θ = (-λψ²/2, -λ/2) and φ(θ) = -λψ - (log λ)/2.
    Passing `lam` fixes it; then the statistic is x, θ = -λψ²/2 and φ(θ) = -λψ.

    | Parameterization | Parameters       | With `lam` fixed |
    |------------------|------------------|------------------|
    | `"default"`      | mu, lam          | mu               |
    | `"drift"`        | psi, lam         | psi              |
    | `"shape"`        | mu, phi = λ/μ    | phi              |
    | `"cv"`           | mu, cv = √(μ/λ)  | cv               |
    """

    fixed_lam: Constant | None

    def __init__(self, *, lam: Any = None) -> None:
        fixed = None
        if lam is not None:
            lam = as_floats(lam, "lam")
            if lam.ndim:
                raise ValueError(f"lam must be one number, but has shape {lam.shape}; use vmap.")
            require("lam", lam, (lam > 0) & (lam < np.inf), "positive and finite")
            fixed = Constant.of(lam)
        self.fixed_lam = fixed
        domain = Coordinates.vector("theta", [constraints.less_than(0.0)] * (1 if fixed else 2))
        self.space = NaturalSpace(Partial(_log_partition, fixed), domain)
        self.observations = SampleSpace(
            event_shape=(),
            statistic_fn=Partial(_statistic, fixed),
            log_base_measure_fn=Partial(_log_base_measure, fixed),
            support_fn=Partial(_is_positive),
            support_name="x > 0 (positive numbers)",
        )
        self.chart = self.charts()["default"]

    @property
    def state_type(self) -> type[State]:
        return RawSums if self.fixed_lam else CentredSums

    @property
    def propriety(self) -> str | None:
        if self.fixed_lam:
            return "alpha > 0, or alpha = 0 and beta < 0"
        return "alpha[0] > 0, alpha[1] >= 0 and -1/2 < beta < sqrt(alpha[0] alpha[1])"

    def charts(self) -> dict[str, Chart]:
        fixed, charts = self.fixed_lam, super().charts()
        for name, names in (_NAMES_GIVEN_LAM if fixed else _NAMES).items():
            coordinates = Coordinates.named(dict.fromkeys(names, constraints.positive), {})
            backward = Partial(_from_natural, fixed, coordinates)
            charts[name] = DeclaredChart(
                coordinates, forward=Partial(_to_natural, fixed), backward=backward, name=name
            )
        return charts

    def log_density(self, theta: Array, x: Array) -> Array:
        psi, lam = _drift_and_shape(self.fixed_lam, theta)
        return 0.5 * (jnp.log(lam / (2 * jnp.pi)) - 3 * jnp.log(x) - lam * (psi * x - 1) ** 2 / x)

    def half_log_det_variance(self, theta: Array) -> tuple[Array, Array]:
        """The determinant is (θ₁θ₂)^(-3/2) / 4, or with λ fixed, √λ (-2θ)^(-3/2)."""
        if self.fixed_lam:
            return 0.25 * jnp.log(self.fixed_lam.value) - 0.75 * jnp.log(-2 * theta[0]), jnp.ones(
                ()
            )
        return -0.75 * (jnp.log(-theta[0]) + jnp.log(-theta[1])) - jnp.log(2.0), jnp.ones(())

    @property
    def has_shortcut(self) -> bool:
        return self.chart.name is not None

    def shortcut(self, state: Any) -> Shortcut:
        vector = _VECTORS.get(self.chart.name or "")
        quantities = (
            vector[: self.dimension] if vector else tuple(_QUANTITIES[n] for n in self.names)
        )
        if self.fixed_lam:
            return KnownShape(state, jnp.asarray(self.fixed_lam.value), quantities)
        return BothUnknown(state, quantities)

    def exact_status(self, state: Any) -> Array | None:
        return known_shape_status(state) if self.fixed_lam else state.status

    def __repr__(self) -> str:
        fixed = [f"lam={self.fixed_lam.value}"] if self.fixed_lam else []
        return f"InverseGaussian({', '.join([*self.names, *fixed])})"
