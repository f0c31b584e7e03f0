"""The laws in mpmath, and the points to compare them at: each row is the parameters and then x."""

import math

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 70
log, exp, lgamma, pi = mp.log, mp.exp, mp.loggamma, mp.pi


def softplus(x):
    return mp.log1p(exp(x))


def trials(s, f, logits):
    ways = lgamma(s + f + 1) - lgamma(s + 1) - lgamma(f + 1)
    return ways - s * softplus(-logits) - f * softplus(logits)


def dirichlet(a, x):
    return lgamma(sum(a)) + sum((c - 1) * log(y) - lgamma(c) for c, y in zip(a, x, strict=True))


LOG_PROB = {
    "Gamma": lambda a, b, x: a * log(b * x) - b * x - lgamma(a) - log(x),
    "InverseGamma": lambda a, b, x: a * log(b / x) - b / x - lgamma(a) - log(x),
    "Beta": lambda a, b, x: dirichlet([a, b], [x, 1 - x]),
    "InverseGaussian": lambda m, s, x: log(s / (2 * pi * x**3)) / 2 - s * (x / m - 1) ** 2 / x / 2,
    "HyperbolicSecant": lambda t, x: t * x + log(mp.cos(t) / (2 * mp.cosh(pi * x / 2))),
    "VonMises": lambda m, k, x: k * mp.cos(x - m) - log(2 * pi * mp.besseli(0, k)),
    "Normal": lambda m, s, x: log(mp.npdf(x, m, s)),
    "LogNormal": lambda m, s, x: log(mp.npdf(log(x), m, s) / x),
    "Exponential": lambda b, x: log(b) - b * x,
    "Weibull": lambda s, k, x: log(k / x) + k * log(x / s) - (x / s) ** k,
    "Pareto": lambda s, a, x: log(a / x) - a * log(x / s),
    "Laplace": lambda m, s, x: -abs(x - m) / s - log(2 * s),
    "Poisson": lambda b, x: x * log(b) - b - lgamma(x + 1),
    "Bernoulli": lambda t, x: trials(x, 1 - x, t),
    "Binomial": lambda t, n, x: trials(x, n - x, t),
    "Geometric": lambda t, x: t - (x + 1) * softplus(t),
    "NegativeBinomial": lambda r, t, x: trials(x, r, t) + log(r / (x + r)),
}


def outward(log_density, start, end, step):
    """The integral of a density that falls, in the end, on the way from `start` to `end`."""
    base, total = log_density(start), 0
    nodes, weights = np.polynomial.legendre.leggauss(20)
    while start != end and log_density(start) > base - 50:
        stop = min(start + step, end) if end > start else max(start - step, end)
        half = (stop - start) / 2
        values = [exp(log_density(start + half * (1 + mp.mpf(t)))) for t in nodes]
        total += abs(half) * mp.fdot(values, weights)
        start, step = stop, 2 * step
    return total


def around(log_density, mode, x, scale, slope, ends=(-mp.inf, mp.inf)):
    tail = outward(log_density, x, ends[x > mode], min(1, 1 / (1 / scale + abs(slope))))
    return (1 - tail, tail) if x > mode else (tail, 1 - tail)


def gamma_tails(a, y):
    if a < 1e3:
        return mp.gammainc(a, 0, y, regularized=True), mp.gammainc(a, y, regularized=True)
    norm = lgamma(a)
    return around(lambda t: a * t - exp(t) - norm, log(a), log(y), a**-0.5, a - y)


def logit_tails(a, b, t):
    if min(a, b) < 1 or a + b < 10:
        pairs = (a, b, 1 / (1 + exp(-t))), (b, a, 1 / (1 + exp(t)))
        tail = mp.betainc(*pairs[t > 0][:2], 0, pairs[t > 0][2], regularized=True)
        return (1 - tail, tail) if t > 0 else (tail, 1 - tail)
    norm, slope = lgamma(a + b) - lgamma(a) - lgamma(b), a - (a + b) / (1 + exp(-t))
    scale = mp.sqrt(1 / a + 1 / b)
    return around(lambda s: a * s - (a + b) * softplus(s) + norm, log(a / b), t, scale, slope)


