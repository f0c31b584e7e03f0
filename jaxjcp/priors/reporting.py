"""Turning a status into an exception that gives the cause and the remedy."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxjcp.errors import ImproperError, NumericalError, Status
from jaxjcp.inference.censored import CensoredState
from jaxjcp.inference.problem import Answer
from jaxjcp.inference.questions import Batch
from jaxjcp.model.definition import Definition
from jaxjcp.numerics.traced import Traced
from jaxjcp.numerics.tracing import array_module, is_traced

LABELS = np.array([status.label for status in Status])


_HEAVY_TAIL = (
    " In a heavy tail, ask about the function's log and take exp of the answer, or reparameterize "
    "so that it is a parameter."
)


class Diagnosis(NamedTuple):
    """Each element's `Status` code, and its error estimate in the sense of `rtol`."""

    status: Array
    error: Array

    @property
    def label(self) -> np.ndarray:
        """The statuses in words."""
        return LABELS[np.asarray(self.status)]


def _flat(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def _improper(batch: Batch, question: str) -> ImproperError:
    space = batch.problem.family.space
    state, propriety = batch.state, space.propriety
    is_censored = isinstance(state, CensoredState)
    state = state.sums if is_censored else state
    propriety = propriety if batch.problem.is_jcp else None
    alpha, beta = np.asarray(state.alpha), float(state.beta)
    if is_censored or (beta == 0 and alpha.any() and space.has_conjugate_censoring):
        cause = "Its data are all censored, or too few are exact to bound the parameters."
    elif beta == 0 and not alpha.any():
        cause = "It is its measure alone, such as Jeffreys' prior, and has seen no data."
    elif state.is_tied:
        cause = "Its data are a single observation or all equal (tied), so they show no spread."
    else:
        cause = f"Its density has infinite mass at alpha = {alpha.tolist()}, beta = {beta}."
    condition = f" It would be proper if {propriety}." if propriety else ""
    return ImproperError(
        f"This distribution is improper, so it has no {question}. {cause}{condition} Update it "
        "with more distinct observations, or start from a proper prior such as JCP.centered."
    )


def _no_answer(batch: Batch, question: str) -> str:
    if question == "JMAP":
        return batch.problem.family.space.no_top if batch.problem.is_jcp else Definition.no_top
    if question == "MAP":
        return f"{Definition.no_top} Use jmap, which no parameterization affects."
    if question == "Bayes estimate":
        return "the expected loss is infinite. Use a loss that grows more slowly, or the JMAP."
    remedy = (
        "an equal-tailed interval"
        if question.startswith("J")
        else "the JHPD or an equal-tailed interval"
    )
    return f"the set is in pieces, or the density is flat or unbounded. Use {remedy}."


def _failure(batch: Batch, status: Status, error: float, question: str) -> Exception:
    if status == Status.INVALID:
        return ValueError(f"There is no {question}: the hyperparameters or the arguments are NaN.")
    if status == Status.IMPROPER:
        return _improper(batch, question)
    if status == Status.NO_MODE:
        return NumericalError(f"There is no {question}: {_no_answer(batch, question)}")
    if status == Status.UNDECIDED:
        return NumericalError(
            f"The {question} is undecided: as far as float64 reaches, the tails do not tell if "
            "the integral is finite. The data may be tied or nearly so, or the log-partition may "
            "lose its digits or its convexity there. Add data, use a built-in family or a stabler "
            "formula, or start from a proper prior such as JCP.centered."
        )
    if question == "Bayes estimate":
        return NumericalError(
            "The Bayes estimate did not reach its tolerance. A loss of your own must be smooth, "
            "and have its least expectation inside the parameter space; for one with a kink, use "
            "losses.absolute or quantile. Otherwise pass a larger rtol."
        )
    if question == "probability":
        return NumericalError(
            f"The probability did not reach its tolerance: its error estimate is {error:.1e}. A "
            "function `of` must be continuous, so that ties have no mass. Otherwise pass a larger "
            "rtol, or add data."
        )
    if question == "draws":
        return NumericalError(
            "The draws failed their check: the sampler could not be shown to cover the whole "
            "distribution, or its chains did not mix. Centre and rescale the data, use a built-in "
            "family, or add data."
        )
    if question.endswith("MAP") and error == np.inf:
        return NumericalError(
            f"No {question} was found: the search ended at no strict maximum. The density may be "
            "unbounded, or greatest towards a corner of the parameter space, or the data too "
            "nearly tied for this family's sums." + " Try jmap." * (question == "MAP")
        )
    rtol = "its default tolerance" if batch.rtol is None else f"rtol={float(batch.rtol):.1e}"
    return NumericalError(
        f"The {question} did not reach {rtol}: its error estimate is "
        f"{error:.1e}. Pass a larger rtol, centre and rescale the data, or use a built-in family "
        "or a stabler formula for the log-partition."
        + (_HEAVY_TAIL if question == "quantile of a function" else "")
    )


def gather(batch: Batch, answers: dict[int, Answer], of: Traced | None = None) -> Answer:
    """Entries' answers, stacked into parameters or into the result of `of`."""
    coordinates, gathered = batch.problem.family.chart.coordinates, {}
    xp = array_module(answers)

    def stacked(entries: Iterable[Answer]) -> Answer:
        return Answer(*(xp.stack(xp.broadcast_arrays(*x), -1) for x in zip(*entries, strict=True)))

    if of is not None:
        return stacked(answers.values()).map(of.unflatten)
    for name, shape in zip(coordinates.names, coordinates.shapes, strict=True):
        if entries := [answers[e] for e, _ in coordinates.entries(name) if e in answers]:
            gathered[name] = [x.reshape(x.shape[:-1] + shape) for x in stacked(entries)]
    return Answer(*({name: x[i] for name, x in gathered.items()} for i in range(3)))


def deliver(
    batch: Batch, answer: Answer, question: str, *, is_mode: bool = False, own_shape: bool = False
) -> Any:
    """The answer's value. For one concrete distribution, raise if it failed.

    A missed tolerance always raises. Parameters that merely lack an answer are NaN, unless all do.
    With `own_shape` the answer's axes are a batch too, so only the prior's own faults raise there.
    """
    if not batch.shape and not is_traced(answer):
        statuses, errors = _flat(answer.status), _flat(answer.error)
        failed = statuses > Status.DIVERGENT
        missed = statuses == Status.INACCURATE
        missed &= not (own_shape and statuses.size > 1)
        if missed.any() or (failed.size and failed.all()):
            status = Status.INACCURATE if missed.any() else Status(statuses.max())
            if is_mode and _is_improper(batch):
                status = Status.IMPROPER
            raise _failure(batch, status, errors[statuses == status].max(initial=0), question)
    return jax.tree.map(lambda x: x if isinstance(x, Array) else jax.device_put(x), answer.value)


def _is_improper(batch: Batch) -> bool:
    """A mode needs no normalizer, but impropriety is the likeliest reason for there being none."""
    can_tell = batch.can_integrate or batch.problem.is_exact
    return can_tell and bool(batch.propriety() == Status.IMPROPER)
