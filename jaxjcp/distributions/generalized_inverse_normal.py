"""The generalized inverse normal law."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.counts import first_accepted
from jaxjcp.distributions.elementary import log_quotient, positive
from jaxjcp.distributions.scalar import ScalarLaw, Side
from jaxjcp.numerics.special import exp_deficit, product_difference

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_WIDTHS = 2.0 ** np.arange(12)
"""Panels double, since a narrow peak can stand on a very long tail."""
_EDGES = np.r_[0, _WIDTHS.cumsum()]
_STEPS = (_EDGES[:-1, None] + np.outer(_WIDTHS, 1 + _NODES) / 2).ravel()
_SPANS = np.outer(_WIDTHS, _WEIGHTS / 2).ravel()


class _Half(NamedTuple):
    """One side of zero, in t = log(mode / x). There 1 / |scale x| is `peak` e^t."""

    power: Array
    peak: Array

    def log_kernel(self, t: Array, k: int = 0) -> Array:
        """-(power - 1 - k)(e^t - 1 - t) - (k + 1)(e^t - 1) - peak² (e^t - 1)² / 2.

        This is log((x / mode)^k × the density of t), less its value at t = 0.
        """
        rise = jnp.expm1(t)
        fall = (self.power - (k + 1)) * exp_deficit(t) + (k + 1) * rise
        return -fall - (self.peak * rise) ** 2 / 2

    def width(self, t: Array) -> Array:
        """A distance from t over which the kernel changes by about a factor e."""
        u = self.peak * jnp.exp(t)
        slope = (self.power + self.peak * u) * jnp.abs(jnp.expm1(t))
        return jax.lax.stop_gradient(1 / (slope + jnp.sqrt(u * u + self.power * jnp.exp(t))))

    def beyond(self, start: Array, upward: Side, k: int = 0) -> tuple[Array, Array]:
        """Nodes and weights for the kernel from `start` outward, away from t = 0."""
        width = self.width(start)
        steps = width * np.r_[_STEPS, _EDGES[-1]]
        # Upward the kernel is Gaussian in e^t. Downward it ends as exp((power - 1 - k) t), whose
        # integral is the last weight.
        t = start + jnp.where(upward, jnp.log1p(steps), -steps)
        spans = jnp.append(width * _SPANS, 1 / (self.power - (k + 1)))
        return t, jnp.where(upward, spans / (1 + steps), spans) * jnp.exp(self.log_kernel(t, k))

    def integral(self, k: int = 0, factor: Callable[[Array], Array] = jnp.ones_like) -> Array:
        """The kernel's whole integral, against a factor that has a limit as t → -∞."""
        t, weights = jax.vmap(lambda up: self.beyond(jnp.zeros(()), up, k))(np.array([False, True]))
        return jnp.sum(weights * factor(t))


