"""Sorting in plain PyTorch."""

import torch
from torch import Tensor


def stable_order(x: Tensor, dim: int, descending: bool) -> Tensor:
    if x.is_floating_point():
        # On a GPU, PyTorch takes a NaN that has its sign bit set for the least value.
        x = torch.where(x.isnan(), torch.nan, x)
    return x.argsort(dim=dim, descending=descending, stable=True)


def sort_values(x: Tensor, dim: int, descending: bool) -> Tensor:
    # On the CPU, gathering 16-bit floats changes the bits of their NaNs.
    bits = x.view(torch.int16) if x.itemsize == 2 else x
    return bits.gather(dim, stable_order(x, dim, descending)).view(x.dtype).contiguous()
