"""The inverse Gaussian's log-partition function and parameterizations."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from jaxjcp import distributions
from jaxjcp.families.inverse_gaussian.shortcut import DriftLine, Quantity
from jaxjcp.families.inverse_gaussian.state import CentredExponent, CentredSums
from jaxjcp.families.kinds.built_in import (
    NEGATIVE,
    POSITIVE,
    POSITIVES,
    BuiltIn,
    Catalogued,
    at_most_one,
    fixed,
)
from jaxjcp.families.kinds.half_normal import HalfNormalPosterior
from jaxjcp.families.kinds.rate import GammaStatistic
from jaxjcp.model.coordinates import Params
from jaxjcp.model.definition import Top
from jaxjcp.model.exponent import Plain
from jaxjcp.model.groups import Action, Group
from jaxjcp.model.parameterization import Chart
from jaxjcp.model.shortcut import Line
from jaxjcp.model.space import Member
from jaxjcp.model.state import State
from jaxjcp.numerics.special import HALF_LOG_TAU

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
_LIMITS = {"mu": (jnp.inf,), "psi": (0.0,)}


def _positive(**charts: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    return {chart: dict.fromkeys(names, POSITIVE) for chart, names in charts.items()}


def _complete(given: Params, length: int = 2) -> Member:
    """Every parameter from any two, with the first entries of the vectors."""
    known = {**given}
    if "cv" in known:
        known["phi"] = known["cv"] ** -2
    if "mu" in known:
        known["psi"] = 1 / known["mu"]
    psi = known["psi"] if "psi" in known else known["phi"] / known["lam"]
    lam = known["lam"] if "lam" in known else known["phi"] / psi
    member = {name: quantity.at(psi, lam) for name, quantity in _QUANTITIES.items()}
    for name, entries in _VECTORS.items():
        member[name] = jnp.array([quantity.at(psi, lam) for quantity in entries[:length]])
    return member | given


def _log_base_measure(x: Array) -> Array:
    return -HALF_LOG_TAU - 1.5 * jnp.log(x)


class _BothUnknown(BuiltIn):
    natural_range = (NEGATIVE, NEGATIVE)
    parameterizations = _positive(
        default=("mu", "lam"), drift=("psi", "lam"), shape=("mu", "phi"), cv=("mu", "cv")
    )
    support, limits = POSITIVES, _LIMITS
    propriety = "alpha[0] > 0, alpha[1] >= 0 and -1/2 < beta < sqrt(alpha[0] alpha[1])"
    is_centred = False  # a proper JCP with β <= 0 has no centre

    @property
    def state_type(self) -> type[State]:
        return CentredSums

    @property
    def action(self) -> Action:
        return Group("scale", lambda theta, a: theta * jnp.array([1 / a, a])).action(())

    def statistic(self, x: Array) -> Array:
        return jnp.array([x, 1 / x])

    def log_base_measure(self, x: Array) -> Array:
        return _log_base_measure(x)

    def log_partition(self, theta: Array) -> Array:
        return -2 * jnp.sqrt(-theta[0]) * jnp.sqrt(-theta[1]) - 0.5 * jnp.log(-2 * theta[1])

    def half_log_det_variance(self, theta: Array) -> tuple[Array, Array]:
        """The determinant is (θ₁θ₂)^(-3/2) / 4."""
        return -0.75 * (jnp.log(-theta[0]) + jnp.log(-theta[1])) - jnp.log(2.0), jnp.ones(())

    def complete(self, given: Params) -> Member:
        return _complete(given)

    def member(self, theta: Array) -> Member:
        given = {"psi": jnp.sqrt(-theta[0]) / jnp.sqrt(-theta[1]), "lam": -2 * theta[1]}
        return self.complete(given) | {"natural": theta}

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.InverseGaussian, member, "mu", "lam")

    def orthogonal(self, member: Member) -> tuple[Array, Array]:
        psi, lam = member["psi"], member["lam"]
        return jnp.array([psi, lam]), jnp.array([lam / psi, 0.5 / lam**2])

    def exponent(self, state: CentredSums) -> CentredExponent:
        return CentredExponent(Plain(self, state), state)

    def exact_status(self, state: CentredSums) -> Array:
        return state.status

    def top(self, state: CentredSums) -> Top:
        found = state.has_peak & (state.status == 0)
        psi, lam = (jnp.where(found, value, jnp.nan) for value in state.peak)
        return Top(self.complete({"psi": psi, "lam": lam}))

    def shortcut_type(self, chart: Chart) -> type[Line]:
        return Line

    def shortcut(self, state: CentredSums, chart: Chart) -> Line:
        vector = _VECTORS.get(chart.keys[0])
        return DriftLine(
            state, vector or tuple(_QUANTITIES[name] for name in chart.keys), _complete
        )


class _KnownShape(HalfNormalPosterior):
    """ψ has density √(λ/ψ) exp(λ(βψ - αψ²/2))."""

    natural_range = (NEGATIVE,)
    needs_exact_data = False
    parameterizations = _positive(default=("mu",), drift=("psi",), shape=("phi",), cv=("cv",))
    support, limits = POSITIVES, _LIMITS
    propriety = "alpha > 0, or alpha = 0 and beta < 0"
    variable, half = "psi", 0.5
    powers: ClassVar = {n: q.psi_power for n, q in _QUANTITIES.items()} | {"natural": 2, "mean": -1}

    @property
    def log_constant(self) -> Array:
        return jnp.log(self.known["lam"]) / 2

    def statistic(self, x: Array) -> Array:
        return x

    def log_base_measure(self, x: Array) -> Array:
        return _log_base_measure(x) + self.log_constant - self.known["lam"] / (2 * x)

    def log_partition(self, theta: Array) -> Array:
        return -jnp.sqrt(-2 * theta[0]) * jnp.sqrt(self.known["lam"])

    def half_log_det_variance(self, theta: Array) -> tuple[Array, Array]:
        return self.log_constant / 2 - 0.75 * jnp.log(-2 * theta[0]), jnp.ones(())

    def complete(self, given: Params) -> Member:
        return _complete(given | self.known, 1)

    def member(self, theta: Array) -> Member:
        return self.complete({"psi": jnp.sqrt(-2 * theta[0]) / jnp.sqrt(self.known["lam"])})

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.InverseGaussian, member, "mu", "lam")

    def kernel(self, state: State) -> tuple[Array, Array, Array, Array]:
        lam = self.known["lam"]
        return jnp.zeros(()), lam * state.beta, lam * state.alpha[0], jnp.zeros(())


class _KnownMean(GammaStatistic):
    needs_exact_data = False
    parameterizations = _positive(default=("lam",), drift=("lam",), shape=("phi",), cv=("cv",))
    support = POSITIVES

    @property
    def shape(self) -> float:
        return 0.5

    @property
    def powers(self) -> dict[str, Any]:
        mu = self.known["mu"]
        return {"lam": (2.0, 1), "phi": (2 / mu, 1), "cv": (jnp.sqrt(mu / 2), -0.5)}

    def statistic(self, x: Array) -> Array:
        return ((x - self.known["mu"]) / self.known["mu"]) ** 2 / x

    def log_base_measure(self, x: Array) -> Array:
        return _log_base_measure(x) + jnp.log(2.0) / 2

    def distribution(self, member: Member) -> Distribution:
        return self.law(distributions.InverseGaussian, member, "mu", "lam")


class InverseGaussian(Catalogued):
    """The inverse Gaussian law, with density √(λ / 2πx³) exp(-λ(x - μ)² / 2μ²x) on x > 0.

    With ψ = 1/μ, the statistic is (x, 1/x), θ = (-λψ²/2, -λ/2) and φ(θ) = -λψ - (log λ)/2.
    With `lam` fixed, the statistic is x, θ = -λψ²/2 and φ(θ) = -λψ.
    With `mu` fixed, it is (x - μ)²/μ²x, θ = -λ/2 and φ(θ) = -log(-θ)/2.

    | Parameterization | Parameters       | With `lam` fixed | With `mu` fixed |
    |------------------|------------------|------------------|-----------------|
    | `"default"`      | mu, lam          | mu               | lam             |
    | `"drift"`        | psi, lam         | psi              | lam             |
    | `"shape"`        | mu, phi = λ/μ    | phi              | phi             |
    | `"cv"`           | mu, cv = √(μ/λ)  | cv               | cv              |
    """

    def __init__(self, *, mu: Any = None, lam: Any = None) -> None:
        at_most_one(mu=mu, lam=lam)
        if lam is not None:
            super().__init__(_KnownShape(fixed("lam", lam)))
        else:
            super().__init__(_BothUnknown() if mu is None else _KnownMean(fixed("mu", mu)))
