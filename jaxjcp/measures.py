"""The measures for `ConjugatePrior`, whose density is exp(α·θ - βφ(θ)) against one of them.

| Measure                | Is                                             | Equation of the paper |
|------------------------|------------------------------------------------|-----------------------|
| `jeffreys`             | √det I(η) dη, the same in all parameters       | (7)                   |
| `natural_lebesgue`     | dθ                                             | (2) and (5)           |
| `lebesgue`             | dη, for the parameters the prior is built with | (6)                   |
| `from_log_density(fn)` | exp(fn(η)) dη, for the same                    | (4)                   |
| `left_haar`            | dμ, dσ/σ, or for both dμ dσ/σ²                 |                       |
| `right_haar`           | dμ, dσ/σ, or for both dμ dσ/σ                  |                       |
"""

from jaxjcp.model.measures import (
    Measure,
    from_log_density,
    jeffreys,
    lebesgue,
    left_haar,
    natural_lebesgue,
    right_haar,
)

__all__ = [
    "Measure",
    "from_log_density",
    "jeffreys",
    "lebesgue",
    "left_haar",
    "natural_lebesgue",
    "right_haar",
]
