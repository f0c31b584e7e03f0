"""Comparisons, and numbers as failures show them."""

from typing import Any

import numpy as np


def show(values: Any) -> str:
    """An array, or a dict of them, in a few digits."""
    if isinstance(values, dict):
        return ", ".join(f"{name} = {show(value)}" for name, value in values.items())
    return np.array2string(np.asarray(values), precision=7, threshold=12).replace("\n", "")


def differ(found: Any, wanted: Any, allowed: Any) -> bool:
    """Whether any entry is off by more than is allowed, or is NaN. Equal infinities agree."""
    found, wanted = np.asarray(found), np.asarray(wanted)
    with np.errstate(invalid="ignore"):
        close = np.isfinite(found) & (np.abs(found - wanted) <= allowed)
    return not np.all(close | (found == wanted))
