"""A prior as JSON, given its family."""

import jax
import numpy as np

from jaxjcp.model import measures
from jaxjcp.model.censoring import Censoring
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.priors.conjugate import ConjugatePrior
from jaxjcp.priors.jcp import JCP
from jaxjcp.priors.mixture import Mixture
from jaxjcp.priors.prior import Prior
from jaxjcp.storage.values import Json, read_fields, read_labels, write_fields, write_labels

_MEASURES = ("jeffreys", "natural_lebesgue", "left_haar", "right_haar", "lebesgue")
_KINDS: dict[str, type[ConjugatePrior]] = {"JCP": JCP, "ConjugatePrior": ConjugatePrior}


def _write_measure(measure: measures.Measure) -> Json:
    if not isinstance(measure, measures.Lebesgue):
        for name in _MEASURES:
            if measure == getattr(measures, name):
                return {"name": name}
    elif measure.log_weight is None and measure.chart and (measure.present or measure.chart.name):
        return {"name": "lebesgue", "in": None if measure.present else measure.chart.name}
    raise ValueError(
        "This prior's measure holds a function of your own, and no code is saved. Save a JCP that "
        "has seen the same data, and build the prior again from its alpha and beta."
    )


def _read_measure(entry: Json, family: ExponentialFamily) -> measures.Measure:
    if entry["name"] not in _MEASURES:
        raise ValueError(f"there is no measure {entry['name']!r}")
    if entry.get("in"):
        return measures.Lebesgue(family.space.charts()[entry["in"]])
    return getattr(measures, entry["name"]).bind(family)


def write_prior(prior: Prior) -> Json:
    """The arrays as they are held, since α and β alone have lost digits."""
    entry: Json = {"batch_shape": list(prior.batch_shape), "labels": write_labels(prior._labels)}
    parts = [
        {
            "kind": "JCP" if isinstance(part, JCP) else "ConjugatePrior",
            "measure": _write_measure(part.measure),
            "state": write_fields(part.state),
            "censoring": part.censoring and write_fields(part.censoring),
        }
        for part in prior._mixed[0]
    ]
    mixture = write_fields(prior, *Mixture.arrays) if isinstance(prior, Mixture) else None
    return entry | {"components": parts, "mixture": mixture}


def read_prior(entry: Json, family: ExponentialFamily) -> Prior:
    """The inverse of `write_prior`. Nothing is computed again."""
    shape, labels = tuple(entry["batch_shape"]), read_labels(entry["labels"])
    blank = JCP.jeffreys(family)

    def part(entry: Json) -> ConjugatePrior:
        state = type(blank.state)(**read_fields(entry["state"], shape))
        for ours, theirs in zip(*map(jax.tree.leaves, (blank.state, state)), strict=True):
            if (shape + np.shape(ours), ours.dtype) != (theirs.shape, theirs.dtype):
                raise ValueError("the hyperparameters do not have this family's shape")
        return _KINDS[entry["kind"]]._assembled(
            _family=family,
            measure=_read_measure(entry["measure"], family),
            state=state,
            censoring=entry["censoring"] and Censoring(**read_fields(entry["censoring"], shape)),
            labels=labels,
        )

    parts = tuple(map(part, entry["components"]))
    if entry["mixture"] is None:
        (single,) = parts
        return single
    arrays = read_fields({name: entry["mixture"][name] for name in Mixture.arrays}, shape)
    return Mixture._assembled(components=parts, **arrays)
