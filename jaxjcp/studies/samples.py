"""The state of a random sample, from its sufficient statistics where their law is known."""

import math
from functools import singledispatch

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp import distributions
from jaxjcp.families import curved_normal, poisson
from jaxjcp.families.inverse_gaussian import family as inverse_gaussian
from jaxjcp.families.inverse_gaussian.state import CentredSums
from jaxjcp.families.kinds.gaussian import Gaussian
from jaxjcp.families.kinds.gaussian_fixed import KnownScale
from jaxjcp.families.kinds.rate import GammaStatistic
from jaxjcp.families.kinds.shares import Trials, Waiting
from jaxjcp.model.definition import Definition
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.model.space import Member
from jaxjcp.model.state import State
from jaxjcp.numerics.variates import log_gamma_draws
from jaxjcp.priors import updating
from jaxjcp.priors.data import read_data

_BLOCK = 16
"""Numbers drawn at a time, so that neither memory nor the compiled program depends on n."""
_FLOAT = np.finfo(float)


def draw_state(key: Array, family: ExponentialFamily, member: Member, n: Array) -> State:
    """The state of n observations. It is NaN if float64 cannot hold them."""
    if is_direct(family):
        return _statistics(family.space, key, member, n)
    law = family.space.distribution(member)
    size = max(1, _BLOCK // math.prod(family.event_shape))

    def add(block: Array, state: State) -> State:
        x = law.sample(jax.random.fold_in(key, block), (size,)).astype(float)
        # Samplers clip a draw that leaves float64's range, which would falsify its logarithm.
        x = jnp.where((x == _FLOAT.tiny) | (x == _FLOAT.max), jnp.nan, x)
        wanted = block * size + jnp.arange(size) < n
        return state.merge(read_data(family, x, 0, weights=wanted).state)

    empty = updating.state_of(family, np.zeros(family.dimension), 0.0)
    return jax.lax.fori_loop(0, jnp.ceil(n / size).astype(int), add, empty)


def is_direct(family: ExponentialFamily) -> bool:
    """Whether the statistics are drawn directly, at a cost that does not depend on n."""
    return _statistics.dispatch(type(family.space)) is not _statistics.dispatch(object)


@singledispatch
def _statistics(space: Definition, key: Array, member: Member, n: Array) -> State:
    raise NotImplementedError


def _of_total(space: Definition, total: Array, n: Array) -> State:
    return space.state_type.from_hyperparameters(jnp.atleast_1d(total), n)


def _of_counts(space: Definition, counts: Array, n: Array) -> State:
    """A sampler gives -1 for a count beyond its range."""
    return _of_total(space, jnp.where(counts < 0, jnp.nan, counts), n)


def _deviance(key: Array, n: Array) -> Array:
    """χ² on n - 1 degrees of freedom."""
    return (n - 1) * jnp.exp(log_gamma_draws(key, jnp.maximum(n - 1, 1) / 2))


def _normal_parts(key: Array, scale: Array, n: Array) -> tuple[Array, Array]:
    """The error of a normal sample's mean, and its sum of squares about that mean."""
    mean_key, spread_key = jax.random.split(key)
    return scale * jax.random.normal(mean_key) / jnp.sqrt(n), scale**2 * _deviance(spread_key, n)


def _inverse_gaussian_mean(key: Array, member: Member, n: Array) -> Array:
    law = distributions.InverseGaussian(member["mu"], n * member["lam"], validate_args=False)
    return law.sample(key)


@_statistics.register
def _(space: inverse_gaussian._BothUnknown, key: Array, member: Member, n: Array) -> State:
    """Tweedie: λ Σ(1/x - 1/mean) is χ² on n - 1 degrees, and independent of the mean."""
    mean_key, spread_key = jax.random.split(key)
    mean = _inverse_gaussian_mean(mean_key, member, n)
    spread, zero = _deviance(spread_key, n) / member["lam"], jnp.zeros(())
    alpha = jnp.array([n * mean, n / mean + spread])
    return CentredSums(alpha, n, n * mean * spread, mean, zero, zero)


@_statistics.register
def _(space: inverse_gaussian._KnownShape, key: Array, member: Member, n: Array) -> State:
    return _of_total(space, n * _inverse_gaussian_mean(key, member, n), n)


@_statistics.register
def _(space: Gaussian, key: Array, member: Member, n: Array) -> State:
    error, squares = _normal_parts(key, member["scale"], n)
    sums, mean = space.state_type, member["loc"] + error
    reference = sums.observation(mean)[None]
    # What rounding took from the mean. A single observation is its own reference.
    first = jnp.where(n > 1, n * (member["loc"] - sums.level(reference) + error), 0.0)
    alpha = jnp.array([n * mean, n * mean**2 + squares])
    return sums(alpha, n, reference, first, squares + first**2 / n, jnp.zeros(()), jnp.array(True))


@_statistics.register
def _(space: KnownScale, key: Array, member: Member, n: Array) -> State:
    error = space.known["scale"] * jax.random.normal(key) / jnp.sqrt(n)
    return _of_total(space, n * (member["loc"] + error), n)


@_statistics.register
def _(space: curved_normal._Definition, key: Array, member: Member, n: Array) -> State:
    error, squares = _normal_parts(key, member["theta"], n)
    mean = member["theta"] + error
    return _of_total(space, jnp.array([n * mean, n * mean**2 + squares]), n)


@_statistics.register
def _(space: GammaStatistic, key: Array, member: Member, n: Array) -> State:
    shape = n * space.shape
    total = shape / member["rate"] * jnp.exp(log_gamma_draws(key, shape))
    return _of_total(space, jnp.where(total > 0, total, jnp.nan), n)


@_statistics.register
def _(space: poisson._Definition, key: Array, member: Member, n: Array) -> State:
    law = distributions.Poisson(n * member["rate"], validate_args=False)
    return _of_counts(space, law.sample(key), n)


@_statistics.register
def _(space: Trials, key: Array, member: Member, n: Array) -> State:
    shares = jnp.exp(member["log_shares"])
    law = distributions.Multinomial(shares, n * space.total, validate_args=False)
    return _of_counts(space, law.sample(key)[:-1], n)


@_statistics.register
def _(space: Waiting, key: Array, member: Member, n: Array) -> State:
    logits = member["log_shares"][space.counted] - member["log_shares"][1 - space.counted]
    law = distributions.NegativeBinomial(n * space.total, logits, validate_args=False)
    return _of_counts(space, law.sample(key), n)
