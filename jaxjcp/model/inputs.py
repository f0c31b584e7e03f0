"""Turning what users hold into float64 arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def require_float64() -> None:
    """Refuse to compute in single precision."""
    if not jax.config.read("jax_enable_x64"):
        raise RuntimeError(
            "jaxjcp needs float64, but jax_enable_x64 was switched off after it was imported. "
            'Call jax.config.update("jax_enable_x64", True).'
        )


def as_floats(values: Any, name: str) -> Any:
    """A float64 array: NumPy's, unless it is traced. Masked and missing entries are NaN."""
    require_float64()
    if isinstance(values, jax.core.Tracer):
        return jnp.asarray(values, float)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_floats(values.filled(0), name))
    try:
        array = np.asarray(values)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(values, float)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array, but its rows differ.") from error
    if array.dtype == object:
        entries = [_entry(entry, name) for entry in array.ravel()]
        return np.array(entries, float).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must hold real numbers, but has type {array.dtype}. Convert text to numbers, "
            "and dates or durations to a number of some unit."
        )
    return array.astype(float, copy=False)


def _entry(entry: Any, name: str) -> float:
    if entry is None or type(entry).__name__ == "NAType":
        return np.nan
    if not hasattr(entry, "__float__"):
        raise ValueError(f"{name} must hold real numbers, but holds {entry!r}.")
    return float(entry)


def read_shape(sample_shape: Any) -> tuple[int, ...]:
    """A count, or several, as a shape."""
    shape = np.atleast_1d(sample_shape)
    if shape.size and (shape.ndim > 1 or shape.dtype.kind not in "iu" or (shape < 0).any()):
        raise ValueError(f"sample_shape = {sample_shape!r} must be a tuple of counts.")
    return tuple(map(int, shape))


def first_position(name: str, wrong: Any) -> tuple[str, tuple[int, ...]]:
    """The first true entry, as text such as `x[2, 0]` and as an index."""
    index = tuple(int(i) for i in np.argwhere(np.asarray(wrong))[0])
    return (f"{name}[{', '.join(map(str, index))}]" if index else name), index


def require(name: str, values: Any, holds: Any, condition: str) -> None:
    """Raise for the first entry that breaks a condition. Traced values cannot be checked."""
    if not isinstance(holds, jax.core.Tracer) and not np.all(holds):
        position, index = first_position(name, ~np.asarray(holds))
        raise ValueError(f"{position} = {np.asarray(values)[index]} must be {condition}.")


def or_nan(values: Any, valid: Any) -> Any:
    """Under a transformation a bad argument cannot raise, so it becomes NaN."""
    is_traced = isinstance(values, jax.core.Tracer)
    return jnp.where(valid, values, jnp.nan) if is_traced else np.asarray(values)


def broadcast_shapes(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The common shape, or an error that names each."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"These batch shapes do not broadcast: {listed}.") from None


def broadcast_to(values: Any, shape: tuple[int, ...]) -> Any:
    """Broadcast without leaving the host, if that is where the values are."""
    return (jnp if isinstance(values, jax.core.Tracer) else np).broadcast_to(values, shape)
