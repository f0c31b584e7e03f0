"""High-precision values; each file's `conventions` gives its method."""

import json
from pathlib import Path


def cases(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())["cases"]