def angle_tails(m, k, x):
    norm, scale = log(2 * pi * mp.besseli(0, k)), (1 + k) ** -0.5
    return around(lambda t: k * mp.cos(t) - norm, 0, x - m, scale, k * mp.sin(x - m), (-pi, pi))


def wald_tails(m, s, x):
    z, w = mp.sqrt(s / x) * (x / m - 1), mp.sqrt(s / x) * (x / m + 1)
    mirror = exp(2 * s / m) * mp.ncdf(-w)
    return mp.ncdf(z) + mirror, mp.ncdf(-z) - mirror


def by_hazard(hazard):
    return -mp.expm1(-hazard), exp(-hazard)


TAILS = {
    "Gamma": lambda a, b, x: gamma_tails(a, b * x),
    "InverseGamma": lambda a, b, x: gamma_tails(a, b / x)[::-1],
    "Beta": lambda a, b, x: logit_tails(a, b, log(x / (1 - x))),
    "InverseGaussian": wald_tails,
    "HyperbolicSecant": lambda t, x: logit_tails(0.5 + t / pi, 0.5 - t / pi, pi * x),
    "VonMises": angle_tails,
    "Normal": lambda m, s, x: (mp.ncdf((x - m) / s), mp.ncdf((m - x) / s)),
    "LogNormal": lambda m, s, x: TAILS["Normal"](m, s, log(x)),
    "Exponential": lambda b, x: by_hazard(b * x),
    "Weibull": lambda s, k, x: by_hazard((x / s) ** k),
    "Pareto": lambda s, a, x: by_hazard(a * log(x / s)),
    "Laplace": lambda m, s, x: (t := exp(-abs(x - m) / s) / 2, 1 - t)[:: 1 if x < m else -1],
    "Poisson": lambda b, x: gamma_tails(x + 1, b)[::-1],
    "Bernoulli": lambda t, x: (1, 0) if x else by_hazard(softplus(t))[::-1],
    "Binomial": lambda t, n, x: (1, 0) if x == n else logit_tails(x + 1, n - x, t)[::-1],
    "Geometric": lambda t, x: by_hazard((x + 1) * softplus(t)),
    "NegativeBinomial": lambda r, t, x: logit_tails(x + 1, r, t)[::-1],
}

_SPREAD = [(a, z) for a in (1e4, 1e8, 1e15) for z in (-45, -6, 0.3, 5, 45)]
_GAMMA = [(2.5, 3, 0.7), (1, 1, 1), (3, 1, 3), (1e-6, 2, 1e-200), (1e-6, 2, 3), (0.5, 1, 1e4)]
_GAMMA += [(3, 1e-20, 1e-100), (40, 2, 1e-9), (2, 1, 506), (2, 1, 520), (2, 1e-150, 3e150)]
_GAMMA += [(a, 3, (a + z * a**0.5) / 3) for a, z in _SPREAD]
_STEEP = [(1.57079632, 1e8), (-1.57079632, -1e10), (1.57079632, 0.5)]
_SHARP = [(3, 1e12, 3 + 1e-12), (1, 1e-3, 1e-200)]
_COUNTS = [(a, round(a + z * a**0.5)) for a, z in _SPREAD]

