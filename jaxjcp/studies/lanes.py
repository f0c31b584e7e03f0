"""How many distributions a study vectorizes together."""

from jaxjcp.model.shortcut import ClosedForm, Line
from jaxjcp.priors.mixture import Mixture
from jaxjcp.priors.prior import Prior

_BY_SHORTCUT: dict[type | None, int] = {ClosedForm: 128, Line: 32}
_BY_DIMENSION = {1: 8, 2: 4}


def lanes_for(prior: Prior, searches: bool = False) -> int:
    """Fewer where each costs more, since lanes wait for the slowest. No shortcut serves a search."""
    if isinstance(prior, Mixture):
        return min(lanes_for(component, searches) for component in prior.components)
    problem = prior._batch().problem
    generic = _BY_DIMENSION.get(problem.dimension, 1)
    lanes = generic if searches else _BY_SHORTCUT.get(problem.shortcut_type, generic)
    return max(1, lanes // problem.bulk)
