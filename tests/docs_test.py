"""The Python examples in the README and the manual run."""

import pytest

from tests.manual import run_examples


@pytest.mark.parametrize(
    "page", ["README.md", "docs/sampling.md", "docs/linear.md", "docs/sorting.md"]
)
def test_examples_run(device, page):
    scope = run_examples(page, device)
    if "sorting" in page:
        assert scope["x"].equal(scope["ordered"].flip(0))
        assert scope["best"].indices.equal(scope["indices"][:, :8])
    else:
        assert scope["y"].isfinite().all() if "linear" in page else (scope["tokens"] >= 0).all()


def test_the_flashinfer_example_runs(device):
    assert run_examples("docs/integrations.md", device, "FlashInfer")["tokens"].shape == (4,)