POINTS = {
    "Gamma": _GAMMA,
    "InverseGamma": [(a, b, 1 / x) for a, b, x in _GAMMA],
    "Beta": [(2, 5, 0.3), (2.5, 2.5, 0.5), (1, 1, 0.2), (1e-6, 1e-6, 0.3), (1e-6, 3, 1e-200)]
    + [(2, 1e15, 3e-15), (1e15, 2, 1 - 3e-15), (30, 0.5, 1e-8), (0.5, 0.5, 1 - 1e-15)]
    + [(a, 3 * a, 0.25 + 0.2 * z / a**0.5) for a, z in _SPREAD],
    "InverseGaussian": [(3, 7, 4), (2, 5, 2), (math.inf, 2, 3), (math.inf, 2, 1e30)]
    + [(2, 2 * s, 2 * x) for s in (1e-12, 1e-3, 0.05, 1, 1e3) for x in (1e-4, 0.5, 1, 20, 1e4)]
    + [(2, 2e-12, 1e-12), (2, 2e-12, 1e14), (1, 1e16, 1e4), (1, 1, 1e12), (1, 0.3, 55)]
    + [(3, 3e16, 3 + 3e-8 * z) for z in (-45, -1, 0, 2, 45)],
    "HyperbolicSecant": [(0.4, 1.2), (0, 0), (0, -200), (-1, 9), (1.5, -3), *_STEEP],
    "VonMises": [(0.5, 2, 1), (0, 0, 1), (1, 1e-9, -2), (3, 30, 0.5), (0, 2, 0)]
    + [(0, k, z / k**0.5) for k, z in _SPREAD],
    "Normal": [
        (1, 2, 0.5),
        (0, 1, 0),
        (0, 1, -37),
        (0, 1, 7.9),
        (0, 1, 4.01),
        (1e8, 1e-3, 1e8 + 9),
    ],
    "LogNormal": [(1, 2, 0.5), (0, 1, 1), (0, 0.1, 1e30), (0, 1, 1e-15), (0, 1e-9, 1 + 3e-9)],
    "Exponential": [(2, 0.7), (2, 1e-200), (1e-200, 1e-200), (3, 1e6), (1e15, 3e-15)],
    "Weibull": [(2, 1.5, 0.7), (2, 1, 2), (2, 3, 1e-9), (2, 30, 1e-20), (2, 3, 1e4), *_SHARP],
    "Pareto": [(2, 3, 5), (3, 2, 3 + 1e-14), (3, 1e14, 3 + 1e-13), (1e-100, 5, 1e250)],
    "Laplace": [(1, 2, 0.5), (1, 2, 9), (0, 1, -600), (0, 1e-9, 3e-8)],
    "Poisson": [(2.5, 3), (2.5, 0), (3, 3), (1e-200, 2), (600, 0), (1e15, 1), (2, 1e15), *_COUNTS],
    "Bernoulli": [(0.3, 0), (0, 0), (0, 1), (40, 0), (40, 1), (-800, 1)],
    "Binomial": [(0.3, 10, 4), (0, 10, 5), (0, 10, 0), (0, 10, 10), (0, 0, 0), (800, 5, 2)]
    + [(-33, 1e15, 3), (33, 1e15, 1e15 - 3), (-40, 1e15, 0)]
    + [(-math.log(3), 4 * a, x) for a, x in _COUNTS],
    "Geometric": [(0.3, 2), (0, 0), (-35, 1e15), (40, 0), (40, 3), (-600, 4)],
    "NegativeBinomial": [(2.5, 0.3, 4), (3, 0, 3), (3, 0, 0), (1e-6, 5, 0), (1e-6, 5, 70)]
    + [(1e15, -33, 4), (2.5, 33, 1e15)]
    + [(3 * a, -math.log(3), x) for a, x in _COUNTS],
}
COUNTS = "Poisson", "Bernoulli", "Binomial", "Geometric", "NegativeBinomial"


def columns(name):
    return np.array(POINTS[name], float).T


def exact(fn, name):
    return [fn(*map(mp.mpf, row)) for row in POINTS[name]]


def slopes(fn, row, indices):
    """Partial derivatives by central differences."""
    row = list(map(mp.mpf, row))

    def slope(i):
        if mp.isinf(row[i]):
            return 0.0
        h = (abs(row[i]) or 1) * mp.mpf(10) ** -28
        up, down = (fn(*row[:i], row[i] + step, *row[i + 1 :]) for step in (h, -h))
        return float((up - down) / (2 * h))

    return np.array([slope(i) for i in indices])
