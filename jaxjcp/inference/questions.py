"""Each question asked of a whole batch: which kernels it needs, and in what order."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from jaxjcp.inference.density import DensityKernel
from jaxjcp.inference.marginals import MarginalKernel
from jaxjcp.inference.modes import MOST_MODE_DIMENSIONS, Method, ModeKernel
from jaxjcp.inference.moments import MomentKernel
from jaxjcp.inference.problem import Answer, Problem
from jaxjcp.inference.products import Moments, Order
from jaxjcp.inference.sharing import shared
from jaxjcp.inference.start import Start, StartKernel
from jaxjcp.model.coordinates import Params, Shape
from jaxjcp.model.family import POINT_LANES
from jaxjcp.model.inputs import broadcast_to
from jaxjcp.model.shortcut import ClosedForm, Shortcut
from jaxjcp.model.state import State
from jaxjcp.numerics.batching import map_elements
from jaxjcp.numerics.devices import BULKY
from jaxjcp.numerics.importance import MOST_SAMPLED_DIMENSIONS
from jaxjcp.numerics.rule import MOST_DIMENSIONS
from jaxjcp.numerics.traced import Traced
from jaxjcp.numerics.tracing import is_traced

RTOL = 1e-8
SAMPLED_RTOL = 1e-2

_LEAST_SHARED = 1024
_SEARCH_LANES = 256
_RULE_LANES = {1: 128, 2: 1}
"""Distributions integrated together, by dimension: enough to fill a vector, within the cache."""
_ELSEWHERE = "NumPyro can sample from or maximize its log_kernel, which has no such limit."


def _status(problem: Problem, state: State) -> jax.Array:
    return problem.known_status(state)[0]


def _offset(problem: Problem, state: State) -> jax.Array:
    return problem.exponent(state).offset


class Route(NamedTuple):
    """A way to integrate: by a shortcut or from a start, with the lanes that suit it."""

    problem: Problem
    shortcut: type[Shortcut] | None
    start: Any
    lanes: float


class Batch(NamedTuple):
    """A batch of distributions and a tolerance. Outside transformations, answers are NumPy's."""

    problem: Problem
    state: Any
    rtol: Any
    """None for each question's own default."""
    start: Start | None = None

    @property
    def shape(self) -> Shape:
        """The batch shape."""
        return self.state.batch_shape

    @property
    def can_integrate(self) -> bool:
        """Whether integrals reach this many parameters without a shortcut."""
        return self.problem.dimension <= MOST_SAMPLED_DIMENSIONS

    def tolerance(self, integrating: bool, sampled: bool = False) -> Any:
        """`rtol`, for a question that does or does not integrate over all the coordinates."""
        sampled |= integrating and self.problem.dimension > MOST_DIMENSIONS
        return np.float64(SAMPLED_RTOL if sampled else RTOL) if self.rtol is None else self.rtol

    def _lanes(self, most: float) -> float:
        """Fewer elements are vectorized together when each is large."""
        return most / self.problem.bulk

    @property
    def parts(self) -> list[Batch]:
        """The components, if these are mixtures."""
        return []

    @property
    def can_share(self) -> bool:
        """Whether the batch is large and concrete, and (α, β) are all that varies within it.

        An arbitrary function, as a weight or as `of`, may have a feature between any two nodes.
        """
        space = self.problem.family.space
        return (
            math.prod(self.shape) >= _LEAST_SHARED
            and type(self.problem) is Problem
            and not self.problem.is_spiky
            and space.free_dimension == space.domain.size <= MOST_DIMENSIONS
            and not is_traced(self)
        )

    def alone(self, state: State, rtol: Any) -> Batch:
        """Other distributions of this kind, each of which will have its own integrals."""
        return _Unshared(self.problem, state, rtol)

    @property
    def start_kernel(self) -> type[StartKernel]:
        """What finds the starts."""
        return StartKernel

    def expand(self, tree: Any, shape: Shape) -> Any:
        """Arrays that begin with the batch's axes, broadcast to a larger shape."""
        axes = len(self.shape)
        return jax.tree.map(lambda x: broadcast_to(x, shape + x.shape[axes:]), tree)

    @property
    def is_heavy(self) -> bool:
        """Whether an integral over all the coordinates has very many nodes, or costly ones."""
        return self.problem.bulk * 100**self.problem.dimension > 10**5

    def require_integrals(self) -> None:
        """Refuse a family with too many parameters."""
        if not self.can_integrate:
            raise ValueError(
                f"Integrals are limited to {MOST_SAMPLED_DIMENSIONS} parameters, and this family "
                f"has {self.problem.dimension}. Its modes still work. {_ELSEWHERE}"
            )

    def require_modes(self, question: str = "Modes") -> None:
        """Refuse a family with too many parameters even for a search."""
        if self.problem.dimension > MOST_MODE_DIMENSIONS:
            raise ValueError(
                f"{question} are limited to {MOST_MODE_DIMENSIONS} parameters, and this family has "
                f"{self.problem.dimension}. {_ELSEWHERE}"
            )

    def _of(self, problem: Problem) -> Batch:
        """The batch in other coordinates, to which its start may not belong."""
        same = problem.is_centred == self.problem.is_centred
        return self._replace(problem=problem, start=self.start if same else None)

    def aligned(self) -> Batch:
        """The batch in coordinates that suit marginals."""
        return self._of(self.problem.aligned())

    def unfolded(self) -> Batch:
        """The batch in coordinates that suit modes and joint regions."""
        return self._of(self.problem.unfolded())

    def _start(self, integrating: bool) -> Start:
        if self.start is not None:
            return self.start
        problem, state = self.problem, self.state
        if integrating:
            self.require_integrals()
        if is_traced(problem, state):
            problem, state = jax.lax.stop_gradient((problem, state))
        adapted = integrating and problem.dimension > MOST_DIMENSIONS
        lanes = self._lanes(BULKY if adapted else _SEARCH_LANES)
        return map_elements(self.start_kernel(problem, adapted), state, self.shape, lanes, adapted)

    def first_start(self) -> Start:
        """The start of a search, which has no limit of ten parameters."""
        return self._start(False)

    def started(self) -> Batch:
        """The batch with the start that several integrals will share."""
        return self._replace(start=self._start(True))

    def with_start(self) -> Batch:
        """`started`, unless a shortcut makes that needless."""
        return self if self.problem.shortcut_type else self.started()

    def route(self, shortcut: type[Shortcut] | None) -> Route:
        """The way to integrate, with this kind of shortcut or with none."""
        if shortcut is None:
            lanes = _RULE_LANES.get(self.problem.dimension, BULKY)
            return Route(self.problem, None, self._start(True), self._lanes(lanes))
        lanes = POINT_LANES if shortcut is ClosedForm else _RULE_LANES[1]
        return Route(self.problem, shortcut, None, self._lanes(lanes))

    def marginal_route(self, of: Traced | None) -> tuple[type[MarginalKernel], Route]:
        """The kernel for marginals, and its way to integrate."""
        if of is not None:
            return MarginalKernel, self.route(None)
        return MarginalKernel, self.aligned().route(self.problem.shortcut_type)

    def moments(self, order: Order, of: Traced | None = None) -> Moments:
        """Moments up to an order. The log normalizer lacks the exponent's offset."""
        shortcut = self.problem.shortcut_type if of is None else None
        if shortcut is None and of is None and self.can_share:
            return Moments(*shared(self, lambda batch: batch.moments(order), logs=1))
        problem, _, start, lanes = self.route(shortcut)
        kernel = MomentKernel(problem, of, self.tolerance(start is not None), order)
        heavy = self.is_heavy and start is not None
        return map_elements(kernel, (self.state, start), self.shape, lanes, heavy)

    def normalizer(self) -> Answer:
        """The log normalizer less the exponent's offset."""
        return self.moments("normalizer").log_normalizer

    def _each(self, fn: Callable[[Problem, State], jax.Array]) -> Any:
        kernel = Partial(fn, self.problem)
        return map_elements(kernel, self.state, self.shape, self._lanes(POINT_LANES))

    def log_normalizer(self) -> Answer:
        """The log of the kernel's integral."""
        answer = self.normalizer()
        return answer._replace(value=answer.value + self._each(_offset))

    def propriety(self) -> Any:
        """The normalizer's status, without integrating where a formula gives it."""
        if self.problem.is_exact:
            return self._each(_status)
        return self.normalizer().status

    def mode(self, invariant: bool, method: Method | None = None) -> Answer:
        """The JMAP or the MAP, by the quickest method unless one is given."""
        problem, chosen = self.problem.unfolded(), method
        if method is None and invariant and problem.is_exact:
            chosen = "closed form"
        elif chosen is None:
            chosen = "newton" if invariant and problem.is_concave else "gradient"
        is_formula = chosen == "closed form" and problem.shortcut_type is ClosedForm
        if not is_formula:
            self.require_modes()
        if chosen == "newton":
            problem = replace(problem, in_chart=True)
        start = None if chosen == "closed form" else self._of(problem).first_start()
        kernel = ModeKernel(problem, self.tolerance(False), invariant, chosen)
        lanes = {"closed form": POINT_LANES, "newton": _SEARCH_LANES, "gradient": 16}[chosen]
        return map_elements(kernel, (self.state, start), self.shape, self._lanes(lanes))

    def density(
        self,
        params: Params,
        shape: Shape,
        normalizer: Answer | None,
        invariant: bool = False,
        limits: bool = False,
    ) -> Answer:
        """The log density, or without a normalizer the log kernel, at parameters of this shape."""
        state, normalizer = self.expand((self.state, normalizer), shape)
        kernel = DensityKernel(self.problem, self.tolerance(False), invariant, limits)
        return map_elements(kernel, (state, params, normalizer), shape, self._lanes(POINT_LANES))


class _Unshared(Batch):
    @property
    def can_share(self) -> bool:
        return False
