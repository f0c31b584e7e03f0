"""How a study's rows are run: many together, or one at a time from a program that is soon ready."""

from typing import NamedTuple

from jaxjcp.numerics.devices import BULKY, on_cpu, vector_width
from jaxjcp.priors.mixture import Mixture
from jaxjcp.priors.prior import Prior

_WITH_SHORTCUT = 64
_BY_DIMENSION = {1: 8, 2: 1}
_BRIEF_GROUPS, _BRIEF_ROWS = 64, 1024
"""Within both, a study would wait far longer for an optimized program than it saves."""
TILES = 64
"""On a CPU, a chunk is at most this many groups of lanes, unless the user asks for a larger one."""
_OBSERVATIONS_PER_LANE = 4096
"""Drawn in one chunk, which keeps progress and checkpoints frequent."""


def _lanes(prior: Prior, searches: bool) -> float:
    """Fewer where each costs more, as lanes wait for the slowest. No shortcut serves a search."""
    if isinstance(prior, Mixture):
        return min(_lanes(component, searches) for component in prior.components)
    problem = prior._batch().problem
    is_quick = problem.shortcut_type and not searches
    lanes = _WITH_SHORTCUT if is_quick else _BY_DIMENSION.get(problem.dimension, BULKY)
    return lanes / problem.bulk


class Pace(NamedTuple):
    """How many rows are vectorized together, and whether the run is too brief to optimize."""

    lanes: int
    is_brief: bool

    @staticmethod
    def of(prior: Prior, rows: int, searches: bool = False, regions: bool = False) -> Pace:
        """A CPU takes regions one at a time, which compiles in half the time and runs no slower."""
        lanes = _lanes(prior, searches or regions)
        is_brief = on_cpu() and rows <= min(_BRIEF_GROUPS * vector_width(lanes), _BRIEF_ROWS)
        return Pace(vector_width(min(lanes, 1) if is_brief or regions else lanes), is_brief)

    def chunk_size(self, drawn: int = 1) -> int:
        """The rows in one call, if each draws so many observations."""
        tiles = min(TILES, max(1, _OBSERVATIONS_PER_LANE // drawn))
        return self.lanes * tiles if on_cpu() else self.lanes
