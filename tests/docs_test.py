"""The Python examples in the README and the manual run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page", ["README.md", "docs/sampling.md", "docs/linear.md", "docs/sorting.md"]
)
def test_examples_run(device, page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    scope = {}
    for example in examples:
        if device == "cuda" or "CUDAGraph" not in example:
            exec(example.replace('"cuda"', repr(device)), scope)
    if "sorting" in page:
        assert scope["x"].equal(scope["ordered"].flip(0))
        assert scope["best"].indices.equal(scope["indices"][:, :8])
    else:
        assert scope["y"].isfinite().all() if "linear" in page else (scope["tokens"] >= 0).all()
