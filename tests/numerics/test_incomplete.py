import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from mpmath import exp, log, log1p, loggamma
from numpy.testing import assert_allclose, assert_array_equal

from jaxjcp.numerics.incomplete_beta import beta_log_density, beta_tail
from jaxjcp.numerics.incomplete_gamma import gamma_log_density, gamma_tail

SIDES = np.array([[False], [True]])


def exact_beta(a, b, t):
    """Both tails and the density, by the continued fraction, or by quadrature where it is slow."""
    if t > log1p(1 / a) - log1p(1 / b):
        upper, lower, density = exact_beta(b, a, -t)
        return lower, upper, density
    s, n, sd = log(a / b) + t, a + b, mpmath.sqrt(1 / a + 1 / b)
    norm = loggamma(a) + loggamma(b) - loggamma(n)

    def density(u):
        return exp(a * (s - u * sd) - n * log1p(exp(s - u * sd)) - norm)

    if min(a, b) > 1e3 and abs(t) < 2 * sd:
        lower = sd * mpmath.quad(density, [0, 4, 12], method="gauss-legendre", maxdegree=4)
    else:
        x, fraction = 1 / (1 + exp(-s)), 1
        for m in reversed(range(150)):
            even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
            odd = -(a + m) * (n + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
            fraction = 1 + odd / (1 + even / fraction)
        lower = density(0) / (a * fraction)
    return lower, 1 - lower, density(0)


def exact_gamma(a, t):
    x = a * exp(t)
    density = exp(a * log(x) - x - loggamma(a))
    if x < a + 1:
        with mpmath.extradps(max(0, int(-mpmath.log10(a)))):
            lower = exp(a * log(x) - x - loggamma(a + 1)) * mpmath.hyp1f1(1, a + 1, x)
            return lower, 1 - lower, density
    fraction = 0
    for n in range(300, 0, -1):
        fraction = n * (a - n) / (x + 2 * n + 1 - a + fraction)
    upper = density / (x + 1 - a + fraction)
    return 1 - upper, upper, density


def check_values(tail, log_density, exact, *arguments):
    with mpmath.workdps(50):
        rows = [exact(*map(mpmath.mpf, row)) for row in np.transpose(arguments)]
        logs = [float(log(row[2])) for row in rows]
    expected = np.array(rows, float).T
    tails, density = tail(*arguments, SIDES)
    assert_allclose(np.vstack([tails, density]), expected, rtol=1e-11, atol=1e-305)
    assert_allclose(log_density(*arguments), logs, rtol=1e-13, atol=1e-13)


def points(rng, a, b):
    """Log ratios near the shoulder, a few and many deviations from it, and in the long ends."""
    z = rng.uniform(-1, 1, a.size)
    near = np.log1p(1 / a) - np.log1p(1 / b)
    near += z * np.sqrt(1 / (a + 1) + 1 / (b + 1)) * rng.choice([1, 5, 37], a.size)
    far = np.where(z > 0, 1 / b, -1 / a) * 10 ** rng.uniform(-3, 2.8, a.size)
    return np.where(rng.random(a.size) < 0.75, near, far)


def test_beta_tails():
    rng = np.random.default_rng(0)
    a, b = 10 ** np.c_[rng.uniform(-6, 15, (2, 200)), rng.uniform(-2, 2, (2, 200))]
    a[:40], b[:40] = 0.5, np.repeat([5e9, 1e8], 20)
    check_values(beta_tail, beta_log_density, exact_beta, a, b, points(rng, a, b))


def test_gamma_tails():
    rng = np.random.default_rng(0)
    a = 10 ** np.r_[rng.uniform(-300, -4, 60), rng.uniform(-4, 4, 240)]
    check_values(gamma_tail, gamma_log_density, exact_gamma, a, points(rng, a, np.inf))


def check_derivatives(tail, exact, cases):
    """The gradient and Hessian of the smaller tail, in the logs of the shapes and the log ratio."""
    size = len(cases[0])

    @jax.jit
    def slopes(point, upper):
        def moved(v):
            return tail(*(point[:-1] * jnp.exp(v[:-1])), point[-1] + v[-1], upper)[0]

        return jax.jacfwd(lambda v: (jax.grad(moved)(v),) * 2, has_aux=True)(jnp.zeros(size))

    for case in cases:
        with mpmath.workdps(60):
            h, axes = mpmath.mpf(10) ** -15, np.eye(size, dtype=int)

            def at(v, case=case, h=h):
                shapes = (s * exp(h * int(d)) for s, d in zip(case[:-1], v, strict=False))
                return exact(*shapes, case[-1] + h * int(v[-1]))

            centre = at(0 * axes[0])
            upper = int(centre[1] < centre[0])
            gradient = [(at(i)[upper] - at(-i)[upper]) / (2 * h) for i in axes]
            bends = [
                [(at(i + j)[upper] + at(-i - j)[upper] - 2 * centre[upper]) / h**2 for j in axes]
                for i in axes
            ]
            own = np.diag(bends) / 4
            hessian = np.array((bends - own - own[:, None]) / 2, float)
        found = slopes(np.array(case, float), bool(upper))
        atol = 1e-11 * float(centre[upper])
        assert_allclose(found[1], np.array(gradient, float), 1e-9, atol, err_msg=str(case))
        assert_allclose(found[0], hessian, 1e-8, 100 * atol, err_msg=str(case))


@pytest.mark.slow
def test_beta_derivatives():
    cases = [(1, 1, 0), (2.5, 2.5, 0), (3, 8, 0), (2, 1, -30), (0.5, 5e9, 4), (1e-4, 20, -50)]
    check_derivatives(beta_tail, exact_beta, [*cases, (0.01, 0.01, 0), (1e6, 3e6, 0.01)])


@pytest.mark.slow
def test_gamma_derivatives():
    tiny = [(1e-100, -1e90), (1e-140, 325)]
    cases = [(1, 0), (1, 1), (3, 2), (12, 0), (50, 0), (50, 1e-7), (50, 2e-3), (13, 1), (2, -200)]
    check_derivatives(gamma_tail, exact_gamma, [*cases, (0.02, 0), (1e-9, 20), *tiny])


def test_gamma_tail_in_reverse_mode_twice():
    bend = jax.jit(jax.grad(jax.grad(lambda t: gamma_tail(1.0, t, True)[0])))(1.0)
    assert_allclose(bend, np.exp(1 - np.e) * (np.e - 1), rtol=1e-13)


@pytest.mark.parametrize(
    ("tail", "log_density", "shapes"),
    [
        (gamma_tail, gamma_log_density, [[1e-300, 1e-6, 1, 150, 1e15]]),
        (beta_tail, beta_log_density, [[1e-6, 1e-6, 1, 1e15, 1e15], [1e-6, 1e15, 1, 0.5, 1e15]]),
    ],
)
@pytest.mark.slow
def test_infinities_and_nans(tail, log_density, shapes):
    shapes = np.array(shapes)
    gradient = jax.jit(jax.grad(lambda s, t: tail(*s, t, False)[0].sum(), (0, 1)))
    for t in (-np.inf, np.inf):
        assert_array_equal(tail(*shapes, t, False)[0], t > 0)
        assert_array_equal(tail(*shapes, t, True), [[t < 0] * 5, [0] * 5])
        assert_array_equal(log_density(*shapes, t), -np.inf)
        assert_array_equal(np.append(*gradient(shapes, t)), 0)
    assert np.isnan(tail(*shapes, np.nan, True)).all()
    for index in range(len(shapes)):
        spoiled = np.where(np.arange(len(shapes))[:, None] == index, np.nan, shapes)
        assert np.isnan(tail(*spoiled, 0.5, True)).all()


def test_gamma_tail_slope_is_the_density_at_tiny_shapes():
    slope, density = jax.grad(lambda t: gamma_tail(1e-250, t, True), has_aux=True)(576.0)
    assert_allclose(-slope, density, rtol=1e-12)
