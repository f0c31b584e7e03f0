"""Families declared as a user would, from their log-partition functions alone."""

from functools import cache

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln, i0e
from numpyro.distributions import constraints

from jaxjcp import ExponentialFamily, Parameterization

POSITIVE, NEGATIVE, REAL = constraints.positive, constraints.less_than(0.0), constraints.real


@cache
def natural_gamma():
    return ExponentialFamily(
        log_partition=lambda theta: gammaln(theta[0]) - theta[0] * jnp.log(-theta[1]),
        statistic=lambda x: jnp.array([jnp.log(x), x]),
        domain=[POSITIVE, NEGATIVE],
        log_base_measure=lambda x: -jnp.log(x),
        support=POSITIVE,
    )


@cache
def gamma():
    return natural_gamma().reparameterize(
        Parameterization(
            {"concentration": POSITIVE, "rate": POSITIVE},
            to_natural=lambda p: jnp.array([p["concentration"], -p["rate"]]),
        )
    )


@cache
def beta():
    return ExponentialFamily(
        log_partition=lambda t: gammaln(t[0]) + gammaln(t[1]) - gammaln(t[0] + t[1]),
        statistic=lambda x: jnp.array([jnp.log(x), jnp.log1p(-x)]),
        domain=[POSITIVE, POSITIVE],
        log_base_measure=lambda x: -jnp.log(x) - jnp.log1p(-x),
        support=constraints.unit_interval,
    ).reparameterize(
        Parameterization(
            {"concentration1": POSITIVE, "concentration0": POSITIVE},
            to_natural=lambda p: jnp.array([p["concentration1"], p["concentration0"]]),
        )
    )


@cache
def standard_inverse_gaussian():
    return ExponentialFamily(
        log_partition=lambda theta: -jnp.sqrt(-2 * theta[0]),
        statistic=lambda x: jnp.array([x]),
        domain=[NEGATIVE],
        log_base_measure=lambda x: -0.5 * jnp.log(2 * jnp.pi * x**3) - 0.5 / x,
        support=POSITIVE,
    ).reparameterize(Parameterization({"mean": POSITIVE}, lambda p: [-0.5 / p["mean"] ** 2]))


@cache
def inverse_gaussian():
    return ExponentialFamily(
        log_partition=lambda t: -2 * jnp.sqrt(t[0] * t[1]) - 0.5 * jnp.log(-2 * t[1]),
        statistic=lambda x: jnp.array([x, 1 / x]),
        domain=[NEGATIVE, NEGATIVE],
    ).reparameterize(
        Parameterization(
            {"psi": POSITIVE, "lam": POSITIVE},
            lambda p: jnp.array([-p["lam"] * p["psi"] ** 2 / 2, -p["lam"] / 2]),
        )
    )


@cache
def natural_normal():
    return ExponentialFamily(
        log_partition=lambda t: -(t[0] ** 2) / (4 * t[1]) - 0.5 * jnp.log(-2 * t[1]),
        statistic=lambda x: jnp.array([x, x**2]),
        domain=[REAL, NEGATIVE],
        log_base_measure=lambda x: -0.5 * jnp.log(2 * jnp.pi),
    )


@cache
def normal():
    return natural_normal().reparameterize(
        Parameterization(
            {"loc": REAL, "scale": POSITIVE},
            lambda p: jnp.array([p["loc"], -0.5]) / p["scale"] ** 2,
        )
    )


@cache
def curved_normal():
    return natural_normal().reparameterize(
        Parameterization(
            {"theta": POSITIVE}, lambda p: jnp.array([1 / p["theta"], -0.5 / p["theta"] ** 2])
        )
    )


@cache
def von_mises():
    def log_partition(theta):
        kappa = jnp.hypot(theta[0], theta[1])
        return jnp.log(i0e(kappa)) + kappa

    return ExponentialFamily(
        log_partition,
        statistic=lambda x: jnp.array([jnp.cos(x), jnp.sin(x)]),
        domain=constraints.real_vector,
        dimension=2,
        log_base_measure=lambda x: -jnp.log(2 * jnp.pi),
    ).reparameterize(
        Parameterization(
            {"loc": constraints.interval(-jnp.pi, jnp.pi), "concentration": POSITIVE},
            lambda p: p["concentration"] * jnp.array([jnp.cos(p["loc"]), jnp.sin(p["loc"])]),
        )
    )


@cache
def poisson():
    return ExponentialFamily(
        lambda theta: jnp.exp(theta[0]),
        lambda x: x,
        [REAL],
        support=constraints.nonnegative_integer,
    ).reparameterize(Parameterization({"rate": POSITIVE}, lambda p: jnp.log(p["rate"])))


@cache
def bernoulli():
    return ExponentialFamily(
        lambda theta: jax.nn.softplus(theta[0]), lambda x: x, [REAL]
    ).reparameterize(
        Parameterization(
            {"probs": constraints.unit_interval}, lambda p: jax.scipy.special.logit(p["probs"])
        )
    )


@cache
def exponential():
    return ExponentialFamily(
        lambda theta: -jnp.log(-theta[0]),
        lambda x: x,
        [NEGATIVE],
        log_base_measure=lambda x: 0.0,
        support=POSITIVE,
        log_survival=lambda theta, x: theta[0] * x,
    )
