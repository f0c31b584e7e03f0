"""The variance function V(m) = ∇²φ(θ) at ∇φ(θ) = m, and whether it is quadratic."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxjcp.model.coordinates import ordinary_point
from jaxjcp.model.space import NaturalSpace
from jaxjcp.numerics.compiling import jit_by_size


def _expansion(space: NaturalSpace, theta: Array, direction: Array) -> tuple[Array, Array]:
    """V's first and second derivatives along a direction of m, which moves θ by V⁻¹ of it."""

    def step(theta: Array) -> Array:
        return jnp.linalg.solve(space.variance(theta), direction)

    def slope(theta: Array) -> Array:
        return jax.jvp(space.variance, (theta,), (step(theta),))[1]

    return jax.jvp(slope, (theta,), (step(theta),))


@jit_by_size
def is_quadratic(space: NaturalSpace) -> Array:
    """Whether V's second derivative is the same at points spread over θ's domain."""
    size, random = space.domain.size, np.random.default_rng(0)
    spots = ordinary_point(size) + np.linspace(-2, 2, 9)[:, None] * random.uniform(
        0.5, 1, (9, size)
    )
    thetas, direction = jax.vmap(space.domain.constrain)(spots), random.normal(size=size)
    slopes, bends = jax.vmap(_expansion, (None, 0, None))(space, thetas, jnp.asarray(direction))
    # V'' is a difference of terms like V'²/V.
    sizes = jnp.abs(
        jax.vmap(lambda t, s: s @ jnp.linalg.solve(space.variance(t), s))(thetas, slopes)
    )
    scale = (sizes + jnp.abs(bends)).max(axis=(1, 2), keepdims=True)
    return jnp.all(jnp.abs(bends - bends[4]) <= 1e-9 * (scale + scale[4]))


@jit_by_size
def jeffreys_shift(space: NaturalSpace) -> tuple[Array, Array, Array]:
    """(v₁/2, -v₂) for V(m) = v₀ + v₁m + v₂m², since then √V ∝ exp(v₁θ/2 + v₂φ).

    The last is NaN if V is not quadratic, and otherwise zero.
    """
    theta = space.domain.constrain(jnp.asarray(ordinary_point(1)))
    slope, bend = (x[0, 0] for x in _expansion(space, theta, jnp.ones(1)))
    linear = slope - bend * space.mean(theta)[0]
    # Coefficients that are zero or a half come out so, and keep propriety's boundary in place.
    shift = jnp.array([linear, -bend]) / 2
    nearest = jnp.round(2 * shift) / 2
    sizes = jnp.array([jnp.abs(slope), slope**2 / space.variance(theta)[0, 0]])
    shift += jax.lax.stop_gradient(
        jnp.where(jnp.abs(shift - nearest) <= 1e-13 * sizes, nearest - shift, 0)
    )
    return shift[:1], shift[1], jnp.where(is_quadratic(space), 0.0, jnp.nan)
