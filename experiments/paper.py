"""The figures of Druilhet and Pommeret's section 4, recomputed and compared with the printed ones.

docs/errata.md explains the differences.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxjcp
from jaxjcp import JCP, datasets, families

FAMILY = families.InverseGaussian().reparameterize("drift")

# As printed: ε, β, and then E[·|x], E[·] and the JMAP, for λ and for ψ.
TABLE_2 = """
    0.1  0     0.044  inf      0.0433  1.154  inf     1.328
    0.1  0.01  0.044  197.77   0.0434  1.154  inf     1.327
    0.1  0.1   0.044  23.16    0.0435  1.151  inf     1.325
    0.1  1     0.046  5.909    0.0452  1.124  1       1.303
    0.1  10    0.062  5.226    0.0618  0.974  0.896   1.165
    0.1  100   0.223  5.238    0.2228  0.946  0.908   0.966
    0.1  1000  1.413  2.080    1.413   0.915  0.499   0.916
"""
TABLE_4 = """
    0.1  0     1.657  inf      1.659   0.270  inf     0.277
    0.1  0.01  1.657  197.77   1.659   0.270  inf     0.277
    0.1  0.1   1.657  23.16    1.659   0.270  inf     0.278
    0.1  1     1.656  5.909    1.657   0.274  1       0.281
    0.1  10    1.658  5.226    1.659   0.311  0.896   0.316
    0.1  100   1.993  5.238    1.994   0.527  0.908   0.529
    0.1  1000  3.787  5.238    3.787   0.826  0.909   0.826
"""
TABLE_5 = """
    0.01 0.01  1.657  1295.33  1.658   0.270  inf     0.277
    0.01 1     1.661  50.99    1.663   0.274  1       0.281
    0.01 10    1.708  0.180    1.709   0.312  102.33  0.318
    0.1  0.01  1.657  197.77   1.658   0.270  inf     0.277
    0.1  1     1.656  5.909    1.657   0.274  1       0.281
    0.1  10    1.658  5.226    1.659   0.311  0.896   0.316
    1    0.01  1.656  36.057   1.658   0.270  inf     0.277
    1    1     1.601  1        1.602   0.272  1       0.279
    1    10    1.283  0.668    1.284   0.293  0.425   0.301
"""
TABLE_7 = {"JCP1": "63.838 64.171 0.0106 0.0121", "Jeffreys": "47.963 48.102 0.0103 0.0107"}
IN_TEXT = {
    "Jug Bridge": {"JMAP(lam)": "0.0433", "JMAP(psi)": "1.3278"},
    "repair times": {"JMAP(lam)": "1.6588", "JMAP(psi)": "0.2772"},
    "aircraft 1": {"E[lam|x]": "45.02", "E[psi|x]": "0.010"},
}
JMIX = {"E[lam|x]": "60.504", "E[psi|x]": "0.0105"}


class Cell(NamedTuple):
    """A recomputed value, NaN if it is undefined, and what the paper prints for it."""

    value: float
    printed: str

    @property
    def differs(self) -> bool:
        """Whether the printed number is neither the value rounded nor the value truncated."""
        if self.printed == "inf":
            return self.value != math.inf
        # A whole number is held to the three decimals of its neighbours.
        unit = 10.0 ** -(len(self.printed.partition(".")[2]) or 3)
        return not -unit / 2 <= self.value - float(self.printed) < unit

    def __str__(self) -> str:
        value = "undefined" if math.isnan(self.value) else f"{self.value:#.6g}"
        return f"{value} [{self.printed}]" if self.differs else value


Table = dict[str, dict[str, Cell]]
"""Cells by row and column."""


def estimates(posterior: JCP, prior: JCP | None = None) -> dict[str, np.ndarray]:
    """A table's columns, in the paper's order."""
    columns = {"E[{}|x]": posterior.mean()}
    if prior is not None:
        columns["E[{}]"] = prior.mean()
    columns["JMAP({})"] = posterior.jmap()
    return {
        heading.format(name): np.asarray(values[name])
        for name in ("lam", "psi")
        for heading, values in columns.items()
    }


def compare(columns: dict[str, np.ndarray], printed: dict[str, list[str]]) -> Table:
    """Pair recomputed columns with printed rows."""
    return {
        row: {c: Cell(float(columns[c][i]), text) for c, text in zip(columns, texts, strict=True)}
        for i, (row, texts) in enumerate(printed.items())
    }


def sensitivity(x: np.ndarray, printed: str) -> Table:
    """The priors α₁ = α₂ = β(1 + ε), as one batch."""
    rows = [line.split() for line in printed.strip().splitlines()]
    epsilon, beta = np.array(rows)[:, :2].astype(float).T
    prior = JCP(FAMILY, np.outer(beta * (1 + epsilon), [1, 1]), beta)
    labelled = {f"eps={e} beta={b}": texts for e, b, *texts in rows}
    return compare(estimates(prior.update(x), prior), labelled)


def sequential(first: np.ndarray, second: np.ndarray) -> Table:
    """The second sample under the first's posterior, and under Jeffreys' prior."""
    # Weight 0 drops the first sample, which leaves Jeffreys' prior.
    weights = np.outer(np.ones(len(first)), [1, 0])
    priors = JCP.jeffreys(FAMILY).update(np.column_stack([first, first]), weights=weights)
    return compare(estimates(priors.update(second)), {k: v.split() for k, v in TABLE_7.items()})


def in_text(*samples: np.ndarray) -> Table:
    """The estimates under Jeffreys' prior that the text quotes."""
    table = {}
    for x, (row, printed) in zip(samples, IN_TEXT.items(), strict=True):
        found = estimates(JCP.jeffreys(FAMILY).update(x))
        table[row] = {c: Cell(float(found[c]), text) for c, text in printed.items()}
    return table


def pooled(first: np.ndarray, second: np.ndarray) -> Table:
    """Table 7's posteriors, mixed in proportion to the sample sizes."""
    mean = jaxjcp.jmix(first, second, family=FAMILY).mean()
    return {"Jmix": {f"E[{k}|x]": Cell(float(mean[k]), JMIX[f"E[{k}|x]"]) for k in ("lam", "psi")}}


def tables() -> Iterator[tuple[str, Table]]:
    """Each table with its title, as soon as it is computed."""
    runoff, repairs, aircraft = datasets.jug_bridge(), datasets.repair_times(), datasets.aircraft()
    yield "Table 2: Jug Bridge", sensitivity(runoff, TABLE_2)
    yield "Table 4: repair times", sensitivity(repairs, TABLE_4)
    yield "Table 5: repair times, varying eps", sensitivity(repairs, TABLE_5)
    yield "Table 7: aircraft 2", sequential(*aircraft)
    yield "Text: Jeffreys' prior", in_text(runoff, repairs, aircraft[0])
    yield "Jmix: aircraft 2, with weights 23/29 and 6/29", pooled(*aircraft)


def main() -> None:
    """Print every table."""
    print("Brackets hold the printed value, where it is not the exact one rounded or truncated.")
    for title, table in tables():
        texts = [{column: str(cell) for column, cell in row.items()} for row in table.values()]
        frame = pd.DataFrame(texts, index=list(table))
        print(f"\n{title}\n{frame.to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
