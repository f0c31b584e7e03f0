"""Every figure of the paper's section 4, against high-precision values."""

import json
from pathlib import Path

import pytest

from experiments import paper

REFERENCE = json.loads((Path(__file__).parent / "reference" / "paper_tables.json").read_text())
HEADINGS = {"posterior_mean": "E[{}|x]", "prior_mean": "E[{}]", "jmap": "JMAP({})"}
ROWS = {
    "jcp1": "JCP1",
    "jeffreys": "Jeffreys",
    "jug_bridge": "Jug Bridge",
    "repair": "repair times",
    "aircraft_1": "aircraft 1",
}


def place(cell):
    """The table, row and column of a reference cell."""
    kind, _, name = cell["quantity"].rpartition("_")
    column = HEADINGS[kind].format(name[:3])
    match cell.get("table"):
        case None:
            return "Jmix", "Jmix", column
        case "text":
            return "Text", ROWS[cell["data"]], column
        case "7":
            return "Table 7", ROWS[cell["prior"]], column
        case number:
            return f"Table {number}", f"eps={cell['epsilon']:g} beta={cell['beta']:g}", column


@pytest.fixture(scope="module")
def tables():
    return dict(paper.tables())


def test_every_cell(tables):
    found = {
        (title.partition(":")[0], row, column): cell
        for title, table in tables.items()
        for row, cells in table.items()
        for column, cell in cells.items()
    }
    pooled = [cell | cell["alternatives"]["fixed_weight_23/29"] for cell in REFERENCE["jmix"]]
    expected = {place(cell): cell for cell in REFERENCE["cells"] + pooled}
    assert found.keys() == expected.keys()
    for where, cell in expected.items():
        correct = float("nan" if cell["correct"] is None else cell["correct"])
        assert found[where].value == pytest.approx(correct, rel=1e-8, nan_ok=True), where
        assert found[where].printed == cell["printed"], where
        assert found[where].differs != cell["agrees"], where


def test_only_differing_cells_show_the_printed_value(tables, monkeypatch, capsys):
    monkeypatch.setattr(paper, "tables", tables.items)
    paper.main()
    text = capsys.readouterr().out
    assert text.count(" [") == sum(not c["agrees"] for c in REFERENCE["cells"] + REFERENCE["jmix"])
    assert "51.2474 [60.504]" in text
    assert "undefined [inf]" in text
