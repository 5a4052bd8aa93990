"""Sorting in plain PyTorch."""

import torch
from torch import Tensor

# In a row with fewer than this for each one that is kept, to select first would not pay.
_LEAST_FOR_EACH_KEPT = 16


def _with_nans_alike(x: Tensor) -> Tensor:
    # On a GPU, PyTorch takes a NaN that has its sign bit set for the least value.
    return torch.where(x.isnan(), torch.nan, x) if x.is_floating_point() else x


def stable_order(x: Tensor, dim: int, descending: bool) -> Tensor:
    return _with_nans_alike(x).argsort(dim=dim, descending=descending, stable=True)


def first_of_order(x: Tensor, k: int, dim: int, descending: bool) -> Tensor:
    """The first `k` of `stable_order`, where `x` has a dimension."""
    length = x.shape[dim]
    if k == 0 or length < _LEAST_FOR_EACH_KEPT * k or x.dtype == torch.bool:
        return stable_order(x, dim, descending).narrow(dim, 0, k)

    # torch.topk finds the last value, but may take any of the elements that have it.
    rows = _with_nans_alike(x).movedim(dim, -1)
    is_nan = rows.isnan()
    last = rows.topk(k, largest=descending).values[..., -1:]
    is_tied = (rows == last) | (is_nan & last.isnan())
    is_ahead = ~is_tied & (((rows > last) | is_nan) == descending)
    earliness = torch.arange(length, 0, -1, device=x.device)
    chosen = torch.where(is_ahead, earliness + length, earliness * is_tied).topk(k).indices
    return chosen.gather(-1, stable_order(rows.gather(-1, chosen), -1, descending)).movedim(-1, dim)


def take(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    # On the CPU, gathering 16-bit floats changes the bits of their NaNs.
    bits = x.view(torch.int16) if x.itemsize == 2 else x
    return bits.gather(dim, indices).view(x.dtype)
