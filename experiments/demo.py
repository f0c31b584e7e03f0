"""The repair data, analysed with a built-in family and with one written as a log-partition."""

import jax.numpy as jnp
from jax.scipy.special import gammaln
from numpyro.distributions import constraints

from jaxjcp import JCP, ExponentialFamily, Parameterization, datasets, families


def gamma_family() -> ExponentialFamily:
    """The gamma family, in its concentration and rate."""
    natural = ExponentialFamily(
        log_partition=lambda theta: gammaln(theta[0]) - theta[0] * jnp.log(-theta[1]),
        statistic=lambda x: jnp.array([jnp.log(x), x]),
        domain=[constraints.positive, constraints.less_than(0.0)],
        support=constraints.positive,
    )
    return natural.reparameterize(
        Parameterization(
            {"concentration": constraints.positive, "rate": constraints.positive},
            to_natural=lambda p: jnp.array([p["concentration"], -p["rate"]]),
        )
    )


def show(title: str, posterior: JCP) -> None:
    """Print a posterior's summary."""
    print(f"\n{title}\n{posterior!r}\n{posterior.summary().round(4)}", flush=True)


def main() -> None:
    """Print each posterior in two parameterizations."""
    hours = datasets.repair_times()
    print(f"{len(hours)} repair times under Jeffreys' prior, with 95% equal-tailed intervals.")

    posterior = JCP.jeffreys(families.InverseGaussian()).update(hours)
    show("Inverse Gaussian. The mean of mu is truly infinite.", posterior)
    show("The same posterior in psi = 1/mu.", posterior.reparameterize("drift"))

    posterior = JCP.jeffreys(gamma_family()).update(hours)
    show("Gamma, from its log-partition function alone.", posterior)
    show(
        "The same posterior in theta = (concentration, -rate).", posterior.reparameterize("natural")
    )


if __name__ == "__main__":
    main()
