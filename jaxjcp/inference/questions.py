"""Each question asked of a whole batch: which kernels it needs, and in what order."""

import math
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from jaxjcp.inference.density import DensityKernel
from jaxjcp.inference.marginals import MarginalKernel, Points, Tabulated
from jaxjcp.inference.modes import Method, ModeKernel
from jaxjcp.inference.moments import MomentKernel
from jaxjcp.inference.problem import Answer, Problem
from jaxjcp.inference.products import Moments, Order
from jaxjcp.inference.start import Start, find_start
from jaxjcp.model.coordinates import Params, Shape
from jaxjcp.model.family import POINT_LANES
from jaxjcp.model.inputs import broadcast_to
from jaxjcp.model.state import State
from jaxjcp.numerics.batching import array_module, concurrently, is_traced, map_elements
from jaxjcp.numerics.rule import MOST_DIMENSIONS
from jaxjcp.numerics.traced import Traced

_SEARCH_LANES = 256
_MARGINAL_LANES = 8
"""Few, since lanes wait for each other and quantiles differ widely in cost."""
_RULE_LANES = {1: 128, 2: 4, 3: 1}
"""Distributions integrated together, by dimension: enough to fill a vector, within the cache."""


def _status(problem: Problem, state: State) -> jax.Array:
    return problem.known_status(state)[0]


def _offset(state: State) -> jax.Array:
    return state.offset


class Batch(NamedTuple):
    """A batch of distributions and a tolerance. Outside transformations, answers are NumPy's."""

    problem: Problem
    state: State
    rtol: Any
    start: Start | None = None

    @property
    def shape(self) -> Shape:
        """The batch shape."""
        return self.state.beta.shape

    @property
    def can_integrate(self) -> bool:
        """Whether the rule reaches this many parameters."""
        return self.problem.grid.dimension <= MOST_DIMENSIONS

    def _expand(self, tree: Any, shape: Shape) -> Any:
        axes = len(self.shape)
        return jax.tree.map(lambda x: broadcast_to(x, shape + x.shape[axes:]), tree)

    def _start(self) -> Start:
        if self.start is not None:
            return self.start
        problem, state = self.problem, self.state
        if is_traced(problem, state):
            problem, state = jax.lax.stop_gradient((problem, state))
        return map_elements(Partial(find_start, problem), state, self.shape, _SEARCH_LANES)

    def with_start(self) -> "Batch":
        """The batch with the start that several questions will share, if they need one."""
        return self if self.problem.has_shortcut else self._replace(start=self._start())

    def _rule_inputs(self, shortcut: bool) -> tuple[Start | None, int]:
        """The start that the rule needs, and the lanes that suit it."""
        if shortcut:
            return None, _RULE_LANES[1]
        dimension = self.problem.grid.dimension
        if not self.can_integrate:
            raise ValueError(
                f"Integrals are limited to {MOST_DIMENSIONS} parameters, and this family has "
                f"{dimension}. Modes and log_kernel still work, and NumPyro can sample from that."
            )
        return self._start(), _RULE_LANES[dimension]

    def moments(self, order: Order, of: Traced | None = None) -> Moments:
        """Moments up to an order. The log normalizer lacks the state's offset."""
        kernel = MomentKernel(self.problem, of, self.rtol, order)
        start, lanes = self._rule_inputs(kernel.uses_shortcut)
        return map_elements(kernel, (self.state, start), self.shape, lanes)

    def log_normalizer(self) -> Answer:
        """The log of the kernel's integral."""
        answer = self.moments("normalizer").log_normalizer
        offset = map_elements(Partial(_offset), self.state, self.shape, POINT_LANES)
        return answer._replace(value=answer.value + offset)

    def propriety(self) -> Any:
        """The normalizer's status, without integrating where a formula gives it."""
        if self.problem.has_shortcut:
            return map_elements(Partial(_status, self.problem), self.state, self.shape, POINT_LANES)
        return self.moments("normalizer").log_normalizer.status

    def mode(self, invariant: bool, method: Method | None = None) -> Answer:
        """The JMAP or the MAP, by the quickest method unless one is given."""
        chosen: Method = method or "gradient"
        if method is None and invariant and not self.problem.family.is_curved:
            chosen = "closed form" if self.problem.has_shortcut else "newton"
        start = None if chosen == "closed form" else self._start()
        kernel = ModeKernel(self.problem, self.rtol, invariant, chosen)
        lanes = {"closed form": POINT_LANES, "newton": _SEARCH_LANES, "gradient": 16}[chosen]
        return map_elements(kernel, (self.state, start), self.shape, lanes)

    def density(self, params: Params, shape: Shape, normalizer: Answer | None) -> Answer:
        """The log density, or without a normalizer the log kernel, at parameters of this shape."""
        state, normalizer = self._expand((self.state, normalizer), shape)
        kernel = DensityKernel(self.problem, self.rtol)
        return map_elements(kernel, (state, params, normalizer), shape, POINT_LANES)

    def marginals(
        self,
        question: Literal["cdf", "quantile"],
        points: dict[int, tuple[Any, Any]],
    ) -> dict[int, Tabulated]:
        """Answers for entries of the parameters, each at its own `Points` values and sides.

        Those broadcast with the batch. Their extra leading axes share one integration.
        """
        shortcut = self.problem.has_shortcut
        start, lanes = self._rule_inputs(shortcut)

        def marginal(entry: int) -> Tabulated:
            values, upper = points[entry]
            full = np.broadcast_shapes(values.shape, self.shape)
            shape = full[len(full) - len(self.shape) :]
            count = math.prod(full[: len(full) - len(shape)])
            padding = [(0, 0)] * len(shape) + [(0, max(4, 1 << (count - 1).bit_length()) - count)]
            xp = array_module(values)
            padded = (
                xp.pad(xp.moveaxis(xp.broadcast_to(x, full).reshape(count, *shape), 0, -1), padding)
                for x in (values, upper)
            )
            inputs = self._expand((self.state, start), shape)
            fixed = entry if shortcut else None
            kernel = MarginalKernel(
                self.problem,
                self.rtol,
                jax.device_put(np.int32(entry)),
                jax.device_put(np.int32(count)),
                fixed,
                question,
            )
            answer, log_mass = map_elements(
                kernel, (*inputs, Points(*padded)), shape, min(lanes, _MARGINAL_LANES)
            )
            last_first = (len(shape), *range(len(shape)))
            answer = answer.map(lambda x: x[..., :count].transpose(last_first).reshape(full))
            return Tabulated(answer, log_mass)

        tasks = [partial(marginal, entry) for entry in points]
        # A shortcut compiles a program per entry. Otherwise they share one, to compile once.
        answers = concurrently(tasks, self, points) if shortcut else [task() for task in tasks]
        return dict(zip(points, answers, strict=True))

    def checked_marginals(
        self, question: Literal["cdf", "quantile"], points: dict[int, tuple[Any, Any]]
    ) -> dict[int, Answer]:
        """`marginals`, each held against the normalizer."""
        batch, normalizer = self.with_start(), None
        if not self.problem.has_shortcut:
            normalizer = batch.moments("normalizer").log_normalizer
        return {e: m.checked(normalizer) for e, m in batch.marginals(question, points).items()}
