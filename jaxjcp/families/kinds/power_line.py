"""The shortcut of a family with one parameter that is a power of e^w."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxjcp.model.exponent import Centred
from jaxjcp.model.parameterization import Chart
from jaxjcp.model.shortcut import Line
from jaxjcp.model.space import Member


class PowerLine(Line):
    """The line is the exponent's own coordinate. `rates` are those of its density's two tails."""

    exponent: Centred
    own_power: float = eqx.field(static=True)
    rates: Array
    units: Array
    scale: Array
    log_peak: Array
    shoulder: Array
    concentrated: Array

    def __init__(
        self, exponent: Centred, chart: Chart, power: float, rates: Array, shoulder: Array
    ) -> None:
        self.exponent, self.own_power, self.rates, self.shoulder = exponent, power, rates, shoulder
        self.units = chart.read(exponent.plain.space, exponent.member(jnp.zeros(1)))
        self.scale, self.log_peak = jnp.minimum(exponent.scales[0], 1.5), jnp.zeros(())
        self.concentrated = self.scale < 1

    def log_density(self, u: Array) -> Array:
        return self.exponent.drop(u[None])[0] + self.exponent.log_jeffreys(u[None])[0]

    def decay(self, entries: tuple[int, ...]) -> Array:
        return self.rates + len(entries) * self.own_power * jnp.array([1, -1])

    def log_mean(self, entry: int, u: Array) -> Array:
        return self.own_power * u

    def draw(self, key: Array, u: Array) -> Member:
        return self.exponent.members(u)

    def power(self, entry: int) -> float:
        return self.own_power
