"""sort, argsort and topk on the inputs with which PyTorch tests its own."""

import subprocess
import sys

import torch

import sortilege as sl
from tests.sort_cases import KERNEL_DTYPES, bits

NAMES = ["sort", "argsort", "topk"]
DTYPES = [*KERNEL_DTYPES, torch.float64, torch.int64]


def save_samples(path):
    from torch.testing._internal.common_methods_invocations import op_db

    samples = [
        (info.name, each.input, each.args, each.kwargs)
        for info in op_db
        if info.name in NAMES
        for dtype in DTYPES
        for sample in info.sample_inputs("cpu", dtype)
        for each in [sample, sample.noncontiguous()]
    ]
    torch.save(samples, path)


def load_samples(path):
    # To import them changes PyTorch's and Hypothesis's settings, so another process does it.
    program = f"""
import sys
sys.path = {sys.path}
from tests.stable_sort_upstream_test import save_samples
save_samples({str(path)!r})
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    return torch.load(path)


def expected_of(name, x, arguments, keywords):
    if name != "topk":
        return x.sort(
            **dict(zip(["dim", "descending"], arguments, strict=False))
            | keywords
            | {"stable": True}
        )
    defaults = {"dim": -1, "largest": True}
    given = defaults | dict(zip(["k", *defaults], arguments, strict=False)) | keywords
    whole = x.sort(dim=given["dim"], descending=given["largest"], stable=True)
    return [part.narrow(given["dim"], 0, given["k"]) if x.dim() else part for part in whole]


def test_pytorchs_samples(device, tmp_path):
    samples = load_samples(tmp_path / "samples.pt")
    assert len({(name, x.dtype) for name, x, _, _ in samples}) == len(NAMES) * len(DTYPES)
    for name, x, arguments, keywords in samples:
        given = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=device).copy_(x)
        result = getattr(sl, name)(given, *arguments, **keywords)
        values, indices = expected_of(name, x, arguments, keywords)
        if name != "argsort":
            assert torch.equal(bits(result.values).cpu(), bits(values))
            result = result.indices
        assert torch.equal(result.cpu(), indices)
