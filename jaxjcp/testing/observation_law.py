"""Checks that a family's parts describe one law."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, biject_to, constraints

from jaxjcp.model.coordinates import Params
from jaxjcp.model.declared import Declared
from jaxjcp.model.family import ExponentialFamily
from jaxjcp.testing.expectations import DRAWS, average, expectations
from jaxjcp.testing.report import differ, show

_TOLERANCE = 1e-6


def check_law(family: ExponentialFamily, points: Params) -> Iterator[str]:
    """The first point's failures, or if it has none, those of the next."""
    for index in range(len(points[family.names[0]])):
        params = {name: points[name][index] for name in family.names}
        if failures := list(_check_at(family, params)):
            yield from (f"At {show(params)}: {failure}" for failure in failures)
            return


def _check_at(family: ExponentialFamily, params: Params) -> Iterator[str]:
    observations, theta, law = (
        family.observations,
        family.to_natural(params),
        family.distribution(params),
    )
    derivatives = (
        family.log_partition,
        jax.grad(family.log_partition),
        jax.hessian(family.log_partition),
    )
    partition, gradient, hessian = map(
        np.asarray, jax.jit(lambda t: [f(t) for f in derivatives])(theta)
    )
    size, spread = len(theta), np.sqrt(np.abs(np.diag(hessian)))

    def terms(x: Array) -> tuple[Array, Array]:
        t = observations.statistic(x)
        log = t @ theta - partition + observations.log_base_measure(x)
        score = (t - gradient) / spread
        factors = jnp.concatenate([jnp.ones(1), score, jnp.outer(score, score).ravel()])
        return jnp.where(observations.is_valid(x), log, -jnp.inf), factors

    def moments(value: np.ndarray, error: np.ndarray, source: str, fix: str) -> Iterator[str]:
        allowed, shift = _TOLERANCE + 2 * error / value[0], value[1 : 1 + size] / value[0]
        scatter = value[1 + size :].reshape(size, size) / value[0]
        if differ(shift, 0, allowed[1 : 1 + size]):
            yield (
                f"the gradient of `log_partition` is {show(gradient)}, but {source} the "
                f"statistic's mean is {show(gradient + shift * spread)}. {fix}"
            )
        elif differ(
            scatter.ravel(), (hessian / np.outer(spread, spread)).ravel(), allowed[1 + size :]
        ):
            yield (
                f"the Hessian of `log_partition` is {show(hessian)}, but {source} the statistic's "
                f"covariance is {show(scatter * np.outer(spread, spread))}. {fix}"
            )

    value, error = expectations(law, terms)
    if not 0 < value[0] < np.inf or not error[0] < 0.2 * value[0]:
        yield (
            f"the density does not integrate: over {law.support} its mass is {value[0]:.3g} ± "
            f"{error[0]:.1g}. Check `support`, and the signs in `statistic` and `log_base_measure`."
        )
        return
    failures = list(
        moments(
            value,
            error,
            "under the density",
            "Check that `log_partition` is log ∫ exp(theta·t(x)) k(x) dx over `support`, and that "
            "the entries of `statistic` are in theta's order.",
        )
    )
    if differ(value[0], 1, _TOLERANCE + error[0]):
        fix = f"Add {np.log(value[0]):.7g} to `log_partition`, or take it from `log_base_measure`."
        fix = "Check `support`, and for terms missing from `log_base_measure`." if failures else fix
        failures.insert(
            0, f"the density integrates to {value[0]:.7g} over {law.support}, not 1. {fix}"
        )
    yield from failures
    if failures:
        return

    space = family.space
    if space.action is not None:
        yield from _check_group(family, theta, law)
    if not isinstance(space, Declared) or space.sampler is not None:
        draws = jnp.asarray(law.sample(jax.random.key(1), (DRAWS,)), float)
        log, factors = jax.jit(jax.vmap(terms))(draws)
        if not np.isfinite(log).all():
            yield f"`sampler` drew {show(draws[np.argmin(log)])}, which is outside the support."
            return
        yield from moments(*average(np.asarray(factors)), "in the draws", "Correct `sampler`.")
        if differ(found := law.log_prob(draws[:50]), log[:50], 1e-9 * (1 + abs(log[:50]))):
            yield f"`log_prob` is {show(found)}, but θ·t - φ + log k is {show(log[:50])}."
    if isinstance(space, Declared) and not law.event_shape:
        for name in ("log_cdf", "log_survival"):
            if getattr(space, name) is not None:
                yield from _check_tail(law, name)


def _check_group(family: ExponentialFamily, theta: Array, law: Distribution) -> Iterator[str]:
    """Moved data must have, at the moved θ, the density that a change of variables gives them."""
    action, observations = family.space.action, family.observations
    assert action is not None
    random = np.random.default_rng(0)
    support = constraints.real if law.support == constraints.circular else law.support
    transform = biject_to(support)
    x = transform(random.uniform(-1.5, 1.5, (8, *transform.inverse_shape(law.event_shape))))

    def log_density(theta: Array, x: Array) -> Array:
        value = observations.statistic(x) @ theta - family.log_partition(theta)
        return jnp.where(
            observations.in_support(x), value + observations.log_base_measure(x), -jnp.inf
        )

    def both(x: Array, g: Array) -> tuple[Array, Array]:
        stretch = jax.jacfwd(lambda x: action.on_data((x, g)))(x).reshape(x.size, x.size)
        moved = log_density(action.on_natural((theta, g)), action.on_data((x, g)))
        return moved + jnp.linalg.slogdet(stretch)[1], log_density(theta, x)

    found, wanted = jax.jit(jax.vmap(both))(x, random.uniform(-1, 1, (8, action.dimension)))
    if differ(found, wanted, 1e-8 * (1 + np.abs(wanted))):
        yield (
            f"the family is not invariant under its {action.kind} `group`: moved data do not "
            "follow the moved theta. `on_natural` must give the theta of the moved observation."
        )


def _check_tail(law: Distribution, name: str) -> Iterator[str]:
    """A tail probability is uniform, once that of a count is spread over its step."""
    tail = getattr(law, name)

    def terms(x: Array) -> tuple[Array, Array]:
        probability = jnp.exp(tail(x))
        if law.support.is_discrete:
            probability += jnp.exp(law.log_prob(x)) / (-2 if name == "log_cdf" else 2)
        centred = probability - 0.5
        squared = centred**2 + (jnp.exp(2 * law.log_prob(x)) / 12 if law.support.is_discrete else 0)
        return law.log_prob(x), jnp.array([1.0, centred, squared - 1 / 12, centred * jnp.arctan(x)])

    value, error = expectations(law, terms)
    if differ(value[1:3], 0, _TOLERANCE + error[1:3]) or (value[3] > 0) != (name == "log_cdf"):
        wanted = "P(X <= x)" if name == "log_cdf" else "P(X > x)"
        yield f"`{name}` disagrees with the density. It must be log {wanted}, given (theta, x)."
