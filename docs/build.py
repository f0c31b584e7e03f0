"""Write the API reference from the docstrings, and the README's figure: `make docs`."""

import inspect
import re
from collections.abc import Iterator
from enum import EnumType
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxjcp
from jaxjcp import JCP, datasets, families, plots, testing
from jaxjcp.ppl.sites import PriorLaw
from jaxjcp.priors.predictive import Predictive
from jaxjcp.priors.prior import Prior
from jaxjcp.priors.region import Region
from jaxjcp.priors.reporting import Diagnosis

HERE = Path(__file__).parent
_RESULTS = (Prior, Predictive, Region, Diagnosis, PriorLaw)
_FOR_USERS = {
    "ExponentialFamily": "names dimension event_shape log_partition statistic reparameterize "
    "to_natural from_natural fisher_information cramer_rao_bound variance_function is_quadratic "
    "log_prob distribution",
    "Group": "",
    "Measure": "",
}
"""Classes whose other members serve only the library."""


def _signature(item: Any) -> str:
    signature = inspect.signature(item.__init__ if inspect.isclass(item) else item)
    kept = [
        p.replace(annotation=p.empty)
        for p in signature.parameters.values()
        if p.name not in ("self", "cls")
    ]
    return str(inspect.Signature(kept)).replace("Ellipsis", "...")


def _prose(item: Any) -> str:
    """The docstring, with its arguments as a list and its examples as code."""
    paragraphs = []
    for paragraph in inspect.cleandoc(item.__doc__).split("\n\n"):
        if paragraph.startswith("Args:"):
            paragraph = re.sub(r"\n    (\S+):", r"\n- `\1`:", paragraph[5:]).strip()
            paragraph = paragraph.replace("\n        ", "\n  ")
        elif paragraph.startswith(">>>"):
            paragraph = f"```pycon\n{paragraph}\n```"
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def _entries(name: str, item: Any, is_built: bool = True) -> Iterator[str]:
    is_built &= not isinstance(item, EnumType) and not inspect.isabstract(item)
    has_call = is_built and (inspect.isfunction(item) or inspect.isfunction(item.__init__))
    yield f"### `{name}{_signature(item) if has_call else ''}`\n\n{_prose(item)}"
    if not inspect.isclass(item):
        return
    for member in _FOR_USERS[name].split() if name in _FOR_USERS else vars(item):
        value = inspect.getattr_static(item, member)
        call = getattr(value, "__func__", getattr(value, "method", value))
        is_property = isinstance(value, property)
        if member[0] != "_" and (is_property or inspect.isfunction(call)) and call.__doc__:
            yield f"#### `{name}.{member}{'' if is_property else _signature(call)}`"
            yield _prose(call)


def _section(module: ModuleType) -> Iterator[str]:
    yield f"## `{module.__name__}`\n\n{_prose(module)}"
    own = [n for n, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", None) or [n for n in own if n[0] != "_"]:
        item = getattr(module, name)
        if inspect.isclass(item) or inspect.isfunction(item):
            yield from _entries(name, item)
        elif not inspect.ismodule(item):
            yield f"### `{name}`"


def reference() -> str:
    """The text of api.md."""
    modules = [x for x in map(vars(jaxjcp).get, jaxjcp.__all__) if inspect.ismodule(x)]
    parts = ["# API reference\n\n`make docs` writes this page from the docstrings."]
    parts += [*_section(jaxjcp), "## What priors share, and what their calls return"]
    parts += [text for kind in _RESULTS for text in _entries(kind.__name__, kind, is_built=False)]
    parts += [text for module in (*modules, testing) for text in _section(module)]
    return "\n\n".join(parts) + "\n"


def figure() -> None:
    """The posterior of the mean repair time as the data come in."""
    prior, times = JCP.jeffreys(families.InverseGaussian()), datasets.repair_times()
    ax = plots.marginal(
        {f"{n} repairs": prior.update(times[46 // n // 2 :: 46 // n]) for n in (9, 46)}
    )
    ax.figure.set_size_inches(6.4, 2.4)
    ax.figure.savefig(HERE / "repairs.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    (HERE / "api.md").write_text(reference(), encoding="utf-8")
    figure()
