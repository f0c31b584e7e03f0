"""Figures of two parameters."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from jaxjcp.errors import NumericalError
from jaxjcp.model.parameterization import Parameterization
from jaxjcp.numerics.threads import concurrently
from jaxjcp.plots.canvas import Scale, legend, new_axes, require_single
from jaxjcp.priors.prior import Prior, read_prob

_SIDE = 400
_STYLES = (("JHPD", "JMAP", "C0", "-", "o"), ("HPD", "MAP", "C1", "--", "x"))


def _if_any(answer: Callable[[], Any]) -> Any:
    try:
        return answer()
    except NumericalError:
        return None


def _draw(posterior: Prior, prob: float, ax: Axes) -> None:
    coordinates, tail = posterior.family.chart.coordinates, (1 - prob) / 100
    quantiles = np.column_stack(list(posterior.quantile(np.linspace(tail, 1 - tail, 7)).values())).T
    scales = [Scale.suiting(values) for values in quantiles]
    x, y = (
        scale.grid(q[0], q[-1], _SIDE, 0.15) for scale, q in zip(scales, quantiles, strict=True)
    )
    params = coordinates.unflatten(np.stack(np.meshgrid(x, y), axis=-1))
    entries: list[tuple[Any, Any]] = []
    inside = np.zeros((_SIDE, _SIDE), bool)
    # A first figure is mostly compiling, which these can share among cores.
    jhpd, hpd, jmap, mode = concurrently(
        [
            partial(_if_any, lambda: np.asarray(posterior.jhpd(prob)._margin(params))),
            partial(_if_any, lambda: np.asarray(posterior.hpd(prob)._margin(params))),
            partial(_if_any, lambda: coordinates.flatten(posterior.jmap())),
            partial(_if_any, lambda: coordinates.flatten(posterior.map())),
        ]
    )
    for margin, point, style in zip((jhpd, hpd), (jmap, mode), _STYLES, strict=True):
        region, name, colour, dashes, marker = style
        if margin is None:
            entries.append((None, f"no {region} region"))
        else:
            heights = np.nan_to_num(margin, nan=-9).clip(-9, 9)
            ax.contour(x, y, heights, [0], colors=colour, linestyles=dashes)
            inside |= margin >= 0
            entries.append((ax.plot([], [], dashes, color=colour)[0], f"{100 * prob:g}% {region}"))
        if point is None:
            entries.append((None, f"no {name}"))
        else:
            entries.append((ax.plot(*point, marker, color=colour)[0], name))
    for k, (axis, values) in enumerate((("x", x), ("y", y))):
        scales[k].apply(ax, axis, coordinates.labels[k])
        if (used := np.flatnonzero(inside.any(axis=k))).size:
            room = 1 + len(used) // 8
            ends = np.clip([used[0] - room, used[-1] + 2 * room], 0, _SIDE - 1)
            getattr(ax, f"set_{axis}lim")(values[ends])
    legend(ax, entries)


def regions(
    posterior: Prior,
    other: Parameterization | str | None = None,
    prob: float = 0.95,
    *,
    ax: Axes | Sequence[Axes] | None = None,
) -> Axes | list[Axes]:
    """The JHPD and HPD regions of two parameters, with the JMAP and the MAP.

    With an `other` parameterization, it takes and returns two axes side by side. The JHPD and the
    JMAP are then the same laws in both, and the other two are not.
    """
    require_single(posterior)
    views = [posterior] if other is None else [posterior, posterior.reparameterize(other)]
    for view in views:
        coordinates = view.family.chart.coordinates
        if coordinates.dimension != 2:
            raise ValueError(f"regions needs two free parameters, and {view.family!r} has not.")
        if coordinates.size != 2:
            raise ValueError(
                f"regions has two axes, and {view.family!r} has {coordinates.size} entries. "
                'Plot reparameterize("mean") or reparameterize("natural") instead.'
            )
    axes = new_axes(len(views)) if ax is None else np.ravel(np.array(ax, object)).tolist()
    if len(axes) != len(views):
        raise ValueError(f"ax must be {len(views)} axes, one for each parameterization.")
    for view, own in zip(views, axes, strict=True):
        _draw(view, float(read_prob(prob)), own)
    return axes[0] if other is None else axes
