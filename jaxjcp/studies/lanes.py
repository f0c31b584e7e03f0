"""How many distributions a study vectorizes together."""

from jaxjcp.priors.mixture import Mixture
from jaxjcp.priors.prior import Prior

_WITH_SHORTCUT = 128
_BY_DIMENSION = {1: 8, 2: 4}


def lanes_for(prior: Prior, searches: bool = False, regions: bool = False) -> int:
    """Fewer where each costs more, as lanes wait for the slowest. No shortcut serves a search."""
    if regions:
        return 1  # it compiles in half the time, and runs no slower
    if isinstance(prior, Mixture):
        return min(lanes_for(component, searches) for component in prior.components)
    problem = prior._batch().problem
    is_quick = problem.shortcut_type and not searches
    lanes = _WITH_SHORTCUT if is_quick else _BY_DIMENSION.get(problem.dimension, 1)
    return max(1, lanes // problem.bulk)
