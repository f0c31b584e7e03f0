"""The binomial law."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxjcp.distributions.counts import Hat, draw_count
from jaxjcp.distributions.elementary import log_power, log_quotient
from jaxjcp.distributions.scalar import CountLaw, Side
from jaxjcp.numerics.incomplete_beta import beta_log_density, beta_tail


def log_trials(successes: Array, failures: Array, logits: Array) -> Array:
    """log(C(s + f, s) p^s (1 - p)^f) at p = sigmoid(logits), in Loader's saddle-point form."""
    edge = (successes == 0) | (failures == 0) | jnp.isinf(logits)
    s, f, safe = (jnp.where(edge, 1.0, x) for x in (successes, failures, logits))
    inner = beta_log_density(s, f, safe - log_quotient(s, f)) + jnp.log(1 / s + 1 / f)
    return jnp.where(edge, log_power(successes, logits) + log_power(failures, -logits), inner)


def trials_tail(successes: Array, failures: Array, logits: Array, upper: Side) -> Array:
    """A tail of the number of successes before the given failure, which is a tail of a beta."""
    a, b = successes + 1, failures
    tail = beta_tail(a, b, logits - log_quotient(a, b), jnp.logical_not(upper))[0]
    return jnp.where(jnp.isinf(logits), (logits > 0) == upper, tail)


def draw_binomial(key: Array, count: Array, logits: Array) -> Array:
    """One draw, under the hat of Hörmann's BTRS, counting the rarer outcome."""
    count, logits = jax.lax.stop_gradient((count, logits))
    rarer = -jnp.abs(logits)
    p = jax.nn.sigmoid(rarer)

    def log_mass(k: Array) -> Array:
        return jnp.where(k <= count, log_trials(k, count - k, rarer), -jnp.inf)

    spread = jnp.sqrt(count * p * (1 - p))
    b = 1.15 + 2.53 * spread
    height = (2.83 + 5.1 / b) * spread * jnp.exp(log_mass(jnp.floor((count + 1) * p)))
    hat = Hat(0.0248 * b + 0.01 * p - 0.0873, b, 0.5, height)
    draw = draw_count(key, log_mass, count * p, jnp.exp(rarer), hat)
    return jnp.where(logits > 0, count - draw, draw)


class Binomial(CountLaw, dist.BinomialLogits):
    """The successes in `total_count` trials, each with chance sigmoid(logits)."""

    arg_constraints: ClassVar = {
        "logits": constraints.interval(-math.inf, math.inf),
        "total_count": constraints.nonnegative_integer,
    }
    _may_be_infinite = ("logits",)

    def __init__(
        self, logits: Any, total_count: Any = 1, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(validate_args, logits=logits, total_count=total_count)

    def _log_density(self, x: Array) -> Array:
        return log_trials(x, self.total_count - x, self.logits)

    def _tail(self, x: Array, upper: Side) -> Array:
        return trials_tail(x, self.total_count - x, self.logits, upper)

    def _draw(self, key: Array) -> Array:
        return draw_binomial(key, self.total_count, self.logits)

    def enumerate_support(self, expand: bool = True) -> Array:
        with jax.ensure_compile_time_eval():
            return super().enumerate_support(expand).astype(int)

    @property
    def variance(self) -> Array:
        return self.mean * jax.nn.sigmoid(-self.logits)
