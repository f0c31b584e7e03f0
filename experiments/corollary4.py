"""Corollary 4 of Druilhet and Pommeret: when an improper prior gives a proper posterior.

The data are raw observations from a NumPyro model. To draw the sufficient statistics would be to
assume the conclusion. docs/errata.md states the corollary exactly.
"""

from typing import Any

import jax
import numpy as np
import numpyro
import pandas as pd
from jax import Array
from numpyro.diagnostics import summary
from numpyro.infer import MCMC, NUTS
from scipy import integrate, stats

from experiments.figures import panels
from jaxjcp import JCP, distributions, families, ppl

FAMILY = families.InverseGaussian().reparameterize("drift")
JEFFREYS = JCP.jeffreys(FAMILY)
RATIOS = (1e-4, 1e-2, 1.0, 1e2, 1e4)
"""Values of λ/μ."""
IMPROPER = ((0, 0, 5), (1, 1, 3), (-5, 1, 0), (1, -8, 1))
"""Values of (α₁, α₂, β)."""


def _observe(psi: Any, lam: Any, shape: tuple[int, ...], x: Any = None) -> Array:
    with numpyro.plate_stack("observations", shape):
        return numpyro.sample("x", distributions.InverseGaussian(1 / psi, lam), obs=x)


def draw(seed: int, lam: float, n: int, replicates: int) -> np.ndarray:
    """Samples with μ = 1, as columns."""
    return np.asarray(numpyro.handlers.seed(_observe, seed)(1.0, lam, (n, replicates)))


def rounded(x: np.ndarray, digits: int) -> np.ndarray:
    """To this many significant digits."""
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(x)


def count_proper(x: np.ndarray) -> int:
    """How many of the columns give a proper posterior under Jeffreys' prior."""
    return int(JEFFREYS.update(x).is_proper().sum())


def exact_share(hyperparameters: tuple[float, float, float], n: int) -> float:
    """P(proper) at μ = λ = 1, for n >= 2 and β + n > 0.

    S = Σx is inverse Gaussian, and Σ1/x - n²/S is an independent χ² on n - 1 degrees.
    """
    first, second, beta = hyperparameters
    total = stats.invgauss(1 / n, scale=n**2)

    def integrand(s: np.ndarray) -> np.ndarray:
        needed = (beta + n) ** 2 / (first + s) - second - n**2 / s
        return total.pdf(s) * stats.chi2.sf(needed, n - 1)

    ends = np.maximum([0, n / 2, n, 2 * n, np.inf], -first)
    with np.errstate(divide="ignore", invalid="ignore"):  # at the ends, which have no weight
        return float(integrate.tanhsinh(integrand, ends[:-1], ends[1:], atol=1e-8).integral.sum())


def shares_by_size(x: np.ndarray) -> pd.DataFrame:
    """The share of proper posteriors under each of `IMPROPER`, as the rows of x arrive."""
    hyperparameters = np.array(IMPROPER, float)[:, None]
    posterior, shares = JCP(FAMILY, hyperparameters[..., :2], hyperparameters[..., 2]), {}
    for n, row in enumerate(x, 1):
        posterior = posterior.update(row, axis=None)
        shares[n] = np.mean(np.asarray(posterior.is_proper()), axis=1)
    return pd.DataFrame.from_dict(shares, orient="index", columns=list(map(str, IMPROPER)))


def _part_one(replicates: int) -> pd.DataFrame:
    counts, ties = {}, {}
    for seed, ratio in enumerate(RATIOS):
        x = draw(seed, ratio, 10, replicates)
        counts[f"{ratio:g}"] = {f"n={n}": count_proper(x[:n]) for n in (1, 2, 3, 10)}
        for digits in (1, 2, 3):
            pairs = rounded(x[:2, : replicates // 10], digits)
            tied, improper = np.sum(pairs[0] == pairs[1]), pairs.shape[1] - count_proper(pairs)
            ties[ratio, digits] = np.array([improper, tied]) / pairs.shape[1]
    print(f"(i) Proper posteriors under Jeffreys' prior, out of {replicates:,}")
    print(pd.DataFrame(counts).T.rename_axis("lam/mu").to_string())
    shares = pd.DataFrame(ties, index=["improper", "tied"]).T.rename_axis(["lam/mu", "digits"])
    print(f"\nShares of {replicates // 10:,} pairs, after rounding to a few significant digits")
    print(shares.unstack().to_string(float_format="{:.5f}".format))
    return shares["improper"].unstack()


def _part_two(replicates: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    found = shares_by_size(draw(len(RATIOS), 1.0, 32, replicates)).loc[2:]
    exact = pd.DataFrame({str(h): {n: exact_share(h, n) for n in found.index} for h in IMPROPER})
    both = pd.concat({"found": found, "exact": exact}, axis=1).swaplevel(axis=1)[list(found)]
    print(f"\n(ii) P(proper) by (alpha1, alpha2, beta), at mu = lam = 1, from {replicates:,}")
    shown = both.loc[[2, 3, 5, 8, 10, 13, 14, 18, 23, 24, 27, 28, 32]].rename_axis("n")
    print(shown.to_string(float_format="{:.4f}".format))
    firsts = {f"{p:.0%}": (both >= p).idxmax().where(both.max() >= p) for p in (0.5, 0.95, 0.99)}
    print("\nThe first n from 2 at which it reaches")
    print(pd.DataFrame(firsts).T.to_string(float_format="{:.0f}".format))
    return found, exact


def _by_nuts(prior: JCP, x: np.ndarray) -> pd.DataFrame:
    """The exact means beside those of a chain that sees only the prior and the likelihood."""

    def model() -> None:
        params = ppl.sample("p", prior)
        _observe(params["psi"], params["lam"], x.shape, x)

    kernel = NUTS(model, target_accept_prob=0.95)
    chain = MCMC(kernel, num_warmup=1000, num_samples=20_000, progress_bar=False)
    chain.run(jax.random.key(0))
    sites, rows = summary(chain.get_samples(group_by_chain=True)), {}
    for name, exact in prior.update(x).mean().items():
        site = sites[f"p_{name}"]
        rows[name] = [float(exact), site["mean"], site["std"] / np.sqrt(site["n_eff"])]
    return pd.DataFrame(rows, index=["exact", "NUTS", "mcse"]).T


def _check_by_nuts() -> None:
    x = draw(len(RATIOS) + 1, 1.0, 40, 1)[:, 0]
    cases = {"Jeffreys, n=3": (JEFFREYS, x[:3]), "Jeffreys, n=10": (JEFFREYS, x[:10])}
    cases["(0, 0, 5), n=40"] = JCP(FAMILY, [0, 0], 5), x
    table = pd.concat({name: _by_nuts(*case) for name, case in cases.items()})
    print(f"\nPosterior means\n{table.to_string(float_format='{:.4f}'.format)}")


def main() -> None:
    """Print both parts and the check, and draw the shares."""
    improper = _part_one(1_000_000)
    found, exact = _part_two(200_000)
    _check_by_nuts()
    with panels("corollary4", 1, 2) as (left, right):
        left.loglog(improper.where(improper > 0), "o-", label=list(improper))
        left.set(xlabel="λ/μ", ylabel="share improper", title="(i) Jeffreys' prior, rounded pairs")
        left.legend(title="significant digits")
        right.plot(exact, label=list(exact))
        right.set_prop_cycle(None)
        right.plot(found, ".")
        right.set(xlabel="n", ylabel="P(proper)", title="(ii) Exact (lines) and found (dots)")
        right.legend(title="(α₁, α₂, β)")


if __name__ == "__main__":
    main()
