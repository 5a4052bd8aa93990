"""Sorting in plain PyTorch."""

import torch
from torch import Tensor

from sortilege.portable.selection import choose, with_nans_alike

# In a row with fewer than this for each one that is kept, to select first would not pay.
_LEAST_FOR_EACH_KEPT = 4


def stable_order(x: Tensor, dim: int, descending: bool) -> Tensor:
    return with_nans_alike(x).argsort(dim=dim, descending=descending, stable=True)


def sort(x: Tensor, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    if x.is_cpu:
        values, indices = x.sort(dim=dim, descending=descending, stable=True)
        return values, indices
    indices = stable_order(x, dim, descending)
    return take(x, dim, indices), indices


def first_of_order(x: Tensor, k: int, dim: int, descending: bool) -> Tensor:
    """The first `k` of `stable_order`, where `k` is not 0."""
    length = x.shape[dim]
    if length < _LEAST_FOR_EACH_KEPT * k or x.dtype == torch.bool:
        return stable_order(x, dim, descending).narrow(dim, 0, k)

    rows = x.movedim(dim, -1)
    chosen = choose(rows, k, descending)
    order = stable_order(rows.gather(-1, chosen), -1, descending)
    return chosen.gather(-1, order).movedim(-1, dim)


def take(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    # On the CPU, gathering 16-bit floats changes the bits of their NaNs.
    bits = x.view(torch.int16) if x.itemsize == 2 else x
    return bits.gather(dim, indices).view(x.dtype)


def sort_values(x: Tensor, dim: int, descending: bool) -> Tensor:
    if x.dim() == 0 or x.shape[dim] == 1:
        return x.clone(memory_format=torch.contiguous_format)
    return sort(x, dim, descending)[0].contiguous()
