"""Runs the manual's Python examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def run_examples(page, device, heading=None, replacements=None):
    """Those of a page, or of one of its sections. Returns the names that they define."""
    text = (ROOT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for old, new in {'"cuda"': repr(device), **(replacements or {})}.items():
        text = text.replace(old, new)
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    scope = {}
    for example in examples:
        if device == "cuda" or "CUDAGraph" not in example:
            exec(example, scope)
    return scope
