"""What a study measures of each posterior, and how those values become figures."""

import math
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxjcp.model.coordinates import Params
from jaxjcp.priors.prior import Prior
from jaxjcp.studies.tallies import AbsoluteMedian, Mean, Median, RootMeanSquare, Share, Tally

OwnMetric = Callable[[Prior, Params], Any]


class Metric(NamedTuple):
    """A tally of the values from one source: a `Replicate` method, or a user's function."""

    source: str
    tally: type[Tally]


_OF_ERRORS: dict[str, type[Tally]] = {
    "bias": Mean,
    "rmse": RootMeanSquare,
    "median_bias": Median,
    "median_absolute_error": AbsoluteMedian,
}
METRICS = {
    **{
        prefix + name: Metric(f"{estimator}_error", tally)
        for prefix, estimator in (("", "jmap"), ("map_", "map"), ("mean_", "mean"))
        for name, tally in _OF_ERRORS.items()
    },
    "coverage": Metric("coverage", Share),
    "width": Metric("width", Mean),
    "jhpd_coverage": Metric("jhpd_coverage", Share),
    "hpd_coverage": Metric("hpd_coverage", Share),
}
_DEFAULTS = (*_OF_ERRORS, "coverage")
JOINT = ("jhpd_coverage", "hpd_coverage")
"""The sources that give one value for all the parameters."""


def read_metrics(metrics: Any) -> tuple[dict[str, Metric], dict[str, OwnMetric]]:
    """The metrics by name, and the user's functions by source."""
    chosen: dict[str, Metric] = {}
    own: dict[str, OwnMetric] = {}
    metrics = _DEFAULTS if metrics is None else metrics
    is_single = isinstance(metrics, str | Mapping) or not isinstance(metrics, Iterable)
    for item in [metrics] if is_single else metrics:
        if isinstance(item, str):
            if item in METRICS:
                chosen[item] = METRICS[item]
            elif item != "proper":
                close = get_close_matches(item, METRICS, 1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise ValueError(f"There is no metric {item!r}; there are {tuple(METRICS)}.{hint}")
            continue
        named = item if isinstance(item, Mapping) else {getattr(item, "__name__", ""): item}
        for name, fn in named.items():
            if not callable(fn):
                raise TypeError(
                    f"A metric is a name or a function of (posterior, truth), not {fn!r}."
                )
            if not str(name).isidentifier() or name in METRICS or name in chosen:
                raise ValueError(
                    f"A metric of your own needs an identifier of its own as its name, not "
                    f"{name!r}. Pass it as {{name: function}}."
                )
            chosen[name], own[f"own {name}"] = Metric(f"own {name}", Mean), fn
    return chosen, own


class Replicate(NamedTuple):
    """One posterior and the parameters that its data came from. NaN is a missing answer."""

    posterior: Prior
    truth: Params
    prob: Array
    rtol: Any

    def _flat(self, params: Params) -> Array:
        return self.posterior.family.chart.coordinates.flatten(params)

    @property
    def _angles(self) -> set[str]:
        family = self.posterior.family
        return set(family.space.angles) & set(family.names)

    def _truth_near(self, estimate: Params) -> Params:
        """The truth, with each angle on the turn that is nearest to the estimate."""
        turns = {a: jnp.round((estimate[a] - self.truth[a]) / math.tau) for a in self._angles}
        return self.truth | {a: self.truth[a] + math.tau * count for a, count in turns.items()}

    def _error(self, estimate: Params) -> Array:
        return self._flat(estimate) - self._flat(self._truth_near(estimate))

    def jmap_error(self) -> Array:
        return self._error(self.posterior.jmap(rtol=self.rtol))

    def map_error(self) -> Array:
        return self._error(self.posterior.map(rtol=self.rtol))

    def mean_error(self) -> Array:
        return self._error(self.posterior.mean(rtol=self.rtol))

    def coverage(self) -> Array:
        """The distribution function at the truth decides, so no quantile is sought."""
        truth = self._truth_near(self.posterior.jmap(rtol=self.rtol) if self._angles else {})
        below = self._flat(self.posterior.cdf(truth, rtol=self.rtol))
        return jnp.where(jnp.isnan(below), jnp.nan, jnp.abs(2 * below - 1) <= self.prob)

    def width(self) -> Array:
        limits = self.posterior.interval(self.prob, rtol=self.rtol)
        return self._flat({name: upper - lower for name, (lower, upper) in limits.items()})

    def _holds_truth(self, region: Any) -> Array:
        return jnp.where(jnp.isnan(region.log_threshold), jnp.nan, region.contains(self.truth))

    def jhpd_coverage(self) -> Array:
        return self._holds_truth(self.posterior.jhpd(self.prob, rtol=self.rtol))

    def hpd_coverage(self) -> Array:
        return self._holds_truth(self.posterior.hpd(self.prob, rtol=self.rtol))
