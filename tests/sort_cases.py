"""Inputs for the sorting tests, and their oracle."""

import torch

from tools.bench.values import make_values

KERNEL_DTYPES = [torch.float32, torch.int32, torch.float16, torch.bfloat16]
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_MOST_FOR_THE_CPU = 200_000


def bits(x):
    return x.view(_INTEGERS[x.itemsize])


def random_bits(length, dtype, device):
    """These include NaNs of both signs."""
    return make_values("integers", 2 * length, device).view(dtype)[:length]


def assert_sorted(result, x, dim=-1, descending=False):
    """The result has the input's bits, in the order of the CPU's stable sort."""
    assert (result.shape, result.dtype, result.device) == (x.shape, x.dtype, x.device)
    assert torch.equal(bits(result).sort(dim).values, bits(x).sort(dim).values)
    if x.numel() <= _MOST_FOR_THE_CPU:
        expected = x.cpu().sort(dim=dim, descending=descending, stable=True).values
        torch.testing.assert_close(result.cpu(), expected, rtol=0, atol=0, equal_nan=True)
        return
    # Only that order passes this too, and it takes far less time.
    rising = (result.flip(dim) if descending else result).movedim(dim, -1)
    assert ((rising[..., :-1] <= rising[..., 1:]) | rising[..., 1:].isnan()).all()
