"""Losses for `bayes_estimate`, of a parameter η and its estimate e.

| Loss               | Is                         | Its estimate, if the expected loss is finite |
|--------------------|----------------------------|----------------------------------------------|
| `quadratic`        | (η - e)²                   | each parameter's mean                        |
| `absolute`         | abs(η - e)                 | each parameter's median                      |
| `entropy`          | η/e - log(η/e) - 1         | each positive parameter's mean               |
| `kullback_leibler` | KL(f(· ; η) ‖ f(· ; e))    | the member with ∇φ = E[∇φ], if not curved    |

Your own loss is a smooth function `loss(params, estimate)` of two dicts.
"""

from jaxjcp.model.losses import Loss

quadratic = Loss.QUADRATIC
absolute = Loss.ABSOLUTE
entropy = Loss.ENTROPY
kullback_leibler = Loss.KULLBACK_LEIBLER

__all__ = ["Loss", "absolute", "entropy", "kullback_leibler", "quadratic"]
