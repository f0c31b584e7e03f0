"""Saving and loading: the file, its version and its checksum."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxjcp.model.family import ExponentialFamily
from jaxjcp.numerics.tracing import is_traced
from jaxjcp.priors.prior import Prior, require_prior
from jaxjcp.storage.atomic import replacing
from jaxjcp.storage.families import built_in_family, difference, write_family
from jaxjcp.storage.priors import read_prior, write_prior
from jaxjcp.storage.values import Json

FORMAT, VERSION = "jaxjcp prior", 1


def _checksum(content: Json) -> str:
    text = json.dumps([content["family"], content["prior"]], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def save(prior: Prior, path: str | os.PathLike[str]) -> None:
    """Write a prior or posterior as JSON, exact to the bit. The file is replaced in one step.

    Mixtures, batches, group labels and censoring are kept. No code is, so a measure that holds a
    function of your own is refused.
    """
    require_prior(prior, "The first argument")
    if is_traced(prior):
        raise TypeError("save writes a file, so it cannot run under a transformation.")
    content = {"family": write_family(prior.family), "prior": write_prior(prior)}
    header = {"format": FORMAT, "version": VERSION, "sha256": _checksum(content)}
    with replacing(Path(path)) as file:
        file.write(json.dumps(header | content, indent=1).encode() + b"\n")


@contextmanager
def _undamaged(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged, or is no saved prior: {cause}.") from error


def load(path: str | os.PathLike[str], family: ExponentialFamily | None = None) -> Prior:
    """Read what `save` wrote. A family or parameterization of your own must be passed as `family`.

    It is checked against what its functions gave when the file was written.
    """
    name, text = repr(os.fspath(path)), Path(path).read_bytes()
    if not isinstance(family, ExponentialFamily | None):
        raise TypeError(f"family must be an instance of ExponentialFamily, not {family!r}.")
    with _undamaged(name):
        content = json.loads(text)
        if content["format"] != FORMAT:
            raise ValueError(f"its format is {content['format']!r}")
        version = content["version"]
    if version != VERSION:
        raise ValueError(
            f"{name} has format version {version!r}, and this jaxjcp reads version {VERSION}. "
            "Upgrade jaxjcp."
        )
    with _undamaged(name):
        if content["sha256"] != _checksum(content):
            raise ValueError("its checksum does not match its content")
        saved = content["family"]
        family = family or built_in_family(saved)
        differs, description = family and difference(saved, family), saved["description"]
    if family is None:
        raise ValueError(f"{name} is on {description}, which has code of your own; pass family=.")
    if differs:
        raise ValueError(
            f"{name} is on {description}, and {family!r} is another family: they differ in their "
            f"{differs}."
        )
    with _undamaged(name):
        return read_prior(content["prior"], family)
