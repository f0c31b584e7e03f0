"""Questions asked of a batch of mixtures. Most are answered from their components' answers."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxjcp.errors import Status
from jaxjcp.inference.blend import Blend, BlendMarginalKernel, BlendStartKernel
from jaxjcp.inference.marginals import MarginalKernel
from jaxjcp.inference.problem import Answer
from jaxjcp.inference.products import Moments, Order
from jaxjcp.inference.questions import Batch, Route
from jaxjcp.inference.start import StartKernel
from jaxjcp.numerics.batching import array_module
from jaxjcp.numerics.traced import Traced


class BlendBatch(Batch):
    """A batch whose problem is a `Blend`. Components summarize an angle on different turns of the
    circle, so a family with one is integrated as a whole.
    """

    @property
    def start_kernel(self) -> type[StartKernel]:
        return BlendStartKernel

    @property
    def _parts(self) -> list[Batch]:
        assert isinstance(self.problem, Blend)
        pairs = zip(self.problem.parts, self.state.parts, strict=True)
        return [Batch(problem, state, self.rtol) for problem, state in pairs]

    @property
    def _has_angles(self) -> bool:
        return bool(set(self.problem.family.space.angles) & set(self.problem.family.names))

    def with_start(self) -> Batch:
        return super().with_start() if self._has_angles else self

    def propriety(self) -> Any:
        return self.normalizer().status

    def normalizer(self) -> Answer:
        state, xp = self.state, array_module(self.state)
        valid = ~xp.isnan(xp.asarray(state.log_weights) + xp.asarray(state.log_normalizers)).any(
            axis=-1
        )
        status = (~valid * Status.INVALID.value).astype(np.int8)
        return Answer(
            xp.where(valid, 0.0, np.nan), xp.asarray(state.error) + xp.asarray(state.drift), status
        )

    def log_normalizer(self) -> Answer:
        return self.normalizer()

    def marginal_route(self) -> tuple[type[MarginalKernel], Route]:
        if self._has_angles:
            return super().marginal_route()
        parts = self._parts
        kinds = {part.problem.shortcut_type for part in parts}
        shortcut = kinds.pop() if len(kinds) == 1 else None
        routes = [part.aligned().route(shortcut) for part in parts]
        assert isinstance(self.problem, Blend)
        problem = replace(self.problem, parts=tuple(route.problem for route in routes))
        starts = None if shortcut else tuple(route.start for route in routes)
        return BlendMarginalKernel, routes[0]._replace(problem=problem, start=starts)

    def moments(self, order: Order, of: Traced | None = None) -> Moments:
        if order == "normalizer":
            return Moments(self.normalizer(), Answer(None, None, None), Answer(None, None, None))
        if self._has_angles:
            return super().moments(order, of)
        parts = [part.moments(order, of) for part in self._parts]
        xp = array_module(parts, self.state)
        with np.errstate(all="ignore"):
            pooled = _Pool(
                xp,
                xp.asarray(self.state.log_weights),
                xp.asarray(self.state.drift),
                self.normalizer().status,
                self.tolerance(True),
            )
            means = [_by_leaf(part.mean) for part in parts]
            mean = jax.tree.map(pooled.mean, *means, is_leaf=_is_answer)
            second: Any = Answer(None, None, None)
            if order == "std":
                stds = [_by_leaf(part.second) for part in parts]
                count = len(parts)
                second = _joined(
                    jax.tree.map(
                        lambda m, *x: pooled.std(m, x[:count], x[count:]),
                        mean,
                        *means,
                        *stds,
                        is_leaf=_is_answer,
                    )
                )
            elif order == "covariance":
                names = self.problem.family.names

                def flat(answers: dict[str, Answer]) -> Any:
                    return xp.concatenate(
                        [answers[n].value.reshape(*self.shape, -1) for n in names], -1
                    )

                second = pooled.covariance(
                    flat(mean), list(map(flat, means)), [p.second for p in parts]
                )
        return Moments(self.normalizer(), _joined(mean), second)


def _is_answer(node: Any) -> bool:
    return isinstance(node, Answer)


def _by_leaf(answer: Answer) -> Any:
    """An answer of pytrees as a pytree of answers."""
    return jax.tree.map(Answer, *answer)


def _joined(answers: Any) -> Answer:
    return Answer(
        *(jax.tree.map(lambda a, k=k: a[k], answers, is_leaf=_is_answer) for k in range(3))
    )


class _Pool:
    """The laws of total expectation and covariance. A weight of zero counts for nothing."""

    def __init__(self, xp: Any, log_weights: Any, drift: Any, status: Any, rtol: Any) -> None:
        self.xp, self.log_weights, self.drift, self.status, self.rtol = (
            xp,
            log_weights,
            drift,
            status,
            rtol,
        )

    def _widened(self, values: Any, like: Any) -> Any:
        return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))

    def _sum(self, values: list[Any]) -> Any:
        """Σ weight × value, where no weight is small enough to cancel an infinity."""
        xp, total = self.xp, 0.0
        for k, value in enumerate(values):
            log_weight = self._widened(self.log_weights[..., k], value)
            finite = xp.isfinite(value)
            term = xp.where(finite, xp.exp(log_weight) * xp.where(finite, value, 0.0), value)
            total += xp.where(log_weight == -np.inf, 0.0, term)
        return total

    def _answer(self, value: Any, parts: list[Answer]) -> Answer:
        xp, status, error = (
            self.xp,
            self._widened(self.status, value),
            self._widened(self.drift, value),
        )
        worst = 0.0
        for k, part in enumerate(parts):
            active = self._widened(self.log_weights[..., k], value) != -np.inf
            status = xp.maximum(status, xp.where(active, part.status, 0))
            worst = xp.maximum(worst, xp.where(active, part.error, 0.0))
        error = error + worst
        status = xp.where((status == 0) & (error > 2 * self.rtol), Status.INACCURATE.value, status)
        return Answer(
            xp.where(status <= Status.DIVERGENT.value, value, np.nan), error, status.astype(np.int8)
        )

    def mean(self, *means: Answer) -> Answer:
        """The mixture's mean."""
        return self._answer(self._sum([mean.value for mean in means]), list(means))

    def std(self, mean: Answer, means: tuple[Answer, ...], stds: tuple[Answer, ...]) -> Answer:
        """Its standard deviation."""
        xp, finite = self.xp, self.xp.isfinite(mean.value)
        squares = [
            s.value**2 + (m.value - mean.value) ** 2 for m, s in zip(means, stds, strict=True)
        ]
        return self._answer(xp.where(finite, xp.sqrt(self._sum(squares)), np.inf), list(stds))

    def covariance(self, mean: Any, means: list[Any], covariances: list[Answer]) -> Answer:
        """Its covariance matrix."""
        xp, gaps = self.xp, [m - mean for m in means]
        products = [
            c.value + g[..., None] * g[..., None, :] for c, g in zip(covariances, gaps, strict=True)
        ]
        lost = ~xp.isfinite(mean)[..., None] & np.eye(mean.shape[-1], dtype=bool)
        return self._answer(xp.where(lost, np.inf, self._sum(products)), covariances)