class GeneralizedInverseNormal(ScalarLaw):
    """The density is ∝ |x|^(-power) exp(-(1/x - loc)² / (2 scale²)), for power > 1.

    `positive=True`, which is static, cuts it to x > 0. The kth moment needs power > k + 1. With
    power near 1 some mass lies beyond float64: a quantile there is ±inf, and a draw is clipped.

    - `JCP(families.InverseGaussian(lam=1.0), alpha, beta)` with alpha > 0 is the positive law with
      power = 3/2, scale² = 1/alpha and loc = beta/alpha.
    - It is conjugate to N(θ, θ²): an observation x adds 1 to power, x² to 1/scale² and x to
      loc/scale². `JCP(families.CurvedNormal(), alpha, beta)` with alpha[1] > 0 is the positive law
      with power = beta + 1, scale² = 1/alpha[1] and loc = alpha[0]/alpha[1].
    """

    arg_constraints: ClassVar = {
        "power": constraints.greater_than(1.0),
        "loc": constraints.real,
        "scale": constraints.positive,
    }

    def __init__(
        self,
        power: Any,
        loc: Any,
        scale: Any,
        *,
        positive: bool = False,
        validate_args: bool | None = None,
    ) -> None:
        self.positive = bool(positive)
        super().__init__(validate_args, power=power, loc=loc, scale=scale)

    @classmethod
    def gather_pytree_aux_fields(cls) -> tuple[str, ...]:
        return *super().gather_pytree_aux_fields(), "positive"

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.positive if self.positive else constraints.real

    def _half(self, sign: Array | float) -> _Half:
        """The side with this sign. Its peak solves peak² - sign (loc/scale) peak = power."""
        pull = sign * self.loc / self.scale
        larger = (jnp.where(pull < 0, -pull, pull) + jnp.sqrt(pull**2 + 4 * self.power)) / 2
        return _Half(self.power, jnp.where(pull < 0, self.power / larger, larger))

    def _log_odds(self) -> Array:
        """log(P(X > 0) / P(X < 0)) for the uncut law."""
        pull, right, left = self.loc / self.scale, self._half(1.0), self._half(-1.0)
        # The difference of the kernels' heights, in a form that does not cancel.
        heights = 2 * (self.power - 1) * jnp.arcsinh(pull / (2 * jnp.sqrt(self.power)))
        heights += pull * (right.peak + left.peak) / 2
        return heights + jnp.log(right.integral() / left.integral())

    def _log_share(self, sign: Array | float) -> Array:
        """The log probability of one side."""
        if self.positive:
            return jnp.where(sign > 0, 0.0, -jnp.inf)
        return jax.nn.log_sigmoid(sign * self._log_odds())

    def _locate(self, x: Array) -> tuple[Array, _Half, Array]:
        """The sign of x, its side, and its t there."""
        sign = jnp.where(x < 0, -1.0, 1.0)
        half, one = self._half(sign), jnp.ones(())
        t = log_quotient(1 / half.peak, self.scale, over=jnp.abs(x))
        # A peak far narrower than its distance from zero needs every digit of 1 - loc x.
        sharp = (jnp.abs(t) < 0.5) & (half.peak**2 > self.power)
        near = jnp.where(sharp, x, 1.0)
        gap = product_difference(one, one, self.loc, near) / (self.scale * jnp.abs(near))
        rise = jnp.where(sharp, (gap - self.power / half.peak) / half.peak, 0.0)
        return sign, half, jnp.where(sharp, jnp.log1p(rise), t)

    def _log_constants(self, _: Array) -> Array:
        """What normalizes the log kernel, on the negative side and on the positive."""
        return jnp.stack([self._log_share(s) - jnp.log(self._half(s).integral()) for s in (-1, 1)])

    def _log_density(self, x: Array) -> Array:
        # The integrals are taken once for each law, however many points there are.
        constants = self._each(GeneralizedInverseNormal._log_constants, jnp.zeros(()))
        safe = jnp.where(x == 0, 1.0, x)
        sign, half, t = self._locate(safe)
        constant = jnp.where(sign < 0, constants[..., 0], constants[..., 1])
        return jnp.where(x == 0, -jnp.inf, constant + half.log_kernel(t) - jnp.log(jnp.abs(safe)))

    def _tail(self, x: Array, upper: Side) -> Array:
        sign, half, t = self._locate(jnp.where(x == 0, 1.0, x))
        # Past this the kernel has underflowed, and its terms would overflow.
        t = jnp.where((x == 0) | (t > 100), 100.0, t)
        part = half.beyond(t, t > 0)[1].sum() / half.integral()
        # Large t is near zero, so a tail that points away from zero lies below t.
        away = (sign > 0) == upper
        own = jnp.exp(self._log_share(sign)) * jnp.where(away == (t > 0), 1 - part, part)
        return jnp.minimum(own + jnp.where(away, 0.0, jnp.exp(self._log_share(-sign))), 1.0)

    def _heavier(self) -> tuple[Array, _Half]:
        """The sign of the side with more mass, and that side."""
        sign = jnp.where((self.loc >= 0) | self.positive, 1.0, -1.0)
        return sign, self._half(sign)

    def _log_mirror(self, t: Array) -> Array:
        """log(f(-x) / f(x)) = -2 loc / (scale² x), for x on the heavier side."""
        if self.positive:
            return jnp.full_like(t, -jnp.inf)
        sign, half = self._heavier()
        return -2 * sign * self.loc / self.scale * half.peak * jnp.exp(t)

    def _draw(self, key: Array) -> Array:
        law = jax.lax.stop_gradient(self)
        (sign, half), rate = law._heavier(), law.power - 1
        steps = half.width(jnp.zeros(())) * _EDGES
        edges = jnp.concatenate([-steps[::-1], jnp.log1p(steps[1:])])
        # Rejection under steps, after an exponential first cell. But for its term 1 - e^t, which
        # falls, the log kernel is greatest at the end of a cell that is nearer to t = 0.
        lows = jnp.append(edges[0], edges[:-1])
        inner = jnp.clip(0.0, lows, edges)
        roofs = half.log_kernel(inner) + jnp.exp(inner) - jnp.exp(lows)
        areas = jnp.exp(roofs) * (edges - lows).at[0].set(1 / rate)
        ends = areas.cumsum()

        def propose(u: Array, v: Array) -> tuple[Array, Array]:
            mirrored = (u < 0.5) & (not self.positive)
            area = ends[-1] * (u if self.positive else 2 * u % 1)
            cell = jnp.sum(ends[:-1] < area)
            back = (ends[cell] - area) / areas[cell]
            t = edges[cell] + jnp.where(cell, back * (lows - edges)[cell], jnp.log1p(-back) / rate)
            fit = jnp.where(cell, half.log_kernel(t) - roofs[cell], 0.0)
            fit += jnp.where(mirrored, law._log_mirror(t), 0.0)
            size = positive(jnp.exp(-t - jnp.log(law.scale * half.peak)))
            return jnp.where(mirrored, -sign, sign) * size, jnp.log(v) > fit

        return first_accepted(key, propose)

    def _expect(self, k: int, fn: Callable[[Array, Array], Array]) -> Array:
        """∫ (x / mode)^k fn(t, log mirror) f(x) dx over the heavier side."""
        sign, half = self._heavier()
        integral = half.integral(k, lambda t: fn(t, self._log_mirror(t)))
        return jnp.exp(self._log_share(sign)) * integral / half.integral()

    def _mean(self, _: Array) -> Array:
        sign, half = self._heavier()
        mean = sign * self._expect(1, lambda _, r: -jnp.expm1(r)) / (self.scale * half.peak)
        return jnp.where(self.power > 2, mean, jnp.inf if self.positive else jnp.nan)

    def _variance(self, _: Array) -> Array:
        def deviation(order: int, shift: Array | float) -> Array:
            """E(X / mode - 1 - shift)^order, which keeps the digits of a narrow peak."""

            def both_sides(t: Array, log_mirror: Array) -> Array:
                gap = -jnp.expm1(t) - shift * jnp.exp(t)
                return gap**order + jnp.exp(log_mirror) * (gap - 2) ** order

            return self._expect(order, both_sides)

        variance = deviation(2, deviation(1, 0.0)) / (self.scale * self._heavier()[1].peak) ** 2
        return jnp.where(self.power > 3, variance, jnp.inf)

    @property
    def mean(self) -> Array:
        """For power <= 2 it diverges: to inf if `positive`, and otherwise it is NaN."""
        return self._map("_mean", jnp.zeros(()))

    @property
    def variance(self) -> Array:
        """It is inf for power <= 3."""
        return self._map("_variance", jnp.zeros(()))
