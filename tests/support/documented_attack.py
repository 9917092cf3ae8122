"""The example attack of the documentation."""

import re
from pathlib import Path


def read_documented_attack():
    """Return the source of the module that defines `score_records` in docs/own-runs.md."""
    text = (Path(__file__).parents[2] / "docs" / "own-runs.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    return next(block for block in blocks if "def score_records" in block)
