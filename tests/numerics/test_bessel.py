import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxjcp.numerics import bessel

K = np.r_[1e-100, 1e-8, np.geomspace(1e-3, 1e3, 25), 24.999, 25, 1e8, 1e15, 1e50]


def derivatives(fn, count, x):
    fns = [fn]
    for _ in range(count):
        fns.append(jax.grad(fns[-1]))
    return np.array(jax.jit(jax.vmap(lambda v: [f(v) for f in fns]))(x))


def exact_derivatives(k):
    """log I0(k) - k and four derivatives, by differentiating A' = 1 - A/k - A²."""
    with mpmath.workdps(40 + 5 * int(abs(np.log10(k)))):
        k = mpmath.mpf(k)
        a = mpmath.besseli(1, k) / mpmath.besseli(0, k)
        b = 1 - a / k - a * a
        c = a / k**2 - b / k - 2 * a * b
        d = 2 * b / k**2 - 2 * a / k**3 - c / k - 2 * b * b - 2 * a * c
        return [float(v) for v in (mpmath.log(mpmath.besseli(0, k)) - k, a - 1, b, c, d, a)]


def test_log_i0e_and_its_derivatives():
    exact = np.array([exact_derivatives(k) for k in K]).T
    found = derivatives(bessel.log_i0e, 4, np.r_[K, 0])
    for order, rtol in enumerate([1e-14, 5e-14, 1e-14, 1e-13, 1e-11]):
        assert_allclose(found[order, :-1], exact[order], rtol=rtol)
    assert_allclose(found[:, -1], [0, -1, 1 / 2, 0, -3 / 8], rtol=1e-15)
    assert_allclose(bessel.resultant(K), [exact[5], -exact[1]], rtol=5e-14)
    assert_allclose(bessel.resultant_slope(K), exact[2], rtol=1e-14)
    assert_allclose(jax.vmap(jax.grad(lambda k: bessel.resultant(k)[0]))(K), exact[2], rtol=1e-14)
    assert_allclose(bessel.log_i0e(1e300), -np.log(2e300 * np.pi) / 2, rtol=1e-15)


def exact_integral(k, x, weight=lambda u: 1):
    """The integral of `weight` times the density, from x >= 0 to π."""
    with mpmath.workdps(20):
        k, x = mpmath.mpf(k), mpmath.mpf(x)
        base, unit = mpmath.sin(x / 2) ** 2, 1 / (1 + mpmath.sqrt(k) + k * mpmath.sin(x))
        cuts = sorted({min(c, (np.pi - x) / unit) for c in (0, 3, 10, 30, 90)})
        area = mpmath.quad(
            lambda v: (
                weight(v * unit) * mpmath.exp(2 * k * (base - mpmath.sin((x + v * unit) / 2) ** 2))
            ),
            cuts,
            method="gauss-legendre",
            maxdegree=4,
        )
        norm = 2 * mpmath.pi * mpmath.besseli(0, k) * mpmath.exp(-k)
        return float(area * unit * mpmath.exp(-2 * k * base) / norm)


@pytest.mark.parametrize("k", [0.0, 0.3, 4.0, 12.0, 19.9, 22.0, 40.0, 340.0, 1e4, 1e32])
def test_angle_tails_and_variance(k):
    x = np.minimum(np.array([0, 0.1, 1, 2.5, 6, 15, 36]) / np.sqrt(1 + k), 3.14)
    exact = np.array([exact_integral(k, v) for v in x])
    for side in (1, -1):
        assert_allclose(bessel.angle_tail(k, side * x, side > 0)[0], exact, rtol=1e-12)
        assert_allclose(bessel.angle_tail(k, side * x, side < 0)[0], 1 - exact, rtol=1e-12)
    variance = 2 * exact_integral(k, 0, lambda u: u * u * (1 + k)) / (1 + k)
    assert_allclose(bessel.angle_variance(k), variance, rtol=1e-13)


@pytest.mark.parametrize(
    ("k", "x"), [(0.0, 0.0), (0.0, 1.0), (3.0, 0.0), (3.0, -2.0), (90.0, -1.0)]
)
def test_angle_tail_derivatives(k, x):
    density = bessel.angle_tail(k, x, False)[1]
    mean, spread = float(bessel.resultant(k)[0]), float(bessel.resultant_slope(k))

    def score(u):
        return mpmath.cos(abs(x) + u) - mean

    in_k = -np.sign(x) * exact_integral(k, abs(x), score)
    twice = -np.sign(x) * exact_integral(k, abs(x), lambda u: score(u) ** 2 - spread)
    mixed = density * (np.cos(x) - mean)
    exact = [in_k, density, twice, mixed, mixed, -k * np.sin(x) * density]
    assert_allclose(slopes(np.array([k, x])), exact, rtol=1e-11, atol=1e-13 * density)


@jax.jit
def slopes(point):
    gradient = jax.grad(lambda v: bessel.angle_tail(*v, False)[0])
    return jax.numpy.append(gradient(point), jax.jacfwd(gradient)(point))


def test_angle_variance_derivative():
    slope = jax.vmap(jax.grad(bessel.angle_variance))(np.array([0.0, 1e15]))
    assert_allclose(slope, [-2, -1e-30], rtol=1e-12)


def test_edges():
    tail, density = bessel.angle_tail(2.0, np.array([-np.inf, -4, 4, np.inf, np.nan]), False)
    assert_array_equal(tail, [0, 0, 1, 1, np.nan])
    assert_array_equal(density, [0, 0, 0, 0, np.nan])
    assert_array_equal(bessel.angle_tail(2.0, np.array([-np.pi, np.pi]), False)[0], [0, 1])
    for fn in (bessel.log_i0e, bessel.resultant, bessel.resultant_slope, bessel.angle_variance):
        assert np.isnan(fn(np.array([np.nan, -30.0]))).all()
    assert np.isnan(bessel.angle_tail(np.nan, 1.0, False)).all()
