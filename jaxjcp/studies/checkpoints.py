"""A study's progress on disk.

The file is NumPy's `.npz`, whose members have checksums. They are `version`, the arrays that
identify the study under `study/`, and the ledger's under `state/`.
"""

import io
import os
import time
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxjcp.storage.atomic import replacing
from jaxjcp.studies.identity import COMPUTED, Arrays
from jaxjcp.studies.ledger import Ledger
from jaxjcp.studies.workers import from_all

VERSION = 1
_LEAST_PAUSE = 2.0
"""Seconds between writes."""
_MOST_WRITING = 0.05
"""The share of the time that writes may take."""


def _same(ours: np.ndarray, theirs: np.ndarray | None, is_computed: bool) -> bool:
    if theirs is None or (ours.shape, ours.dtype.kind) != (theirs.shape, theirs.dtype.kind):
        return False
    if is_computed:
        return np.allclose(ours, theirs, rtol=1e-11, atol=1e-11, equal_nan=True)
    return np.array_equal(ours, theirs)


class Checkpoint:
    """The file of one study. Every process reads it, and the first writes it."""

    def __init__(self, path: str | os.PathLike[str], study: Arrays, ledger: Ledger) -> None:
        """Restore the ledger from the file, or else start the file."""
        self._path, self._study, self._ledger, self._due = Path(path), study, ledger, 0.0
        if self._path.is_dir() or not self._path.parent.is_dir():
            raise ValueError(f"checkpoint must name a file in an existing directory, not {path!r}.")
        if exists := self._path.exists():
            self._resume()
        if np.ptp(from_all(np.array(ledger.done))):
            raise self._refusal("differs between the processes, which need a shared file system")
        if not exists:
            self.write()

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"The checkpoint {str(self._path)!r} {reason}. It is left untouched. To start afresh, "
            "delete it or pass another path."
        )

    def _read(self) -> Arrays:
        content = io.BytesIO(self._path.read_bytes())
        try:
            with zipfile.ZipFile(content) as archive:
                return {
                    name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
                    for name in archive.namelist()
                }
        except Exception as error:  # a damaged archive raises a dozen kinds
            raise self._refusal(f"is damaged, or is no checkpoint ({error})") from error

    def _resume(self) -> None:
        arrays = self._read()
        if "version" not in arrays:
            raise self._refusal("is no checkpoint: it has no format version")
        if not np.array_equal(arrays["version"], VERSION):
            raise self._refusal(
                f"has format version {arrays['version']}, and this jaxjcp reads version {VERSION}"
            )
        for name, ours in self._study.items():
            theirs = arrays.get(f"study/{name}")
            if not _same(ours, theirs, name in COMPUTED):
                short = theirs is not None and theirs.size < 9 and name not in COMPUTED
                values = f" ({theirs} there, {ours} here)" if short else ""
                raise self._refusal(f"is from a different study: they differ in {name}{values}")
        try:
            self._ledger.restore({name: arrays[f"state/{name}"] for name in self._ledger.state()})
        except KeyError as error:
            raise self._refusal(f"is damaged: it lacks {error}") from error

    def write(self) -> None:
        """Replace the file in one step, so that a kill leaves the old one or the new one."""
        if jax.process_index() > 0:
            return
        start = time.monotonic()
        arrays: dict[str, Any] = {f"study/{name}": x for name, x in self._study.items()}
        arrays |= {f"state/{name}": x for name, x in self._ledger.state().items()}
        with replacing(self._path) as file:
            np.savez(file, version=VERSION, **arrays)
        self._due = start + max(_LEAST_PAUSE, (time.monotonic() - start) / _MOST_WRITING)

    @property
    def is_due(self) -> bool:
        """Whether enough time has passed since the last write."""
        return time.monotonic() >= self._due
